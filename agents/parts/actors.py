"""Stochastic policies for PPO. In deployment, each takes its most likely action."""

import math
from abc import abstractmethod

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from shiftbench.agents.parts.networks import Mlp
from shiftbench.suite.core.spaces import Box


class Actor(eqx.Module):
    """A distribution over raw actions, given each agent's features."""

    network: Mlp

    @abstractmethod
    def mode(self, features: Array) -> Array:
        """Returns the most likely raw action."""

    @abstractmethod
    def sample(self, key: PRNGKeyArray, features: Array) -> Array:
        """Draws a raw action."""

    @abstractmethod
    def log_probability_and_entropy(
        self, features: Array, raw_action: Array
    ) -> tuple[Array, Array]:
        """Returns the raw action's log-probability, and the distribution's entropy."""

    def action(self, raw_action: Array) -> Array:
        """Converts a raw action to the action that the task receives."""
        return raw_action


class Categorical(Actor):
    """A softmax distribution over discrete actions."""

    def mode(self, features: Array) -> Array:
        return self.network(features).argmax(-1)

    def sample(self, key: PRNGKeyArray, features: Array) -> Array:
        return jax.random.categorical(key, self.network(features))

    def log_probability_and_entropy(
        self, features: Array, raw_action: Array
    ) -> tuple[Array, Array]:
        logs = jax.nn.log_softmax(self.network(features))
        chosen = (logs * jax.nn.one_hot(raw_action, logs.shape[-1])).sum(-1)
        return chosen, -(jnp.exp(logs) * logs).sum(-1)


class Gaussian(Actor):
    """A diagonal Gaussian over raw actions, in units where the action's bounds are -1 and 1."""

    log_deviation: Float[Array, " A"]
    actions: Box = eqx.field(static=True)

    def mode(self, features: Array) -> Array:
        return self.network(features)

    def sample(self, key: PRNGKeyArray, features: Array) -> Array:
        mean = self.network(features)
        return mean + jnp.exp(self.log_deviation) * jax.random.normal(key, mean.shape)

    def log_probability_and_entropy(
        self, features: Array, raw_action: Array
    ) -> tuple[Array, Array]:
        noise = (raw_action - self.network(features)) * jnp.exp(-self.log_deviation)
        spread = self.log_deviation + 0.5 * math.log(2 * math.pi)
        return -(0.5 * noise**2 + spread).sum(-1), (spread + 0.5).sum()

    def action(self, raw_action: Array) -> Array:
        return self.actions.scale(raw_action)
