"""Soft actor-critic (Haarnoja et al., 2018), with a learned temperature."""

import math
from dataclasses import replace
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from shiftbench.agents.parts.control import ControlLearner, bounds
from shiftbench.agents.parts.moments import Moments
from shiftbench.agents.parts.networks import Mlp
from shiftbench.agents.parts.optimisation import descend, linear_decay
from shiftbench.agents.parts.replay import Replay, Steps
from shiftbench.suite.core.agent import Policy, Rollout
from shiftbench.suite.core.options import Share
from shiftbench.suite.core.spaces import Box, Metrics, Obs, Spec

_ADAM = optax.scale_by_adam()


def squash(mean: Array, log_deviation: Array, noise: Array) -> tuple[Array, Array]:
    """Returns tanh of a Gaussian sample, and its log-density in a form that stays finite."""
    raw = mean + jnp.exp(log_deviation) * noise
    gaussian = -0.5 * (noise**2 + math.log(2 * math.pi)) - log_deviation
    slope = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))
    return jnp.tanh(raw), (gaussian - slope).sum(-1)


class SquashedGaussian(Policy):
    """SAC's actor, a tanh-squashed Gaussian. In deployment it takes the squashed mean."""

    network: Mlp
    moments: Moments | None
    actions: Box = eqx.field(static=True)

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> tuple[None, Array]:
        mean, _ = jnp.split(self.network(self.states(obs)), 2, -1)
        return None, self.actions.scale(jnp.tanh(mean))

    def states(self, obs: Obs) -> Array:
        """Returns the actor's and critics' input, which is standardised if there are moments."""
        return obs.own if self.moments is None else self.moments.standardise(obs.own, 0.1)

    def sample(self, states: Array, noise: Array) -> tuple[Array, Array]:
        """Returns a reparameterised action in [-1, 1], and its log-density."""
        mean, log_deviation = jnp.split(self.network(states), 2, -1)
        return squash(mean, log_deviation.clip(-20, 2), noise)


class TwinQ(eqx.Module):
    """SAC's two Q-networks, whose minimum counters overestimation."""

    twins: tuple[Mlp, ...]

    def __call__(self, states: Array, unit_actions: Array) -> Float[Array, "batch 2"]:
        inputs = jnp.concatenate([states, unit_actions], -1)
        return jnp.concatenate([twin(inputs) for twin in self.twins], -1)


class Networks(eqx.Module):
    """Everything that SAC trains by gradient descent."""

    actor: SquashedGaussian
    critic: TwinQ
    log_temperature: Float[Array, ""]


class SacState(eqx.Module):
    """The training state of SAC."""

    networks: Networks
    target: TwinQ
    optimiser: PyTree
    replay: Replay


