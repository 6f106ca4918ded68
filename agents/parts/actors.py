"""Stochastic policies for PPO. Deployed, each takes its most likely action."""

import math
from abc import abstractmethod

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from shiftbench.agents.parts.networks import Mlp
from shiftbench.suite.core.spaces import Box


class Actor(eqx.Module):
    """A distribution over draws, given each agent's features."""

    network: Mlp

    @abstractmethod
    def mode(self, features: Array) -> Array: ...

    @abstractmethod
    def sample(self, key: PRNGKeyArray, features: Array) -> Array: ...

    @abstractmethod
    def assess(self, features: Array, draw: Array) -> tuple[Array, Array]:
        """The draw's log-probability, and the distribution's entropy."""

    def action(self, draw: Array) -> Array:
        return draw


class Categorical(Actor):
    def mode(self, features: Array) -> Array:
        return self.network(features).argmax(-1)

    def sample(self, key: PRNGKeyArray, features: Array) -> Array:
        return jax.random.categorical(key, self.network(features))

    def assess(self, features: Array, draw: Array) -> tuple[Array, Array]:
        logs = jax.nn.log_softmax(self.network(features))
        chosen = (logs * jax.nn.one_hot(draw, logs.shape[-1])).sum(-1)
        return chosen, -(jnp.exp(logs) * logs).sum(-1)


class Gaussian(Actor):
    """Draws are in units where the action's bounds are -1 and 1."""

    log_deviation: Float[Array, " A"]
    actions: Box = eqx.field(static=True)

    def mode(self, features: Array) -> Array:
        return self.network(features)

    def sample(self, key: PRNGKeyArray, features: Array) -> Array:
        mean = self.network(features)
        return mean + jnp.exp(self.log_deviation) * jax.random.normal(key, mean.shape)

    def assess(self, features: Array, draw: Array) -> tuple[Array, Array]:
        noise = (draw - self.network(features)) * jnp.exp(-self.log_deviation)
        spread = self.log_deviation + 0.5 * math.log(2 * math.pi)
        return -(0.5 * noise**2 + spread).sum(-1), (spread + 0.5).sum()

    def action(self, draw: Array) -> Array:
        return self.actions.scale(draw)
