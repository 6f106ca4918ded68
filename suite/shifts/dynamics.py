"""Shifts of a simulator's physical constants."""

from typing import ClassVar

from jaxtyping import PRNGKeyArray
from pydantic import Field

from shiftbench.suite.core.shift import Shift, ShiftContext
from shiftbench.suite.core.task import Scales


class Factor(Shift):
    """Multiplies one field of the simulator's `Scales`."""

    acts_on = "dynamics"
    field: ClassVar[str]

    strength: float = Field(1.0, ge=0, le=100)

    def apply(
        self, key: PRNGKeyArray, memory: None, signal: Scales, context: ShiftContext
    ) -> tuple[None, Scales]:
        return None, signal._replace(**{self.field: self.strength * getattr(signal, self.field)})


class PositiveFactor(Factor):
    strength: float = Field(1.0, gt=0, le=100)


class Mass(PositiveFactor):
    """A factor on masses."""

    field = "mass"


class Gravity(Factor):
    """A factor on gravity."""

    field = "gravity"


class Friction(Factor):
    """A factor on sliding friction."""

    field = "friction"


class Damping(Factor):
    """A factor on damping."""

    field = "damping"


class Length(PositiveFactor):
    """A factor on the length of a pole."""

    field = "length"


class Motor(Factor):
    """A factor on the force that an action exerts."""

    field = "motor"
