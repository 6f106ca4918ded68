"""Ladders as they are stored: one shift at five rising strengths, which are its rungs."""

from functools import cache, cached_property
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from shiftbench.suite.core.settings import Settings, digest
from shiftbench.suite.store.base import Record, Stored

RUNGS = 5
LEAST_TO_LOSE = 0.1
"""Below this clean normalised score, a policy has no share kept and no breaking point, and no
ladder is calibrated on it."""
COMBINED = "noise", "delay", "actuators", "dynamics"
"""The families of which the ladder `combined` takes one ladder each."""
FROZEN = Path(__file__).with_name("ladders.jsonl")


class Term(Record):
    """A key that a ladder sets. Its amount is `base` + `slope` x the ladder's strength."""

    key: str
    base: float = 0.0
    slope: float = 1.0
    form: Literal["plain", "whole", "variance", "agents"] = "plain"
    """The key gets the amount itself, rounded, squared, or times the size of the training swarm."""
    in_spreads: bool = False
    """Whether the amount is a multiple of each reading's spread."""

    def value(self, strength: float, n_agents: int) -> float:
        amount = self.base + self.slope * strength
        if self.form == "whole":
            return round(amount)
        if self.form == "agents":
            return max(round(amount * n_agents), 1)
        return float(f"{amount**2 if self.form == 'variance' else amount:.6g}")


class Ladder(Stored):
    """One ladder of one task."""

    task: str
    task_version: int
    task_source: str
    task_options: Settings
    """The options of the training task, but for its number of agents."""
    name: str
    family: str
    unit: str
    """What a strength counts, as in "3.2 steps of late readings"."""
    neutral: float
    """The strength that changes nothing."""
    cap: float
    """The furthest strength that makes physical sense."""
    terms: list[Term]
    fixed: Settings = {}
    """Keys that are the same on every rung."""
    shift_source: str = ""
    """A digest of the user's shift, if the ladder is of one."""
    own_spreads: bool = False
    """Whether the user gave the spreads."""
    spreads: list[float] = []
    strengths: list[float] | None = None
    """The rungs. They are None before calibration, and empty if the cap hurts nobody."""
    version: int = 0
    """The version of a ladder that ships with the package, and otherwise 0."""
    calibrated_on: str = ""

    @cached_property
    def id(self) -> str:
        """What two ladders share only if they have the same rungs."""
        rungs = self.model_dump(include={"terms", "fixed", "spreads", "strengths", "shift_source"})
        return f"{self.name}-{digest(rungs)[:8]}"

    @cached_property
    def slot(self) -> str:
        """What a ladder shares with any calibration of it."""
        task = self.task, self.task_version, self.task_source, self.task_options
        return digest(*task, self.name, self.shift_source, self.own_spreads and self.spreads)

    def changed(self, **fields: object) -> "Ladder":
        """A copy with those fields, which keeps none of the cached digests."""
        return Ladder.model_validate(self.model_dump() | fields)

    def settings(self, strength: float, n_agents: int) -> Settings:
        """The keys of `[deploy]` at a strength, for a policy that trained with `n_agents`."""
        found: Settings = {term.key: term.value(strength, n_agents) for term in self.terms}
        scaled = (term.key for term in self.terms if term.in_spreads and self.spreads)
        return found | {f"{key}_spreads": self.spreads for key in scaled} | self.fixed


LADDERS_JSON = TypeAdapter(list[Ladder])
"""Reads and writes the column `ladders`."""


@cache
def frozen_ladders() -> list[Ladder]:
    """The ladders that ship with the package."""
    return list(map(Ladder.model_validate_json, FROZEN.read_bytes().splitlines()))
