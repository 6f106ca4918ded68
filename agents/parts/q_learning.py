"""The one Q-learner: shared parameters, double Q, TD(lambda) on replayed windows.

An algorithm chooses the network, the mixer and, if it needs to, the exploration and the step.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from shiftbench.agents.parts.mixers import Mixer
from shiftbench.agents.parts.networks import Mlp, faded, stepped
from shiftbench.agents.parts.replay import Replay, Steps
from shiftbench.agents.parts.returns import lambda_returns
from shiftbench.agents.parts.swarm import SwarmLearner
from shiftbench.suite.core.agent import Policy, Rollout
from shiftbench.suite.core.options import Share
from shiftbench.suite.core.spaces import Metrics, Obs, Spec

ADAM = optax.chain(optax.clip_by_global_norm(10.0), optax.scale_by_adam(eps=1e-5))


class QNetwork(Policy):
    """Each agent's action values, from its own observation. As a policy it is greedy."""

    @abstractmethod
    def __call__(self, obs: Obs) -> Float[Array, "*batch N A"]: ...

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> tuple[None, Array]:
        return None, self(obs).argmax(-1)

    def action_values(self, key: PRNGKeyArray, memory: None, obs: Obs) -> Array:
        return self(obs)


class Model(eqx.Module):
    network: QNetwork
    mixer: Mixer


Assessment: TypeAlias = Callable[[Model], tuple[Float[Array, ""], Model]]
"""A model's loss on one batch, and its gradient."""


class Clock(eqx.Module):
    updates: Int[Array, ""]
    progress: Float[Array, ""]


class QState(eqx.Module):
    model: Model
    target: Model
    optimiser: PyTree
    replay: Replay
    clock: Clock


