"""A whole shift: sensors that drift further from the truth with every step."""

import jax
from jax import Array
from pydantic import Field

from shiftbench import Shift, ShiftContext


class Drift(Shift):
    """How far each sensor drifts in a step, up or down."""

    acts_on = "sensors"
    cap = 0.1  # the most that makes sense, which lets it be a ladder
    strength: float = Field(0.0, ge=0)

    def initial_memory(self, key: Array, signal: Array, context: ShiftContext) -> Array:
        return jax.random.rademacher(key, signal.shape, float)  # each sensor's direction

    def apply(
        self, key: Array, memory: Array, signal: Array, context: ShiftContext
    ) -> tuple[Array, Array]:
        return memory, signal + self.strength * context.time * memory
