"""The kernel actor-critic that RSA2C and its ablations share: its actor and training loop."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field, PositiveFloat, PositiveInt

from shiftbench.agents.parts.control import ControlLearner, bounds
from shiftbench.agents.parts.moments import Moments
from shiftbench.agents.parts.returns import lambda_returns
from shiftbench.agents.rkhs.ald import Sparse, sparsify
from shiftbench.agents.rkhs.expansion import Expansion
from shiftbench.agents.rsa2c.critics import (
    compatible_critic,
    kl_step,
    projected_gradient,
)
from shiftbench.suite.core.agent import Policy, Rollout
from shiftbench.suite.core.flops import every
from shiftbench.suite.core.options import Share
from shiftbench.suite.core.spaces import Box, Metrics, Obs, Spec


class KernelPolicy(Policy):
    """The deployed policy, which takes the mean action of the Gaussian policy of Eq. 4."""

    mean: Expansion
    """The mean action as a function of the state, in units where its bounds are -1 and 1."""
    actions: Box = eqx.field(static=True)

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> tuple[None, Array]:
        return None, self.actions.scale(self.mean(obs.own))


class KernelState(eqx.Module):
    """The training state of a kernel actor-critic."""

    actor: Sparse
    critic: Sparse | None
    moments: Moments
    explanation: Metrics
    """The feature weights (the diagonal of W), and the Shapley values that last updated them."""
    deviation: Float[Array, ""]
    """The standard deviation of the exploring policy."""
    iteration: Int[Array, ""]
    actions: Box = eqx.field(static=True)


class KernelActorCritic(ControlLearner[KernelState]):
    """A kernel actor with a compatible critic. Subclasses say how advantages are estimated."""

    capacity: int = Field(512, ge=1, le=8192)
    """The maximum number of centres in each kernel dictionary."""
    candidates: PositiveInt = 256
    """The number of new states offered to the dictionaries each time they are refreshed."""
    refresh_every: PositiveInt = 2
    """The number of iterations between refreshes of the dictionaries and the kernel's metric."""
    ald_tolerance: float = Field(0.01, gt=0, lt=1)
    """A state joins a dictionary if its squared RKHS distance from the span exceeds this."""
    width: PositiveFloat = 0.5
    """The scale of the kernel's bandwidth.

    The kernel's variance along a coordinate is this, times the number of coordinates that vary,
    times the sum of that coordinate's running variance and `variance_floor`.
    """
    variance_floor: PositiveFloat = 0.01
    """The constant added to each coordinate's running variance when the kernel's width is set."""
    moments_rate: Share = 0.05
    """The minimum weight of the newest rollout in the observations' running variances."""
    kernel_variance: PositiveFloat | None = None
    """A fixed kernel variance for all raw coordinates, which replaces `width` if it is set."""
    actor_stretch: PositiveFloat = 1.0
    """The actor's kernel variance as a multiple of the critic's."""
    first_variance: PositiveFloat = 0.2
    """The initial variance of the exploration noise, where the action's bounds are -1 and 1."""
    last_variance: PositiveFloat = 0.05
    """The final variance of the exploration noise, which is reached linearly over training."""
    first_kl: PositiveFloat = 0.1
    """The size of the actor's first natural gradient step, as a mean KL divergence."""
    last_kl: PositiveFloat = 0.01
    """The KL divergence of the last natural gradient step, which is reached geometrically."""
    actor_ridge: PositiveFloat = 1e-3
    """The ridge penalty of the compatible critic, which gives the natural gradient."""
    actor_rate: PositiveFloat | None = None
    """The learning rate of a plain actor step, which replaces the natural step if it is set."""

    def init(self, key: PRNGKeyArray, spec: Spec) -> KernelState:
        return KernelState(
            actor=Sparse.empty(self.capacity, spec.own_width, spec.action_count),
            critic=None,
            moments=Moments.standard(spec.own_width),
            explanation={},
            deviation=self._deviation(jnp.zeros(())),
            iteration=jnp.zeros((), int),
            actions=bounds(spec),
        )

    def policy(self, state: KernelState) -> Policy:
        return KernelPolicy(state.actor.function, state.actions)

    def explore(
        self, key: PRNGKeyArray, state: KernelState, memory: None, obs: Obs
    ) -> tuple[None, Array, Array]:
        mean = state.actor.function(obs.own)
        noise = jax.random.normal(key, mean.shape)
        return None, state.actions.scale(mean + state.deviation * noise), noise

    def update(
        self, key: PRNGKeyArray, state: KernelState, rollout: Rollout, progress: Float[Array, ""]
    ) -> tuple[KernelState, Metrics]:
        rollout, states = self.shape_rewards(rollout), flatten_batch(rollout.obs.own)
        moments = state.moments.updated(states, self.moments_rate)
        precision = self.precision(moments)
        candidate_key, shapley_key = jax.random.split(key)
        candidates = jax.random.choice(candidate_key, states, (self.candidates,))

        def refreshed(sparse: Sparse, precision: Array) -> Sparse:
            def refresh() -> Sparse:
                return sparsify(sparse.function, candidates, precision, self.ald_tolerance)

            return self.when_due(state, refresh, sparse)

        # The critic's metric stays unweighted, or it would depend on its own attributions.
        critic = state.critic and refreshed(state.critic, precision)
        critic, advantage = self.update_critic(critic, rollout)
        explanation = self.explain(shapley_key, state, critic, states)
        weights = explanation.get("feature_weights", 1)
        actor = refreshed(state.actor, precision * weights / self.actor_stretch)
        actor = self.update_actor(actor, rollout, advantage, state.deviation, progress)
        deviation, iteration = self._deviation(progress), state.iteration + 1
        state = KernelState(
            actor, critic, moments, explanation, deviation, iteration, state.actions
        )
        return state, {"actor_centres": actor.function.live.sum(), **explanation}

    def when_due(self, state: KernelState, refresh: Callable[[], Any], current: Any) -> Any:
        """Returns `refresh()` once in `refresh_every` iterations, and `current` otherwise."""
        return every(self.refresh_every, state.iteration, refresh, current)

    def precision(self, moments: Moments) -> Float[Array, " d"]:
        """Returns the inverse of the kernel's variance along each coordinate."""
        if self.kernel_variance is not None:
            return jnp.full_like(moments.variance, 1 / self.kernel_variance)
        varying = jnp.maximum((moments.variance > 1e-10).sum(), 1)
        return 1 / (self.width * varying * (moments.variance + self.variance_floor))

    @abstractmethod
    def update_critic(self, critic: Any, rollout: Rollout) -> tuple[Any, Float[Array, " n"]]:
        """Returns the updated value critic, and each step's advantage."""

    def returns(self, rollout: Rollout, next_value: Array, lambda_: float) -> Array:
        """Returns the lambda-returns of a rollout, given the value of each next state."""
        ends = rollout.terminated, rollout.done
        return lambda_returns(rollout.reward, next_value, *ends, self.gamma, lambda_)

    def explain(self, key: PRNGKeyArray, state: KernelState, critic: Any, states: Array) -> Metrics:
        """Returns the feature weights and the Shapley values behind them, if the agent has any."""
        return {}

    def update_actor(
        self, actor: Sparse, rollout: Rollout, advantage: Array, deviation: Array, progress: Array
    ) -> Sparse:
        """Takes a natural gradient step on the actor, or a plain step if `actor_rate` is set."""
        features, noise = (
            actor.features(flatten_batch(rollout.obs.own)),
            flatten_batch(rollout.extras),
        )
        natural = compatible_critic(features, noise, advantage - advantage.mean(), self.actor_ridge)
        change = features @ natural
        if self.actor_rate is not None:
            fitted = (change * noise).sum(1, keepdims=True)
            return actor.plus(
                self.actor_rate * projected_gradient(features, fitted * noise / deviation)
            )
        decay = self.last_kl / self.first_kl
        kl = optax.exponential_decay(self.first_kl, transition_steps=1, decay_rate=decay)(progress)
        return actor.plus(deviation * kl_step(change, kl) * natural)

    def _deviation(self, progress: Float[Array, ""]) -> Float[Array, ""]:
        """Returns the standard deviation of exploration, whose variance changes linearly."""
        schedule = optax.linear_schedule(self.first_variance, self.last_variance, 1)
        return jnp.sqrt(schedule(progress))


def flatten_batch(values: Array) -> Array:
    """Merges all leading axes, such as time and environment, into one axis of samples."""
    return jax.lax.collapse(values, 0, -1)
