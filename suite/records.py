"""The stored form of results. A change here that old files cannot meet raises FORMAT."""

import hashlib
import json
from functools import cached_property
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, model_validator

FORMAT = 2
EXTERNAL = "external"
"""The agent of a policy that was trained elsewhere. Its run has no policy file and no curve."""

Split: TypeAlias = Literal["test", "validation"]
Settings: TypeAlias = dict[str, Any]


def digest(*parts: Any) -> str:
    """A short, stable name for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def as_text(value: Any) -> str:
    """An option's value as labels and tables show it."""
    if isinstance(value, list | tuple):
        is_range = [type(end) for end in value] == [float, float]
        return (".." if is_range else "+").join(map(as_text, value))
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value).lower() if isinstance(value, bool) else str(value)


def describe(settings: Settings) -> str:
    return " ".join(f"{key}={as_text(settings[key])}" for key in sorted(settings))


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Stored(Record):
    """A record that is a file of its own."""

    format: int = FORMAT


class RunConfig(Record):
    """Everything that decides the policy of a run, but for its seed."""

    task: str
    task_version: int
    task_options: Settings
    shifts: Settings
    agent: str
    agent_options: Settings
    steps: int | None
    """The budget; None for an agent that does not train."""
    source: str
    """A digest of the code that the run executes, and of the files that users' code reads."""
    task_source: str = ""
    """The part of `source` that is a user's task. A built-in task has its version instead."""

    @cached_property
    def id(self) -> str:
        return digest(self.model_dump(exclude={"task_source"}))

    @cached_property
    def settings(self) -> Settings:
        """The configuration without the digests of its code."""
        return self.model_dump(exclude={"source", "task_source"})


class Condition(Record):
    """One deployment of a policy. It lists all task options, and at least the shifts in force."""

    task_options: Settings
    shifts: Settings
    n_agents: int
    split: Split
    episodes: int

    @cached_property
    def id(self) -> str:
        """The name of the condition's result file."""
        return digest(self.task_options, self.shifts, self.split, self.episodes)

    @cached_property
    def slot(self) -> str:
        """What conditions share if they differ in their number of episodes alone."""
        return digest(self.task_options, self.shifts, self.split)


class Planned(Record):
    """The code and the files that it reads, as they were when a scenario was read."""

    code: str
    files: dict[str, str]
    """The digest of each, under its path."""


class Entry(Stored):
    """One line of the leaderboard at one seed: a label, and the run that stands under it now."""

    scenario: str
    label: str
    variant: Settings
    """The task's options and shifts in training, where they differ from the defaults."""
    seed: int
    config: RunConfig
    run: str = Field(pattern=r"^\w[\w-]*$")
    """The name of the run's folder."""
    train_n: int
    preset: str | None
    named_settings: list[str]
    """The task options and shifts that the scenario set. Each gets a column."""
    named_options: list[str]
    """Likewise the agent's options."""
    conditions: list[Condition]
    planned_from: Planned | None = Field(None, exclude=True)
    """What a worker checks before it starts. It is not stored."""

    @property
    def slot(self) -> str:
        """What entries share if they have one label, on one setting of a task, at one seed."""
        return digest(self.config.task, self.variant, self.label, self.seed)

    @property
    def owner(self) -> str:
        """A slot has an entry for each scenario, and for each call of `evaluate`."""
        return self.run if self.config.agent == EXTERNAL else f"scenario {self.scenario}"

    def displaces(self, earlier: "Entry") -> bool:
        """Whether an entry in the same slot is outdated: by new code, or by its own scenario."""
        if earlier.run == self.run or EXTERNAL in (self.config.agent, earlier.config.agent):
            return False
        return earlier.owner == self.owner or earlier.config.settings == self.config.settings

    def including(self, later: "Entry") -> "Entry":
        """The later entry of the same run, with this one's conditions too."""
        conditions = {each.id: each for each in [*self.conditions, *later.conditions]}
        named = dict.fromkeys(self.named_settings + later.named_settings)
        merged = {"conditions": list(conditions.values()), "named_settings": list(named)}
        return later.model_copy(update=merged)

    @property
    def setting(self) -> str:
        return f"{self.config.task} {describe(self.variant)}".strip()

    @property
    def title(self) -> str:
        return f"{self.label} on {self.setting}, seed {self.seed}"


class TrainingCost(Record):
    steps: int
    seconds: float
    compile_seconds: float
    flops: float
    simulator_flops: float | None
    seeds_together: int = 1
    """That trained as one vmapped program. The times are each one's share."""


class Machine(Record):
    device: str
    versions: dict[str, str]


class Run(Stored):
    """A finished training. Its policy and learning curve lie beside it."""

    config: RunConfig
    seed: int
    machine: Machine
    cost: TrainingCost | None = None
    observation_names: list[str]
    attack: str | None = None
    """The method that an attack in training used."""


class Deployment(Stored):
    """A policy's scores under one condition."""

    episodes: dict[str, list[float]]
    """For each metric, one value an episode."""
    seconds: float
    compile_seconds: float
    act_flops: float | None
    act_seconds: float | None
    machine: Machine
    attack: str | None = None
    """The method that an attack used. A policy with no gradient is searched, whatever was asked."""


class Failure(Stored):
    """Why a condition has no deployment."""

    cause: str

    @staticmethod
    def of(error: Exception) -> "Failure":
        return Failure(cause=f"{type(error).__name__}: {error}".partition("\n")[0])


class References(Stored):
    """The mean scores of reference policies on one setting of a task, with no shift."""

    task: str
    task_version: int
    task_source: str = ""
    task_options: Settings
    zero: float | None
    """The return of `zero`. Any of the scores is None if the task diverged under its policy."""
    random: float | None
    """The return of `random`."""
    ranked_by: str = "return"
    """The metric of `floor`, `scripted` and `top`."""
    by_ratio: bool
    """Whether the normalised score is top / score, for costs that span orders of magnitude."""
    floor: float | None
    """The better score of `zero` and `random`, which is normalised to 0."""
    scripted: float | None = None
    top: float | None
    """The best known score, which is normalised to 1. If it is None, each report finds its own."""
    top_source: str = ""

    @model_validator(mode="before")
    @classmethod
    def _from_release_0_4(cls, fields: Any) -> Any:
        """Those records have no floor, and hold a scripted controller's return as `top`."""
        if "top_is" not in fields:
            return fields
        fields = fields | {"floor": max(fields["zero"], fields["random"])}
        if fields["top_is"] == "scripted":
            return fields | {"scripted": fields["top"], "top": None}
        return fields
