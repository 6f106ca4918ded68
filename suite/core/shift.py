"""What a shift must provide."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, TypeAlias

from jaxtyping import Array, Int, PRNGKeyArray, PyTree
from pydantic import Field

from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.options import Options
from shiftbench.suite.core.settings import Settings
from shiftbench.suite.core.spaces import Obs, Spec
from shiftbench.suite.core.task import BaseTask

Signal: TypeAlias = Literal[
    "sensors", "readings", "observation", "action", "reward", "presence", "dynamics"
]

Size = Annotated[float, Field(ge=0, le=1e12)]
Count = Annotated[int, Field(ge=0, le=1000)]


class Victim(NamedTuple):
    """The policy that an attack is aimed at, with its memory in the episode."""

    policy: Policy
    memory: PyTree


@dataclass(frozen=True)
class ShiftContext:
    """What a shift may know about the episode that it acts in."""

    spec: Spec
    time: Int[Array, ""]
    """Steps since the shift began. It is negative before a late start."""
    horizon: Any
    """Steps from the shift's start to the time limit."""
    largest: int = 0
    """The most that a whole-number strength can be, as a Python number for the shapes of arrays."""
    victim: Victim | None = None
    """The policy, for a shift of readings that `needs_policy`."""
    present: Callable[[PyTree], Obs] = Obs.alone
    """Turns readings into the observation that the policy gets, for such a shift."""
    spreads: Array | None = None
    """The unit of each of an agent's real-valued readings, if the scenario gives them."""
    adversary: Any = None
    """The model that the attack `learned` has of the policy."""


class Shift(Options):
    """One way in which deployment can differ from training: a change to one signal at each step.

    A subclass has the field `strength`, a float or an int whose default changes nothing. Scenarios
    set it under the shift's name, and any other field under that field's name. In `initial_memory`
    and `apply`, the strength and the float fields are traced, and the strength is the episode's.
    """

    acts_on: ClassVar[Signal]
    """The signal that `apply` is given, and returns.

    sensors: all real-valued readings as one vector, in physical units.
    readings: all that `Task.sense` gives, with its flags and masks.
    observation: the `Obs` that the task makes of those readings.
    action: the actions of the N agents, within their bounds.
    reward: the N rewards that a learner sees. Scores stay clean.
    presence: for each of the N agents, whether it is still in the episode.
    dynamics: the `Scales` of the simulator.
    """
    order: ClassVar[int] = 500
    """Shifts of one signal apply from the lowest order to the highest. Sensors are readings."""
    needs_policy: ClassVar[bool] = False
    """Whether the shift is an attack, which asks `context.victim` about other observations."""
    always_compiled: ClassVar[bool] = False
    """Whether every program holds the shift, so that a sweep from its default compiles once."""
    cap: ClassVar[float | None] = None
    """The furthest strength that makes physical sense. With one, the shift can be a ladder."""
    in_deployment: ClassVar[tuple[tuple[str, Any], ...]] = ()
    """Fields that have another default where `[deploy]` sets the strength, with those values."""

    def misfit(self, task: BaseTask) -> str | None:
        """Why the shift cannot act on a task that has its signal, or None if it can."""
        return None

    def change_spec(self, spec: Spec) -> Spec:
        """The spec that agents are given. Of a range, `self.strength` is the upper end here."""
        return spec

    def initial_memory(self, key: PRNGKeyArray, signal: Any, context: ShiftContext) -> PyTree:
        """What the shift remembers as an episode begins. `signal` is undisturbed, or idle."""
        return None

    @abstractmethod
    def apply(
        self, key: PRNGKeyArray, memory: Any, signal: Any, context: ShiftContext
    ) -> tuple[Any, Any]:
        """The next memory, and the shifted signal."""

    def room(self) -> int:
        """The `context.largest` of a whole-number strength, on which its program depends."""
        return int(dict(self)["strength"])

    def policy_calls(self) -> int:
        """How often the shift asks the policy at each step, for the forecast of a dry run."""
        return 0

    def options_used(self, policy: Policy, spec: Spec) -> Settings:
        """The fields whose real value depends on the policy, as results should record them."""
        return {}
