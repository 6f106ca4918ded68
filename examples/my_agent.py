"""A whole agent: REINFORCE for swarms, with one network that all agents share."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array
from pydantic import Field

from shiftbench import Learner, Obs, Policy, Rollout, Spec


class Greedy(Policy):
    network: eqx.nn.MLP

    def action_values(self, key: Array, memory: None, obs: Obs) -> Array:
        return jnp.vectorize(self.network, signature="(f)->(a)")(obs.flat)

    def act(self, key: Array, memory: None, obs: Obs) -> tuple[None, Array]:
        return None, self.action_values(key, memory, obs).argmax(-1)


State = tuple[Greedy, Any]


class Reinforce(Learner[State]):
    hidden: int = Field(64, ge=1)
    learning_rate: float = Field(0.01, gt=0)
    gamma: float = Field(0.9, ge=0, lt=1)

    def misfit(self, spec: Spec) -> str | None:
        return None if spec.discrete else "it needs discrete actions"

    def rollout_shape(self, spec: Spec) -> tuple[int, int]:
        return spec.horizon, 8  # steps, environments

    def init(self, key: Array, spec: Spec) -> State:
        policy = Greedy(eqx.nn.MLP(spec.flat_width, spec.action_count, self.hidden, 2, key=key))
        return policy, optax.adam(self.learning_rate).init(eqx.filter(policy, eqx.is_array))

    def policy(self, state: State) -> Greedy:
        return state[0]

    def explore(self, key: Array, state: State, memory: None, obs: Obs) -> tuple[None, Array, None]:
        return None, jax.random.categorical(key, state[0].action_values(key, None, obs)), None

    def update(self, key: Array, state: State, rollout: Rollout, progress: Array) -> Any:
        def back(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            total = step[0] + self.gamma * ~step[1][:, None] * later
            return total, total

        steps = rollout.reward, rollout.done
        returns = jax.lax.scan(back, jnp.zeros_like(rollout.reward[0]), steps, reverse=True)[1]
        advantage = returns - returns.mean((1, 2), keepdims=True)

        def loss(policy: Greedy) -> Array:
            logs = jax.nn.log_softmax(policy.action_values(key, None, rollout.obs))
            chosen = jnp.take_along_axis(logs, rollout.action[..., None], -1)[..., 0]
            return -(chosen * advantage).mean()

        value, gradient = eqx.filter_value_and_grad(loss)(state[0])
        change, optimiser = optax.adam(self.learning_rate).update(gradient, state[1])
        return (eqx.apply_updates(state[0], change), optimiser), {"loss": value}