class QLearner(SwarmLearner[QState]):
    rows_in_cache: ClassVar[int] = 4096
    """About how many agents' observations a CPU can take a gradient on within its cache."""

    hidden: PositiveInt = 128
    """The width of the two hidden layers."""
    learning_rate: PositiveFloat = 3e-3
    """Adam's first step size."""
    final_rate: Share = 0.0
    """Step sizes fall linearly to this share of themselves over the budget."""
    gamma: float = Field(0.9, ge=0, lt=1)
    """The discount that is learned with."""
    td_lambda: Share = 0.6
    """From one-step targets at 0 to whole windows at 1."""
    temperature: NonNegativeFloat = 0.0
    """Above 0, targets are expectations under a Boltzmann policy, not under the greedy one."""
    epsilon: Share = 0.05
    """The share of random actions once exploration has fallen from 1."""
    exploration: float = Field(0.15, gt=0, le=1)
    """The share of the budget over which exploration falls."""
    updates: PositiveInt = 25
    """Gradient steps in an iteration."""
    batch: PositiveInt = 8
    """Windows in a gradient step."""
    window: PositiveInt = 8
    """Consecutive steps in a window."""
    buffer: PositiveInt = 512
    """Episodes kept for replay, rounded up to a multiple of `envs`."""
    target_every: PositiveInt = 25
    """Gradient steps between copies to the target network."""

    @abstractmethod
    def make_model(self, key: PRNGKeyArray, spec: Spec) -> Model: ...

    def make_head(self, key: PRNGKeyArray, inputs: int, outputs: int) -> Mlp:
        return Mlp(key, [inputs, self.hidden, self.hidden, outputs], last_scale=0.02)

    def init(self, key: PRNGKeyArray, spec: Spec) -> QState:
        model = self.make_model(key, spec)
        replay = Replay.empty(spec, self.envs * math.ceil(self.buffer / self.envs), spec.horizon)
        clock = Clock(jnp.zeros((), int), jnp.zeros(()))
        return QState(model, model, self.make_optimiser(model), replay, clock)

    def policy(self, state: QState) -> Policy:
        return state.model.network

    def explore(
        self, key: PRNGKeyArray, state: QState, memory: None, obs: Obs
    ) -> tuple[None, Array, None]:
        q = state.model.network(obs)
        left = jnp.maximum(1 - state.clock.progress / self.exploration, 0)
        epsilon = self.epsilon + (1 - self.epsilon) * left
        probability = (1 - epsilon) * self.target_policy(q) + epsilon / q.shape[-1]
        draw = jax.random.uniform(key, (len(q), 1))
        return None, (probability.cumsum(-1)[:, :-1] <= draw).sum(-1), None

    def target_policy(self, q: Float[Array, "*batch A"]) -> Float[Array, "*batch A"]:
        if self.temperature:
            return jax.nn.softmax(q / self.temperature)
        return jax.nn.one_hot(q.argmax(-1), q.shape[-1])

    def update(
        self, key: PRNGKeyArray, state: QState, rollout: Rollout, progress: Float[Array, ""]
    ) -> tuple[QState, Metrics]:
        replay = state.replay.add(rollout)

        def once(carry: Any, keys: PRNGKeyArray) -> tuple[Any, Array]:
            model, target, optimiser, clock = carry
            steps = replay.sample(keys[0], self.batch, self.window)
            assess = partial(self.loss_and_gradient, target=target, steps=steps)
            model, optimiser, loss = self.descend(
                keys[1], model, optimiser, assess, steps.obs, clock
            )
            clock = Clock(clock.updates + 1, progress)
            target = optax.periodic_update(model, target, clock.updates, self.target_every)
            return (model, target, optimiser, clock), loss

        start = state.model, state.target, state.optimiser, state.clock
        keys = jax.random.split(key, (self.updates, 2))
        (model, target, optimiser, clock), losses = jax.lax.scan(once, start, keys)
        return QState(model, target, optimiser, replay, clock), {"td_loss": losses.mean()}

    def loss_and_gradient(self, model: Model, target: Model, steps: Steps) -> tuple[Array, Model]:
        """On a CPU, a large batch is taken in equal parts. The mean over them is the same."""
        whole = jax.value_and_grad(self.loss)
        rows, windows = math.prod(steps.obs.own.shape[:-1]), steps.done.shape[1]
        wanted = rows // self.rows_in_cache if jax.default_backend() == "cpu" else 1
        parts = max((n for n in range(1, wanted + 1) if windows % n == 0), default=1)
        if parts == 1:
            return whole(model, target, steps)

        def add(total: Any, part: Steps) -> tuple[Any, None]:
            return optax.tree.add_scale(total, 1 / parts, whole(model, target, part)), None

        split = jax.tree.map(lambda field: jnp.stack(jnp.split(field, parts, 1)), steps)
        return jax.lax.scan(add, (jnp.zeros(()), optax.tree.zeros_like(model)), split)[0]

    def loss(self, model: Model, target: Model, steps: Steps) -> Float[Array, ""]:
        """The online network chooses the next actions, and the target network values them."""
        q = model.network(steps.obs)
        states = steps.obs.global_state
        next_q = target.network(jax.tree.map(lambda field: field[1:], steps.obs))
        next_value = target.mixer(next_q, self.target_policy(q[1:]), states[1:])
        reward = model.mixer.reward(steps.reward)
        goal = lambda_returns(
            reward, next_value, steps.terminated, steps.done, self.gamma, self.td_lambda
        )
        value = model.mixer(q[:-1], jax.nn.one_hot(steps.action, q.shape[-1]), states[:-1])
        error = (value - jax.lax.stop_gradient(goal)) * steps.valid[..., None]
        # An error in a mean of N values counts N times, to be on the scale of one agent's.
        return jnp.mean(error**2) * q.shape[-2] / error.shape[-1]

    def make_optimiser(self, model: Model) -> PyTree:
        return ADAM.init(model)

    def descend(
        self,
        key: PRNGKeyArray,
        model: Model,
        optimiser: PyTree,
        assess: Assessment,
        obs: Obs,
        clock: Clock,
    ) -> tuple[Model, PyTree, Array]:
        """One gradient step on the batch that holds `obs`."""
        value, gradient = assess(model)
        direction, optimiser = ADAM.update(gradient, optimiser)
        return (
            stepped(model, direction, faded(self.learning_rate, self.final_rate, clock.progress)),
            optimiser,
            value,
        )
