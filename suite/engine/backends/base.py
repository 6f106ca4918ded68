"""What the engine asks of a back end, and what a back end asks of the code that drives it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray, PyTree

from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.task import Outcome, Scales, Sketch
from shiftbench.suite.engine.actors import Actors, Decision
from shiftbench.suite.engine.environment import Environment, Episode
from shiftbench.suite.engine.iteration import Carry, IterationStats, TrainingSetup
from shiftbench.suite.shifts.selection import Shifts

Program: TypeAlias = tuple[Any, ...]
"""A function and its arguments, whose arrays may be mere shapes."""
Advance: TypeAlias = Callable[[Carry, int, int], tuple[Carry, IterationStats]]
"""Runs a training's iterations from one index up to another."""
Step: TypeAlias = Callable[[Any, Actors, Any], Any]
"""Takes the arguments of `Driver.choose`, and gives the result of `Driver.finish`."""


class Driver(Protocol):
    """A pytree with what comes before and after each step of a batch, compiled along with it."""

    @property
    def env(self) -> Environment: ...

    @property
    def policy(self) -> Policy:
        """The policy that an attack is aimed at."""

    def start_keys(self, time: Array) -> PRNGKeyArray:
        """For each episode, the key with which it begins if it does so at this time."""

    def step_keys(self, time: Array) -> PRNGKeyArray:
        """For each episode, the key of the task and its shifts."""

    def choose(self, time: Array, actors: Actors, given: Any) -> tuple[Actors, Decision]:
        """The episodes to step, and the action in each."""

    def finish(
        self,
        actors: Actors,
        decision: Decision,
        episodes: Episode,
        outcome: Outcome,
        truncated: Bool[Array, " B"],
    ) -> Any:
        """The result of a step that took `actors` to `episodes`."""


class Backend(ABC):
    """Steps the simulator of one task. Close it after `trainer` or `start`."""

    compiled: ClassVar[bool]
    """Whether the simulator is traced, so that it can be looped, batched and saved by JAX."""

    @abstractmethod
    def trainer(self, setup: TrainingSetup, first: int) -> Advance:
        """The function that trains, for a run that starts or resumes at iteration `first`."""

    @abstractmethod
    def start(self, driver: Driver, numbers: np.ndarray, used: int) -> PyTree:
        """The first states of numbered evaluation episodes. Only the first `used` need be real."""

    @abstractmethod
    def stepper(self, driver: Driver) -> Step:
        """The function that steps the episodes that `start` gave."""

    @abstractmethod
    def picture(self, actors: Actors) -> Sketch | np.ndarray:
        """The first episode's state, as discs to draw or as the simulator's own pixels."""

    @abstractmethod
    def play_randomly(self, scales: Scales) -> Iterator[np.ndarray]:
        """What fixed random actions observe and earn under these dynamics, a part at a time."""

    @abstractmethod
    def try_out(self) -> None:
        """Calls each of the task's functions once, as cheaply as it can."""

    def step_program(self, batch: int) -> Program | None:
        """One unshifted step of a batch, to count its cost. None if it cannot be traced."""
        return None

    def step_seconds(self) -> float:
        """The time that one simulator takes over a step, outside any compiled program."""
        return 0.0

    def require_support(self, shifts: Shifts, training: bool) -> None:  # noqa: B027
        """Raises an InputError if the simulator cannot be run with these shifts."""

    def close(self) -> None:  # noqa: B027
        """Frees any simulators."""
