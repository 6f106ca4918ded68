"""The kernel actor-critic that RSA2C and its ablations share: its actor and training loop."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field, PositiveFloat, PositiveInt

from shiftbench.agents.parts.control import ControlLearner, bounds
from shiftbench.agents.parts.moments import Moments
from shiftbench.agents.parts.returns import lambda_returns
from shiftbench.agents.rkhs.ald import Sparse, sparsify
from shiftbench.agents.rkhs.expansion import Expansion
from shiftbench.agents.rsa2c.critics import (
    compatible_critic,
    correlate,
    kl_step,
)
from shiftbench.suite.core.agent import Policy, Rollout
from shiftbench.suite.core.flops import every
from shiftbench.suite.core.options import Share
from shiftbench.suite.core.spaces import Box, Metrics, Obs, Spec


class KernelPolicy(Policy):
    """The mean of the Gaussian policy of Eq. 4, where the action's bounds are -1 and 1."""

    mean: Expansion
    actions: Box = eqx.field(static=True)

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> tuple[None, Array]:
        return None, self.actions.scale(self.mean(obs.own))


class KernelState(eqx.Module):
    actor: Sparse
    critic: Sparse | None
    moments: Moments
    explanation: Metrics
    """The diagonal of W, and the attributions that last moved it."""
    deviation: Float[Array, ""]
    """The standard deviation of the exploring policy."""
    iteration: Int[Array, ""]
    actions: Box = eqx.field(static=True)


class KernelActorCritic(ControlLearner[KernelState]):
    """The actor and its compatible critic. Subclasses say where advantages come from."""

    capacity: int = Field(512, ge=1, le=8192)
    """The most centres in a dictionary."""
    candidates: PositiveInt = 256
    """New states offered to the dictionaries when they are refreshed."""
    refresh_every: PositiveInt = 2
    """Iterations between refreshes of the dictionaries and of the kernel's metric."""
    ald_tolerance: float = Field(0.01, gt=0, lt=1)
    """A state joins a dictionary if its squared RKHS distance from the span exceeds this."""
    width: PositiveFloat = 0.5
    """Along each of the d coordinates that vary, the kernel's variance is width d (var + floor)."""
    variance_floor: PositiveFloat = 0.01
    """That floor."""
    moments_rate: Share = 0.05
    """The least weight of the newest rollout in those variances."""
    kernel_variance: PositiveFloat | None = None
    """One variance for all raw coordinates, in place of `width`."""
    actor_stretch: PositiveFloat = 1.0
    """The actor's kernel variance as a multiple of the critic's."""
    first_variance: PositiveFloat = 0.2
    """Of exploration, where the action's bounds are -1 and 1. It moves linearly to the last."""
    last_variance: PositiveFloat = 0.05
    """Of exploration, at the end of the budget."""
    first_kl: PositiveFloat = 0.1
    """The mean KL divergence of the first natural step. It moves geometrically to the last."""
    last_kl: PositiveFloat = 0.01
    """Of the last natural step."""
    actor_ridge: PositiveFloat = 1e-3
    """Regularises the compatible critic."""
    actor_rate: PositiveFloat | None = None
    """The size of a plain gradient step, in place of the natural one."""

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
        rollout, states = self.shaped(rollout), flatten_batch(rollout.obs.own)
        moments = state.moments.including(states, self.moments_rate)
        precision = self.precision(moments)
        candidate_key, shapley_key = jax.random.split(key)
        candidates = jax.random.choice(candidate_key, states, (self.candidates,))

        def refreshed(sparse: Sparse, precision: Array) -> Sparse:
            def refresh() -> Sparse:
                return sparsify(sparse.function, candidates, precision, self.ald_tolerance)

            return self.when_due(state, refresh, sparse)

        # The critic's metric stays unweighted, or it would depend on its own attributions.
        critic = state.critic and refreshed(state.critic, precision)
        critic, advantage = self.criticise(critic, rollout)
        explanation = self.explain(shapley_key, state, critic, states)
        weights = explanation.get("feature_weights", 1)
        actor = refreshed(state.actor, precision * weights / self.actor_stretch)
        actor = self.improve(actor, rollout, advantage, state.deviation, progress)
        deviation, iteration = self._deviation(progress), state.iteration + 1
        state = KernelState(
            actor, critic, moments, explanation, deviation, iteration, state.actions
        )
        return state, {"actor_centres": actor.function.live.sum(), **explanation}

    def when_due(self, state: KernelState, refresh: Callable[[], Any], current: Any) -> Any:
        return every(self.refresh_every, state.iteration, refresh, current)

    def precision(self, moments: Moments) -> Float[Array, " d"]:
        if self.kernel_variance is not None:
            return jnp.full_like(moments.variance, 1 / self.kernel_variance)
        varying = jnp.maximum((moments.variance > 1e-10).sum(), 1)
        return 1 / (self.width * varying * (moments.variance + self.variance_floor))

    @abstractmethod
    def criticise(self, critic: Any, rollout: Rollout) -> tuple[Any, Float[Array, " n"]]:
        """The new value critic, and each step's advantage."""

    def returns(self, rollout: Rollout, next_value: Array, lambda_: float) -> Array:
        ends = rollout.terminated, rollout.done
        return lambda_returns(rollout.reward, next_value, *ends, self.gamma, lambda_)

    def explain(self, key: PRNGKeyArray, state: KernelState, critic: Any, states: Array) -> Metrics:
        return {}

    def improve(
        self, actor: Sparse, rollout: Rollout, advantage: Array, deviation: Array, progress: Array
    ) -> Sparse:
        features, noise = (
            actor.features(flatten_batch(rollout.obs.own)),
            flatten_batch(rollout.extras),
        )
        natural = compatible_critic(features, noise, advantage - advantage.mean(), self.actor_ridge)
        change = features @ natural
        if self.actor_rate is not None:
            fitted = (change * noise).sum(1, keepdims=True)
            return actor.moved(self.actor_rate * correlate(features, fitted * noise / deviation))
        kl = self.first_kl * (self.last_kl / self.first_kl) ** progress
        return actor.moved(deviation * kl_step(change, kl) * natural)

    def _deviation(self, progress: Float[Array, ""]) -> Float[Array, ""]:
        return jnp.sqrt(self.first_variance + progress * (self.last_variance - self.first_variance))


def flatten_batch(values: Array) -> Array:
    """Merges all leading axes, such as time and environment, into one axis of samples."""
    return jax.lax.collapse(values, 0, -1)
