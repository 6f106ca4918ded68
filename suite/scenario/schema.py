"""The shape of a scenario. `planning` checks what the names in it mean."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field, StrictBool, field_validator, model_validator

from shiftbench.suite.core.errors import InputError, unknown, within
from shiftbench.suite.core.options import OneOrMore, Options
from shiftbench.suite.core.settings import Settings, Split

MOST_RUNS = 1_000_000
MOST_CONDITIONS = 10_000
MOST_EPISODES = 100_000

Steps = Annotated[int, Field(gt=0, le=2_000_000_000)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Budget(Options):
    steps: Steps | None = None

    @classmethod
    def take(cls, settings: Settings) -> int | None:
        """Removes `steps` from a table's settings."""
        return cls.parse({"steps": settings.pop("steps", None)}).steps


class Table(Options):
    """Any key that is not a field is a setting, for the task or the agent to validate."""

    model_config = ConfigDict(extra="allow")

    sweep: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _sweeps_are_lists(self) -> "Table":
        for key, values in self.sweep.items():
            if not isinstance(values, list | tuple) or not values:
                raise ValueError(f"sweep.{key} = {values!r}: must be a list of one or more values")
            if key in self.fixed:
                raise ValueError(f"{key!r} is both set and swept")
            if key in type(self).model_fields:
                raise ValueError(f"{key!r} cannot be swept; repeat the table instead")
        return self

    @property
    def fixed(self) -> Settings:
        return self.model_extra or {}

    @property
    def size(self) -> int:
        return math.prod(map(len, self.sweep.values()))

    @property
    def named(self) -> list[str]:
        return [*self.fixed, *self.sweep]

    def points(self) -> Iterator[Settings]:
        """The settings at each combination of the sweeps."""
        for values in product(*self.sweep.values()):
            yield self.fixed | dict(zip(self.sweep, values, strict=True))


class TaskTable(Table):
    name: str


class AgentTable(Table):
    name: str
    label: str | None = None
    tasks: OneOrMore[str] | None = None

    @field_validator("label")
    @classmethod
    def _is_one_line(cls, label: str | None) -> str | None:
        if label is not None and (not label.strip() or _CONTROL.search(label)):
            raise ValueError("must be one line of text")
        return label and " ".join(unicodedata.normalize("NFC", label).split())


class DeployTable(Table):
    episodes: Annotated[int, Field(gt=0, le=MOST_EPISODES)] | None = None
    split: Split = "test"
    tasks: OneOrMore[str] | None = None
    ladders: StrictBool | OneOrMore[str] = False
    ladders_from: str | None = None
    spreads: OneOrMore[Annotated[float, Field(ge=0, le=1e12)]] | None = None

    @model_validator(mode="after")
    def _has_ladders_for_their_keys(self) -> "DeployTable":
        for key in "ladders_from", "spreads":
            if getattr(self, key) and not self.ladders:
                raise ValueError(f"{key} does nothing without ladders")
        return self


class ScenarioSet(Options):
    parts: OneOrMore[str]


class TopLevel(Budget):
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1)] = (0, 1, 2)
    tasks: OneOrMore[Any]
    agents: OneOrMore[Any]
    deploy: OneOrMore[Any] = ({},)
    shifts: dict[str, str] = Field(default_factory=dict)

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_or_list(cls, seeds: Any) -> Any:
        if isinstance(seeds, tuple):
            return seeds
        if type(seeds) is not int or not 0 < seeds <= MOST_RUNS:
            raise ValueError(f"must be a list of seeds, or a count from 1 to {MOST_RUNS:,}")
        return tuple(range(seeds))

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        seed, times = Counter(seeds).most_common(1)[0]
        if times > 1:
            raise ValueError(f"seed {seed} is repeated")
        return seeds


@dataclass(frozen=True)
class Choice:
    """What `--task` and `--agent` name. A choice skips whatever does not suit it."""

    tasks: frozenset[str] = frozenset()
    agents: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.tasks or self.agents)


@dataclass(frozen=True)
class Scenario:
    """Each table is keyed by the place that an error message gives for it."""

    name: str
    seeds: tuple[int, ...]
    steps: int | None
    tasks: dict[str, TaskTable]
    agents: dict[str, AgentTable]
    deploy: dict[str, DeployTable]
    shifts: dict[str, str]
    """The "file.py:Class" of each of the user's own shifts, under its name."""
    home: Path
    """The folder that users' files are named from."""
    choice: Choice
    overridden: frozenset[str] = frozenset()
    """The keys of `[deploy]` that `--set` gave."""


def parse_scenario(document: dict[str, Any], name: str, home: Path, choice: Choice) -> Scenario:
    top = TopLevel.parse(document)
    scenario = Scenario(
        name=name,
        home=home,
        choice=choice,
        seeds=top.seeds,
        steps=top.steps,
        tasks=_tables(TaskTable, "tasks", top.tasks),
        agents=_tables(AgentTable, "agents", top.agents),
        deploy=_tables(DeployTable, "deploy", top.deploy),
        shifts=top.shifts,
    )
    tasks, agents, conditions = (
        sum(table.size for table in tables.values())
        for tables in (scenario.tasks, scenario.agents, scenario.deploy)
    )
    if (runs := tasks * agents * len(top.seeds)) > MOST_RUNS:
        raise InputError(
            f"tasks x agents x seeds is {runs:,}, which is more than {MOST_RUNS:,} runs"
        )
    if conditions > MOST_CONDITIONS:
        raise InputError(f"[deploy] has {conditions:,}, more than {MOST_CONDITIONS:,} conditions")
    return scenario


AnyTable = TypeVar("AnyTable", bound=Table)


def _tables(kind: type[AnyTable], key: str, raw: Sequence[Any]) -> dict[str, AnyTable]:
    tables = {}
    for number, table in enumerate(raw, 1):
        place = f"[[{key}]] {number}"
        with within(place):
            if not isinstance(table, Mapping):
                raise InputError(f"must be a table of keys under [[{key}]], not {table!r}")
            if "name" in kind.model_fields and "name" not in table:
                for typo in get_close_matches("name", table, n=1):
                    raise unknown("key", typo, ["name"])
            tables[place] = kind.parse(table)
    return tables
