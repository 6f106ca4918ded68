"""Proximal policy optimisation with shared parameters and a central critic."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from shiftbench.agents.parts.networks import Mlp, stepped
from shiftbench.agents.parts.returns import lambda_returns
from shiftbench.suite.interfaces import Discrete, Learner, Metrics, Obs, Policy, Rollout, Spec
from shiftbench.suite.options import Share

_ADAM = optax.chain(optax.clip_by_global_norm(0.5), optax.scale_by_adam(eps=1e-5))


class Categorical(Policy):
    """Deployed, it takes its most likely action."""

    logits: Mlp

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> tuple[None, Array]:
        return None, self.logits(obs.flat).argmax(-1)

    def sample(self, key: PRNGKeyArray, obs: Obs) -> Array:
        return jax.random.categorical(key, self.logits(obs.flat))

    def assess(self, obs: Obs, action: Array) -> tuple[Array, Array]:
        """The action's log-probability, and the policy's entropy."""
        logs = jax.nn.log_softmax(self.logits(obs.flat))
        chosen = (logs * jax.nn.one_hot(action, logs.shape[-1])).sum(-1)
        return chosen, -(jnp.exp(logs) * logs).sum(-1)


class CentralCritic(eqx.Module):
    """Each agent's value from its observation and the global state (Yu et al., 2022).

    The state is encoded once for the team, which keeps the cost linear in N.
    """

    state_encoder: Mlp
    head: Mlp

    def __call__(self, obs: Obs) -> Float[Array, "*batch N"]:
        code = jnp.tanh(self.state_encoder(obs.global_state))[..., None, :]
        shared = jnp.broadcast_to(code, (*obs.own.shape[:-1], code.shape[-1]))
        return self.head(jnp.concatenate([obs.flat, shared], -1))[..., 0]


class Networks(eqx.Module):
    actor: Categorical
    critic: CentralCritic


class PpoState(eqx.Module):
    networks: Networks
    optimiser: PyTree


class Samples(eqx.Module):
    obs: Obs
    action: Array
    log_probability: Float[Array, "*batch N"]
    advantage: Float[Array, "*batch N"]
    returns: Float[Array, "*batch N"]


class Mappo(Learner[PpoState]):
    """Multi-agent PPO: shared actors, and a critic that sees the global state."""

    hidden: PositiveInt = 64
    """The width of the two hidden layers."""
    learning_rate: PositiveFloat = 2e-3
    final_rate: Share = 0.0
    """The step size falls linearly to this share of itself over the budget."""
    gamma: float = Field(0.95, ge=0, lt=1)
    gae_lambda: Share = 0.8
    clip: PositiveFloat = 0.2
    entropy: NonNegativeFloat = 0.01
    """The weight of the entropy bonus."""
    envs: PositiveInt = 16
    """Episodes collected in an iteration."""
    epochs: PositiveInt = 3
    minibatches: PositiveInt = 8

    def misfit(self, spec: Spec) -> str | None:
        return None if isinstance(spec.actions, Discrete) else "it needs discrete actions"

    def rollout_shape(self, spec: Spec) -> tuple[int, int]:
        return spec.horizon, self.envs

    def init(self, key: PRNGKeyArray, spec: Spec) -> PpoState:
        keys, layers, code = jax.random.split(key, 3), [self.hidden] * 2, 16
        actor = Categorical(Mlp(keys[0], [spec.flat_width, *layers, spec.action_count], 1e-4))
        critic = CentralCritic(
            Mlp(keys[1], [spec.state_width, self.hidden, code], 0.02),
            Mlp(keys[2], [spec.flat_width + code, *layers, 1], 0.02),
        )
        networks = Networks(actor, critic)
        return PpoState(networks, _ADAM.init(networks))

    def policy(self, state: PpoState) -> Policy:
        return state.networks.actor

    def explore(
        self, key: PRNGKeyArray, state: PpoState, memory: None, obs: Obs
    ) -> tuple[None, Array, None]:
        return None, state.networks.actor.sample(key, obs), None

    def update(
        self, key: PRNGKeyArray, state: PpoState, rollout: Rollout, progress: Float[Array, ""]
    ) -> tuple[PpoState, Metrics]:
        samples = self.samples(state.networks, rollout)
        rate = self.learning_rate * (1 - (1 - self.final_rate) * progress)

        def once(state: PpoState, chosen: Array) -> tuple[PpoState, Any]:
            minibatch = jax.tree.map(lambda field: field[chosen], samples)
            gradient, metrics = jax.grad(self.loss, has_aux=True)(state.networks, minibatch)
            direction, optimiser = _ADAM.update(gradient, state.optimiser)
            return PpoState(stepped(state.networks, direction, rate), optimiser), metrics

        count = len(samples.action)
        size = max(count // self.minibatches, 1)
        orders = jax.random.uniform(key, (self.epochs, count)).argsort()[:, : count // size * size]
        state, metrics = jax.lax.scan(once, state, orders.reshape(-1, size))
        return state, jax.tree.map(jnp.mean, metrics)

    def samples(self, networks: Networks, rollout: Rollout) -> Samples:
        """The rollout's steps in one batch, with generalised advantages."""
        next_value = networks.critic(rollout.next_obs)
        ends = rollout.terminated, rollout.done
        returns = lambda_returns(rollout.reward, next_value, *ends, self.gamma, self.gae_lambda)
        advantage = jax.nn.standardize(returns - networks.critic(rollout.obs), None, epsilon=1e-8)
        log_probability, _ = networks.actor.assess(rollout.obs, rollout.action)
        samples = Samples(rollout.obs, rollout.action, log_probability, advantage, returns)
        return jax.tree.map(lambda field: jax.lax.collapse(field, 0, 2), samples)

    def loss(self, networks: Networks, samples: Samples) -> tuple[Array, Metrics]:
        log_probability, entropy = networks.actor.assess(samples.obs, samples.action)
        ratio = jnp.exp(log_probability - samples.log_probability)
        clipped = ratio.clip(1 - self.clip, 1 + self.clip)
        surrogate = jnp.minimum(ratio * samples.advantage, clipped * samples.advantage).mean()
        value_loss = jnp.mean((networks.critic(samples.obs) - samples.returns) ** 2)
        total = 0.5 * value_loss - surrogate - self.entropy * entropy.mean()
        return total, {"value_loss": value_loss, "entropy": entropy.mean()}
