"""Reads a scenario file and checks its shape. `planning` checks what the names in it mean."""

import math
import os
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field, field_validator, model_validator

from shiftbench.suite.catalogue import builtin_scenarios, canonical
from shiftbench.suite.errors import InputError, unknown, within
from shiftbench.suite.options import OneOrMore, Options
from shiftbench.suite.overrides import override
from shiftbench.suite.records import EXTERNAL, Settings, Split
from shiftbench.suite.user_files import file_name, forget_files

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


class ScenarioSet(Options):
    parts: OneOrMore[str]


class TopLevel(Budget):
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1)] = (0, 1, 2)
    tasks: OneOrMore[Any]
    agents: OneOrMore[Any]
    deploy: OneOrMore[Any] = ({},)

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
class Scenario:
    """Each table is keyed by the place that an error message gives for it."""

    name: str
    seeds: tuple[int, ...]
    steps: int | None
    tasks: dict[str, TaskTable]
    agents: dict[str, AgentTable]
    deploy: dict[str, DeployTable]
    home: Path
    """The folder that users' files are named from."""
    only: frozenset[str] = frozenset()
    """The tasks that were chosen, if not all."""
    lenient: bool = False
    """Whether it is a part of a set, which need not have the tasks or suit the agents chosen."""


def locate(scenario: str | Path) -> Path:
    """A built-in scenario by name, or a file."""
    path, builtin = Path(scenario), builtin_scenarios()
    if isinstance(scenario, str) and scenario.lower() in builtin:
        return builtin[scenario.lower()]
    if path.is_file():
        return path
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"{scenario}: no such file")
    raise unknown("scenario", str(scenario), builtin)


def home_of(path: Path) -> Path:
    """Where a scenario's files are: beside it, or for a built-in one in the working directory."""
    return (Path() if path in builtin_scenarios().values() else path.parent).absolute()


def read(
    path: Path, overrides: Mapping[str, Any], tasks: Iterable[str], agents: Iterable[str]
) -> dict[str, Scenario]:
    """A scenario under the name "", or each part of a set under its own.

    `tasks` chooses among the file's, and `agents` replaces its. Files in both are as typed.
    """
    document, home = read_toml(path), home_of(path)
    names = [_seen_from(home, name) for name in _listed(agents)]
    only = frozenset(canonical("task", _seen_from(home, name)) for name in _listed(tasks))

    def changed(document: dict[str, Any], name: str) -> Scenario:
        if names:
            document["agents"] = [{"name": name} for name in names]
        return replace(_scenario(_overridden(document, overrides), name, home), only=only)

    if "parts" not in document:
        return {"": changed(document, path.stem)}
    found = {}
    for name in ScenarioSet.parse(document).parts:
        with within(name):
            part = locate(path.parent / name if name.endswith(".toml") else name)
            found[name] = replace(changed(_single(part), part.stem), lenient=bool(names or only))
    return found


def _single(path: Path) -> dict[str, Any]:
    if "parts" in (document := read_toml(path)):
        raise InputError(f"this is a set; name one of its parts: {document['parts']}")
    return document


def _listed(names: Iterable[str]) -> Iterable[str]:
    return [names] if isinstance(names, str) else names


def _seen_from(home: Path, name: str) -> str:
    """A name whose file, if any, is relative to the working directory, made relative to `home`."""
    if file := file_name(name):
        return f"{os.path.relpath(Path(file.file).expanduser(), home.resolve())}:{file.attribute}"
    return name


def for_policy(
    scenario: str | Path | None,
    task: str,
    label: str,
    trained_with: Mapping[str, Any] | None,
    overrides: Mapping[str, Any],
) -> Scenario:
    """A scenario's conditions on one task, for one policy in place of its agents."""
    path = locate(scenario) if scenario else None
    home = home_of(path) if path else Path.cwd()
    task = canonical("task", _seen_from(home, task))
    document = _overridden(_single(path) if path else {}, overrides)
    own = {"name": task, **(trained_with or {})}
    document = {"tasks": own, **document, "agents": {"name": EXTERNAL, "label": label}}
    found = _scenario(document, path.stem if path else "evaluate", home)
    others = {at: t for at, t in found.tasks.items() if canonical("task", t.name) != task}
    if trained_with is not None or others == found.tasks:
        found = replace(found, tasks=others | {"trained_with": TaskTable.parse(own)})
    return replace(found, only=frozenset([task]))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        # The quoted line shows what an editor hides, such as a no-break space.
        lines = [
            text.split("\n")[int(n) - 1]
            for n in re.findall(r"at line (\d+), column \d+\)$", str(error))
        ]
        raise InputError(": ".join([f"not valid TOML: {error}", *map(repr, lines)])) from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None


def _overridden(document: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in overrides.items():
        with within(f"--set {key}"):
            override(document, key, value)
    return document


def _scenario(document: dict[str, Any], name: str, home: Path) -> Scenario:
    forget_files()
    top = TopLevel.parse(document)
    scenario = Scenario(
        name=name,
        home=home,
        seeds=top.seeds,
        steps=top.steps,
        tasks=_tables(TaskTable, "tasks", top.tasks),
        agents=_tables(AgentTable, "agents", top.agents),
        deploy=_tables(DeployTable, "deploy", top.deploy),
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
