"""The effects that shifts of several signals share."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

from shiftbench.suite.core.shift import Count, Shift, ShiftContext, Size


class GaussianNoise(Shift):
    """Independent Gaussian noise, whose variance is the strength."""

    strength: Size = 0.0

    def apply(
        self, key: PRNGKeyArray, memory: None, signal: Array, context: ShiftContext
    ) -> tuple[None, Array]:
        noise = jax.random.normal(key, signal.shape, signal.dtype)
        return None, signal + jnp.sqrt(self.strength) * noise


class Delay(Shift):
    """Until the delay has passed, it repeats the signal that the episode began with."""

    order = 100

    strength: Count = 0

    def room(self) -> int:
        return 2 ** max(self.strength.bit_length(), 3) - 1

    def initial_memory(self, key: PRNGKeyArray, signal: PyTree, context: ShiftContext) -> PyTree:
        return jax.tree.map(lambda field: jnp.repeat(field[None], context.largest + 1, 0), signal)

    def apply(
        self, key: PRNGKeyArray, memory: PyTree, signal: PyTree, context: ShiftContext
    ) -> tuple[Any, Any]:
        size = context.largest + 1
        now, then = context.time % size, (context.time - self.strength) % size
        ring = jax.tree.map(lambda ring, field: ring.at[now].set(field), memory, signal)
        return ring, jax.tree.map(lambda field: field[then], ring)
