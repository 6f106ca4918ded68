"""The stored form of results."""

from functools import cached_property
from typing import Any

from pydantic import Field, model_validator

from shiftbench.suite.core.settings import Settings, Split, describe, digest
from shiftbench.suite.store.base import Record, Stored
from shiftbench.suite.store.ladders import Ladder

EXTERNAL = "external"
"""The agent of a policy that was trained elsewhere. Its run has no policy file and no curve."""


SHIFT_DEFAULTS_OF_FORMAT_2: Settings = {
    **dict.fromkeys(["obs_noise_var", "obs_uniform_noise", "obs_correlated_var"], 0.0),
    **dict.fromkeys(["obs_bias", "obs_dropout", "attack_eps", "reward_noise_var"], 0.0),
    **dict.fromkeys(["action_noise_var", "action_replace", "message_loss"], 0.0),
    **dict.fromkeys(["fail_share", "leave_share", "random_share"], 0.0),
    **dict.fromkeys(["obs_delay", "action_delay", "distractors"], 0),
    **dict.fromkeys(["mass_scale", "gravity_scale", "friction_scale", "damping_scale"], 1.0),
    **dict.fromkeys(["length_scale", "motor_scale"], 1.0),
    **{"obs_correlation": 0.9, "attack": "pgd", "attack_steps": 10},
}
"""Entries of formats 1 and 2 do not store the defaults of their shifts, which were these."""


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
    shift_files: dict[str, str] = {}
    """The "file.py:Class" of each shift in force that comes from a user's file."""

    @cached_property
    def id(self) -> str:
        return digest(self.model_dump(exclude={"task_source", "shift_files"}))

    @cached_property
    def settings(self) -> Settings:
        """The configuration without the digests of its code."""
        return self.model_dump(exclude={"source", "task_source", "shift_files"})


class Condition(Record):
    """One deployment of a policy. It lists all task options, and at least the shifts in force."""

    task_options: Settings
    shifts: Settings
    n_agents: int
    split: Split
    episodes: int
    source: str = ""
    """A digest of the code that deploys and of the shifts'. Formats 1 and 2 have none."""
    shift_source: str = ""
    """A digest of users' shifts that are in force here or were in training, if there are any."""
    shift_files: dict[str, str] = {}
    """The "file.py:Class" of each shift in force that comes from a user's file."""
    ladder: str = ""
    """The ID of the ladder, if the condition is a rung."""
    rung: int = 0

    @cached_property
    def id(self) -> str:
        """The name of the condition's result file."""
        source = [self.source] if self.source else []
        return digest(self.task_options, self.shifts, self.split, self.episodes, *source)

    @cached_property
    def slot(self) -> str:
        """What conditions share if they differ only in their number of episodes or their code."""
        return digest(self.task_options, self.shifts, self.split, self.ladder, self.rung)


class Planned(Record):
    """The code and the files that it reads, as they were when a scenario was read."""

    code: dict[tuple[str, str], str] = {}
    """The fingerprint of each agent, task, shift and module, under its kind and name."""
    files: dict[str, str] = {}
    """The digest of each file, under its path."""

    def __or__(self, other: "Planned") -> "Planned":
        return Planned(code=self.code | other.code, files=self.files | other.files)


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
    shift_defaults: Settings = SHIFT_DEFAULTS_OF_FORMAT_2
    """The value of each shift's keys where they are not set."""
    planned_from: Planned = Field(Planned(), exclude=True)
    """What a worker checks before it starts. It is not stored."""
    ladders: list[Ladder] = []
    """The ladders whose rungs are among the conditions, and those that are harmless."""
    uncalibrated: list[Ladder] = Field([], exclude=True)
    """The ladders that are asked for and have no rungs yet, after any that they are made of."""
    shift_files: dict[str, str] = Field({}, exclude=True)
    """The "file.py:Class" of each shift that the scenario names."""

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
        ladders = {each.name: each for each in [*self.ladders, *later.ladders]}.values()
        current = {"", *(each.id for each in ladders)}
        both = [each for each in [*self.conditions, *later.conditions] if each.ladder in current]
        conditions = {(each.slot, each.episodes): each for each in both}
        named = dict.fromkeys(self.named_settings + later.named_settings)
        merged = {
            "conditions": list(conditions.values()),
            "ladders": list(ladders),
            "uncalibrated": [*{e.slot: e for e in self.uncalibrated + later.uncalibrated}.values()],
            "named_settings": list(named),
            "shift_defaults": self.shift_defaults | later.shift_defaults,
            "planned_from": self.planned_from | later.planned_from,
        }
        return later.model_copy(update=merged)

    @property
    def described_variant(self) -> str:
        """The `variant` column. It leaves out the number of agents, which has its own."""
        return describe({key: value for key, value in self.variant.items() if key != "n_agents"})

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
    """How many seeds trained as one vmapped program. The times are one seed's share."""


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
        """Records of 0.4 have no floor, and hold a scripted controller's return as `top`."""
        if "top_is" not in fields:
            return fields
        fields = fields | {"floor": max(fields["zero"], fields["random"])}
        if fields["top_is"] == "scripted":
            return fields | {"scripted": fields["top"], "top": None}
        return fields
