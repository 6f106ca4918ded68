"""The learned adversary's model: what an attacked agent will earn after each action."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from shiftbench.suite.core.spaces import Box, Spec

_HIDDEN = 64
_MOST_DEVIATIONS = 10


class Adversary(eqx.Module):
    """Q(observation, action) of one agent, if the attack goes on doing its worst."""

    network: eqx.nn.MLP
    centre: Float[Array, " F"]
    spread: Float[Array, " F"]
    exploration: Float[Array, ""] | None
    """While it learns, the chance of a random change of readings. Afterwards it is None."""

    def __init__(self, key: PRNGKeyArray, spec: Spec) -> None:
        inputs = spec.flat_width + spec.action_count
        self.network = eqx.nn.MLP(inputs, "scalar", _HIDDEN, depth=2, key=key)
        self.centre, self.spread = jnp.zeros(spec.flat_width), jnp.ones(spec.flat_width)
        self.exploration = jnp.ones(())

    def __call__(
        self, features: Float[Array, "N F"], actions: Float[Array, "N A"]
    ) -> Float[Array, " N"]:
        """The value of each row's action, which `encoded` gives."""
        return jax.vmap(self.network)(jnp.concatenate([self.standardised(features), actions], -1))

    def standardised(self, features: Float[Array, "N F"]) -> Float[Array, "N F"]:
        return ((features - self.centre) / self.spread).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)


class Reach(NamedTuple):
    """What an attack saw at a step, for the adversary to learn from."""

    features: Float[Array, "N F"]
    """Each agent's observation before the attack."""
    actions: Float[Array, "K N A"]
    """Encoded actions that some change of readings brings about."""


def encoded(spec: Spec, action: Array) -> Float[Array, "N A"]:
    """Discrete actions as one-hot rows, and real ones clipped and mapped onto [-1, 1].

    The gradient passes the clipping, so that a saturated action can be pulled back.
    """
    if not isinstance(space := spec.actions, Box):
        return jax.nn.one_hot(action, spec.action_count)
    clipped = action + jax.lax.stop_gradient(space.clip(action) - action)
    low, high = jnp.array(space.low), jnp.array(space.high)
    return (2 * clipped - low - high) / jnp.maximum(high - low, 1e-12)
