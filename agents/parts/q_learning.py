"""The Q-learner of all value-based agents: shared parameters, double Q and TD(lambda).

It trains on replayed windows of consecutive steps. A subclass chooses the network, the mixer and,
if it needs to, the exploration and the gradient step.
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
from shiftbench.agents.parts.networks import Mlp
from shiftbench.agents.parts.optimisation import descend, linear_decay
from shiftbench.agents.parts.replay import Replay, Steps
from shiftbench.agents.parts.returns import lambda_returns
from shiftbench.agents.parts.swarm import SwarmLearner
from shiftbench.suite.core.agent import Policy, Rollout
from shiftbench.suite.core.options import Share
from shiftbench.suite.core.spaces import Metrics, Obs, Spec

ADAM = optax.chain(optax.clip_by_global_norm(10.0), optax.scale_by_adam(eps=1e-5))


class QNetwork(Policy):
    """Computes each agent's Q-values from its own observation. As a policy it is greedy."""

    @abstractmethod
    def __call__(self, obs: Obs) -> Float[Array, "*batch N A"]: ...

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> tuple[None, Array]:
        return None, self(obs).argmax(-1)

    def action_values(self, key: PRNGKeyArray, memory: None, obs: Obs) -> Array:
        return self(obs)


class Model(eqx.Module):
    """Everything that a Q-learner trains: the agents' shared Q-network and the mixer."""

    network: QNetwork
    mixer: Mixer


LossAndGradient: TypeAlias = Callable[[Model], tuple[Float[Array, ""], Model]]
"""A function from a model to its loss on one batch, and the gradient of that loss."""


class Clock(eqx.Module):
    """How far training has come, for the learning rate and exploration schedules."""

    updates: Int[Array, ""]
    """The number of gradient steps taken."""
    progress: Float[Array, ""]
    """The fraction of the training budget that has been spent."""


class QState(eqx.Module):
    """The training state of a Q-learner."""

    model: Model
    target: Model
    optimiser: PyTree
    replay: Replay
    clock: Clock


class QLearner(SwarmLearner[QState]):
    """Double Q-learning with TD(lambda) targets, for agents that share one Q-network."""

    rows_in_cache: ClassVar[int] = 4096
    """About how many agents' observations a CPU can take a gradient on within its cache."""

    hidden: PositiveInt = 128
    """The width of the Q-network's two hidden layers."""
    learning_rate: PositiveFloat = 3e-3
    """Adam's initial learning rate."""
    final_rate: Share = 0.0
    """The learning rate decays linearly to this fraction of its initial value over training."""
    gamma: float = Field(0.9, ge=0, lt=1)
    """The discount factor used in training."""
    td_lambda: Share = 0.6
    """The lambda of the TD(lambda) targets: 0 uses one step, and 1 the whole window."""
    temperature: NonNegativeFloat = 0.0
    """The temperature of the Boltzmann policy that explores and gives TD targets; 0 is greedy."""
    epsilon: Share = 0.05
    """The final probability of a random action in epsilon-greedy exploration."""
    exploration: float = Field(0.15, gt=0, le=1)
    """The fraction of training over which epsilon decays from 1 to its final value."""
    updates: PositiveInt = 25
    """The number of gradient steps in an iteration."""
    batch: PositiveInt = 8
    """The number of replayed windows in each gradient step's batch."""
    window: PositiveInt = 8
    """The number of consecutive steps in a replayed window."""
    buffer: PositiveInt = 512
    """The capacity of the replay buffer in episodes, rounded up to a multiple of `envs`."""
    target_every: PositiveInt = 25
    """The number of gradient steps between updates of the target network."""

    @abstractmethod
    def make_model(self, key: PRNGKeyArray, spec: Spec) -> Model:
        """Returns the untrained Q-network and mixer."""

    def make_head(self, key: PRNGKeyArray, inputs: int, outputs: int) -> Mlp:
        """Returns a network with two hidden layers, whose initial outputs are small."""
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
        schedule = optax.linear_schedule(1.0, self.epsilon, transition_steps=1)
        epsilon = schedule(state.clock.progress / self.exploration)
        probability = (1 - epsilon) * self.target_policy(q) + epsilon / q.shape[-1]
        draw = jax.random.uniform(key, (len(q), 1))
        return None, (probability.cumsum(-1)[:, :-1] <= draw).sum(-1), None

    def target_policy(self, q: Float[Array, "*batch A"]) -> Float[Array, "*batch A"]:
        """Returns action probabilities: Boltzmann if there is a temperature, and else greedy."""
        if self.temperature:
            return jax.nn.softmax(q / self.temperature)
        return jax.nn.one_hot(q.argmax(-1), q.shape[-1])

    def update(
        self, key: PRNGKeyArray, state: QState, rollout: Rollout, progress: Float[Array, ""]
    ) -> tuple[QState, Metrics]:
        replay = state.replay.add(rollout)

        def train_step(carry: Any, keys: PRNGKeyArray) -> tuple[Any, Array]:
            model, target, optimiser, clock = carry
            steps = replay.sample(keys[0], self.batch, self.window)
            loss_and_gradient = partial(self.loss_and_gradient, target=target, steps=steps)
            model, optimiser, loss = self.gradient_step(
                keys[1], model, optimiser, loss_and_gradient, steps.obs, clock
            )
            clock = Clock(clock.updates + 1, progress)
            target = optax.periodic_update(model, target, clock.updates, self.target_every)
            return (model, target, optimiser, clock), loss

        start = state.model, state.target, state.optimiser, state.clock
        keys = jax.random.split(key, (self.updates, 2))
        (model, target, optimiser, clock), losses = jax.lax.scan(train_step, start, keys)
        return QState(model, target, optimiser, replay, clock), {"td_loss": losses.mean()}

    def loss_and_gradient(self, model: Model, target: Model, steps: Steps) -> tuple[Array, Model]:
        """Returns the loss and its gradient. A CPU accumulates them over parts of a large batch."""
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
        """Returns the mean squared TD(lambda) error, with double Q-learning targets.

        The online network chooses the next actions, and the target network values them.
        """
        q = model.network(steps.obs)
        states = steps.obs.global_state
        next_q = target.network(jax.tree.map(lambda field: field[1:], steps.obs))
        next_value = target.mixer(next_q, self.target_policy(q[1:]), states[1:])
        reward = model.mixer.reward(steps.reward)
        td_target = lambda_returns(
            reward, next_value, steps.terminated, steps.done, self.gamma, self.td_lambda
        )
        value = model.mixer(q[:-1], jax.nn.one_hot(steps.action, q.shape[-1]), states[:-1])
        error = (value - jax.lax.stop_gradient(td_target)) * steps.valid[..., None]
        # An error in a mean of N values counts N times, to be on the scale of one agent's.
        return jnp.mean(error**2) * q.shape[-2] / error.shape[-1]

    def make_optimiser(self, model: Model) -> PyTree:
        """Returns the optimiser's initial state."""
        return ADAM.init(model)

    def gradient_step(
        self,
        key: PRNGKeyArray,
        model: Model,
        optimiser: PyTree,
        loss_and_gradient: LossAndGradient,
        obs: Obs,
        clock: Clock,
    ) -> tuple[Model, PyTree, Array]:
        """Returns the model and optimiser state after one step, and the loss before it.

        `obs` holds the observations of the batch that `loss_and_gradient` evaluates.
        """
        value, gradient = loss_and_gradient(model)
        direction, optimiser = ADAM.update(gradient, optimiser)
        rate = linear_decay(self.learning_rate, self.final_rate, clock.progress)
        return descend(model, direction, rate), optimiser, value