class Sac(ControlLearner[SacState]):
    """Soft actor-critic: off-policy, with twin critics and an entropy bonus."""

    defaults_file: ClassVar[str] = "sac.toml"

    envs: PositiveInt = 8
    """The number of parallel environments."""
    rollout: PositiveInt = 10
    """The number of steps that each environment takes in an iteration."""
    hidden: PositiveInt = 256
    """The width of each network's two hidden layers."""
    learning_rate: PositiveFloat = 3e-4
    """Adam's initial learning rate."""
    final_rate: Share = 1.0
    """The learning rate decays linearly to this fraction of its initial value over training."""
    updates_per_step: PositiveFloat = 1.0
    """The number of gradient steps for each environment step."""
    batch: PositiveInt = 256
    """The number of transitions in each gradient step's batch."""
    tau: float = Field(0.005, gt=0, le=1)
    """The Polyak coefficient: how far the target critics move in each gradient step."""
    buffer: PositiveInt = 1_000_000
    """The capacity of the replay buffer, in transitions."""
    warmup: NonNegativeInt = 1000
    """The number of steps of uniformly random actions before learning starts."""
    first_temperature: PositiveFloat = 1.0
    """The initial temperature, which is the weight of the entropy bonus."""
    entropy_target: float = -1.0
    """The target entropy for each action dimension, in units where its bounds are -1 and 1."""
    lookahead: PositiveInt = 1
    """The n of n-step returns: how many rewards a critic's target sums before it bootstraps."""
    standardise: bool = False
    """Whether observations are standardised by their running mean and variance."""

    def init(self, key: PRNGKeyArray, spec: Spec) -> SacState:
        actor_key, *critic_keys = jax.random.split(key, 3)
        layers, actions = [self.hidden] * 2, spec.action_count
        actor = Mlp(actor_key, [spec.own_width, *layers, 2 * actions], 1e-3)
        twins = (Mlp(key, [spec.own_width + actions, *layers, 1], 1e-2) for key in critic_keys)
        moments = Moments.standard(spec.own_width) if self.standardise else None
        networks = Networks(
            SquashedGaussian(actor, moments, bounds(spec)),
            TwinQ(tuple(twins)),
            jnp.log(jnp.full((), self.first_temperature, float)),
        )
        rows = self.envs * math.ceil(self.buffer / (self.envs * self.rollout))
        replay = Replay.empty(spec, rows, self.rollout)
        return SacState(networks, networks.critic, _ADAM.init(networks), replay)

    def policy(self, state: SacState) -> Policy:
        return state.networks.actor

    def explore(
        self, key: PRNGKeyArray, state: SacState, memory: None, obs: Obs
    ) -> tuple[None, Array, Array]:
        actor = state.networks.actor
        noise = jax.random.normal(key, (1, len(actor.actions.low)))
        uniform = jax.scipy.special.erf(noise / math.sqrt(2))
        warming = state.replay.added * self.rollout < self.warmup
        unit = jnp.where(warming, uniform, actor.sample(actor.states(obs), noise)[0])
        return None, actor.actions.scale(unit), unit

    def update(
        self, key: PRNGKeyArray, state: SacState, rollout: Rollout, progress: Float[Array, ""]
    ) -> tuple[SacState, Metrics]:
        replay = state.replay.add(replace(self.shape_rewards(rollout), action=rollout.extras))
        warm = replay.added * self.rollout >= self.warmup
        rate = warm * linear_decay(self.learning_rate, self.final_rate, progress)

        def train_step(carry: Any, keys: PRNGKeyArray) -> tuple[Any, Metrics]:
            networks, target, optimiser = carry
            steps = replay.sample(keys[0], self.batch, self.lookahead)
            gradient, metrics = jax.grad(self.loss, has_aux=True)(networks, target, steps, keys[1])
            direction, optimiser = _ADAM.update(gradient, optimiser)
            networks = descend(networks, direction, rate)
            target = optax.incremental_update(networks.critic, target, self.tau)
            return (networks, target, optimiser), metrics

        updates = max(round(self.updates_per_step * self.envs * self.rollout), 1)
        networks = state.networks
        if moments := networks.actor.moments:
            actor = replace(networks.actor, moments=moments.updated(rollout.obs.own))
            networks = replace(networks, actor=actor)
        start = networks, state.target, state.optimiser
        keys = jax.random.split(key, (updates, 2))
        (networks, target, optimiser), metrics = jax.lax.scan(train_step, start, keys)
        return SacState(networks, target, optimiser, replay), jax.tree.map(jnp.mean, metrics)

    def loss(
        self, networks: Networks, target: TwinQ, steps: Steps, key: PRNGKeyArray
    ) -> tuple[Array, Metrics]:
        """Returns the sum of the critics', actor's and temperature's losses, and metrics.

        Each loss has a gradient for its own parameters only.
        """
        frozen = jax.lax.stop_gradient(networks)
        temperature = jnp.exp(frozen.log_temperature)
        rewards, discount, later = steps.n_step(self.gamma)
        first = jax.tree.map(lambda field: field[0], steps.obs)
        now, after = (frozen.actor.states(obs)[:, 0] for obs in (first, later))
        action = steps.action[0, :, 0]
        noise = jax.random.normal(key, (2, *action.shape))

        next_action, next_density = frozen.actor.sample(after, noise[0])
        next_value = target(after, next_action).min(-1) - temperature * next_density
        td_target = rewards[:, 0] + discount * next_value
        errors = networks.critic(now, action) - td_target[:, None]
        critic_loss = (0.5 * (errors**2).sum(-1) * steps.valid[0]).mean()

        new_action, density = networks.actor.sample(now, noise[1])
        actor_loss = (temperature * density - frozen.critic(now, new_action).min(-1)).mean()
        excess_entropy = (
            -jax.lax.stop_gradient(density.mean()) - self.entropy_target * action.shape[-1]
        )
        total = critic_loss + actor_loss + networks.log_temperature * excess_entropy
        return total, {"critic_loss": critic_loss, "temperature": temperature}
