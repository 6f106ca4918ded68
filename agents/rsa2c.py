"""RSA2C: a kernel actor-critic whose actor's metric follows the critic's Shapley values.

The algorithm does not learn as printed. docs/agents.md lists each departure with its reason.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field, PositiveFloat, PositiveInt

from shiftbench.agents.parts.returns import lambda_returns
from shiftbench.agents.rkhs.ald import sparsify
from shiftbench.agents.rkhs.expansion import Expansion
from shiftbench.agents.rkhs.shapley import marginal_shapley
from shiftbench.suite.interfaces import Box, Learner, Metrics, Obs, Policy, Rollout, Spec
from shiftbench.suite.options import Share


class KernelPolicy(Policy):
    """The mean of the Gaussian policy (Eq. 4)."""

    mean: Expansion

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> tuple[None, Array]:
        return None, self.mean(obs.own)


class ActorCritic(eqx.Module):
    actor: Expansion
    critic: Expansion
    deviation: Float[Array, ""]
    """The standard deviation of the exploring policy."""


class Rsa2cKme(Learner[ActorCritic]):
    """Kernel actor-critic with RKHS-SHAP feature weights, from marginal expectations (RSA2C)."""

    envs: PositiveInt = 10
    """Episodes collected in an iteration."""
    gamma: float = Field(0.99, ge=0, lt=1)
    gae_lambda: Share = 0.9
    capacity: int = Field(384, ge=1, le=8192)
    """The most centres in each of the two dictionaries."""
    candidates: PositiveInt = 256
    """New states offered to the dictionaries in an iteration."""
    ald_tolerance: float = Field(0.01, gt=0, lt=1)
    """A state joins a dictionary if its squared RKHS distance from the span exceeds this."""
    kernel_variance: PositiveFloat = 0.8
    first_variance: PositiveFloat = 0.35
    """The exploring policy's variance at the start. It moves linearly to `last_variance`."""
    last_variance: PositiveFloat = 0.25
    first_kl: PositiveFloat = 0.05
    """The mean KL divergence of the first actor step. It moves geometrically to `last_kl`."""
    last_kl: PositiveFloat = 0.002
    actor_ridge: PositiveFloat = 1e-3
    critic_ridge: PositiveFloat = 1e-4
    critic_sweeps: PositiveInt = 3
    """TD(lambda) steps on each rollout."""
    explained: PositiveInt = 64
    """States whose Shapley values are averaged into the weights."""
    background: PositiveInt = 32
    """States that stand in for absent coordinates."""
    weight_floor: PositiveFloat = 0.1
    """The least weight of a coordinate, where the mean is 1."""
    weight_rate: Share = 0.1
    """How far the weights move towards the newest Shapley values in an iteration."""

    def misfit(self, spec: Spec) -> str | None:
        if isinstance(spec.actions, Box) and spec.n_agents == 1:
            return None
        return "it needs a single agent with continuous actions"

    def rollout_shape(self, spec: Spec) -> tuple[int, int]:
        return spec.horizon, self.envs

    def init(self, key: PRNGKeyArray, spec: Spec) -> ActorCritic:
        precision = jnp.ones(spec.own_width) / self.kernel_variance
        return ActorCritic(
            actor=Expansion.empty(self.capacity, precision, spec.action_count),
            critic=Expansion.empty(self.capacity, precision, 1),
            deviation=self._deviation(jnp.zeros(())),
        )

    def policy(self, state: ActorCritic) -> Policy:
        return KernelPolicy(state.actor)

    def explore(
        self, key: PRNGKeyArray, state: ActorCritic, memory: None, obs: Obs
    ) -> tuple[None, Array, Array]:
        mean = state.actor(obs.own)
        noise = jax.random.normal(key, mean.shape)
        return None, mean + state.deviation * noise, noise

    def update(
        self, key: PRNGKeyArray, state: ActorCritic, rollout: Rollout, progress: Float[Array, ""]
    ) -> tuple[ActorCritic, Metrics]:
        states = jax.lax.collapse(rollout.obs.own, 0, -1)
        noise = jax.lax.collapse(rollout.extras, 0, -1)
        counts = [self.candidates, self.candidates + self.explained]
        drawn = jax.random.choice(key, states, (counts[-1] + self.background,))
        candidates, explained, background = jnp.split(drawn, counts)

        critic, advantage = self.fit_critic(state.critic, candidates, rollout)
        weights = self.feature_weights(marginal_shapley(critic, explained, background))
        # The critic's own metric stays unweighted, or it would explain its own explanations.
        precision = state.actor.precision
        precision += self.weight_rate * (weights * critic.precision - precision)
        actor, whitener = sparsify(state.actor, candidates, precision, self.ald_tolerance)

        features = actor.bumps(states) @ whitener.T
        direction = compatible_critic(features, noise, advantage, self.actor_ridge)
        kl = self.first_kl * (self.last_kl / self.first_kl) ** progress
        step = state.deviation * kl_step(features @ direction, kl)
        actor = actor.shifted(step * whitener.T @ direction)
        metrics = {
            "actor_centres": actor.live.sum(),
            "critic_centres": critic.live.sum(),
            "feature_weights": precision / critic.precision,
        }
        return ActorCritic(actor, critic, self._deviation(progress)), metrics

    def fit_critic(
        self, critic: Expansion, candidates: Float[Array, "c d"], rollout: Rollout
    ) -> tuple[Expansion, Float[Array, " n"]]:
        """The value critic, and centred advantages under it.

        Eq. 8's plain step barely moves the critic. This is TD(lambda), preconditioned by the
        features' covariance.
        """
        critic, whitener = sparsify(critic, candidates, critic.precision, self.ald_tolerance)
        now = critic.bumps(jax.lax.collapse(rollout.obs.own, 0, -1))
        after = critic.bumps(jax.lax.collapse(rollout.next_obs.own, 0, -1))
        features = now @ whitener.T
        factor = _ridge_factor(features, self.critic_ridge)

        def advantage(critic: Expansion) -> Float[Array, "n 1"]:
            next_value = (after @ critic.weights).reshape(rollout.reward.shape)
            ends = rollout.terminated, rollout.done
            returns = lambda_returns(rollout.reward, next_value, *ends, self.gamma, self.gae_lambda)
            return returns.reshape(-1, 1) - now @ critic.weights

        def sweep(_: Array, critic: Expansion) -> Expansion:
            slope = (advantage(critic).T @ features).T / len(features)
            return critic.shifted(whitener.T @ cho_solve(factor, slope))

        critic = jax.lax.fori_loop(0, self.critic_sweeps, sweep, critic)
        errors = advantage(critic)[:, 0]
        return critic, errors - errors.mean()

    def feature_weights(self, shapley: Float[Array, "n d"]) -> Float[Array, " d"]:
        """The diagonal of W in Eq. 3: mean |phi_i|, scaled to a mean of 1, with a floor.

        The paper uses phi itself, which is signed, differs by state and is in units of reward.
        """
        size = jnp.abs(shapley).mean(0) + 1e-12
        return jnp.maximum(size / size.mean(), self.weight_floor)

    def _deviation(self, progress: Float[Array, ""]) -> Float[Array, ""]:
        return jnp.sqrt(self.first_variance + progress * (self.last_variance - self.first_variance))


def compatible_critic(
    features: Float[Array, "n q"],
    noise: Float[Array, "n A"],
    advantage: Float[Array, " n"],
    ridge: float,
) -> Float[Array, "q A"]:
    """Eq. 5: fits A(s, a) = noise . g(s) by ridge regression. Then g is the natural gradient.

    The noise has unit covariance, so all action dimensions share the features' covariance in
    place of each having its own Fisher matrix.
    """
    slope = ((advantage[:, None] * noise).T @ features).T / len(features)
    scale = jnp.sqrt((noise**2).mean(1, keepdims=True))
    return cho_solve(_ridge_factor(scale * features, ridge), slope)


def kl_step(change: Float[Array, "n A"], kl: Float[Array, ""]) -> Float[Array, ""]:
    """The multiple of `change`, in standard deviations, that moves a Gaussian by a mean of `kl`."""
    return jnp.sqrt(2 * kl / ((change**2).sum(1).mean() + 1e-20))


def _ridge_factor(features: Float[Array, "n q"], ridge: float) -> Any:
    covariance = features.T @ features / len(features)
    return cho_factor(covariance + ridge * jnp.eye(len(covariance)), lower=True)
