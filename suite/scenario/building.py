"""Builds a task and its shifts: from a table of a scenario, or again from a stored record."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from shiftbench.suite.core.agent import Agent
from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.options import require_known
from shiftbench.suite.core.settings import Settings
from shiftbench.suite.core.spaces import Spec
from shiftbench.suite.core.task import BaseTask
from shiftbench.suite.engine.applicability import refusal
from shiftbench.suite.engine.backends import backend_for
from shiftbench.suite.plugins import catalogue
from shiftbench.suite.scenario.schema import DeployTable
from shiftbench.suite.shifts.readings import count_readings
from shiftbench.suite.shifts.selection import ShiftKeys, Shifts
from shiftbench.suite.store.column_names import OF_LADDERS, RESERVED
from shiftbench.suite.store.records import Condition, RunConfig

_TABLE_KEYS = {*DeployTable.model_fields, "name", "steps", "shifts"}


class ShiftedTask(NamedTuple):
    task: BaseTask
    shifts: Shifts

    @property
    def spec(self) -> Spec:
        """The spec that agents are given."""
        return self.shifts.change_spec(self.task.spec)


class TaskBuilder:
    """Validates tables that hold one task's options and the keys of shifts side by side."""

    def __init__(self, name: str, shifts: ShiftKeys, home: Path | None) -> None:
        self.name, self.shifts, self._home = name, shifts, home
        fields = catalogue.task_class(name, home).model_fields
        for key in sorted(shifts.owners.keys() & {*_TABLE_KEYS, *RESERVED, *OF_LADDERS}):
            raise InputError(f"a shift has a key {key!r}, which shiftbench uses for something else")
        for key in sorted(fields.keys() & {*shifts.owners, *_TABLE_KEYS}):
            raise InputError(
                f"{name} has an option {key!r}, which scenarios use for something else"
            )
        self.options = [key for key, field in fields.items() if not field.exclude]
        self.keys = [*self.options, *shifts.owners]

    def require_free_columns(self, keys: Iterable[str], ladders: bool) -> None:
        """Each option that a scenario sets gets a column, which must not replace one of ours."""
        for key in sorted({*RESERVED, *OF_LADDERS * ladders}.intersection(keys, self.options)):
            raise InputError(f"{self.name} has an option {key!r}, like a column; rename it")

    def build(self, settings: Settings, training: bool = False) -> ShiftedTask:
        """Refuses a shift that could not act on the task in deployment, or else in `training`."""
        require_known(settings, self.keys)
        options = {key: value for key, value in settings.items() if key in self.options}
        task = catalogue.build_task(self.name, options, self._home)
        shifts = self.shifts.parse({k: v for k, v in settings.items() if k not in options})
        horizon = task.spec.horizon if training else task.spec.test_horizon
        for each in shifts:
            if reason := refusal(each.high, task):
                raise InputError(f"{each.name} does not apply to {self.name}: {reason}")
            if each.start >= horizon:
                raise InputError(
                    f"{each.name}_start = {each.start}: the shift would never begin, as "
                    f"{'training ' * training}episodes of {self.name} have {horizon} steps"
                )
            if each.spreads and len(each.spreads) != (count := count_readings(task)):
                raise InputError(
                    f"{each.name}_spreads has {len(each.spreads)} numbers, and an agent on "
                    f"{self.name} has {count} real-valued readings"
                )
        if training and (method := shifts.attack_options().get("attack")) in ("learned", "worst"):
            raise InputError(f"attack = {method!r} needs a trained policy; set it in [deploy]")
        backend_for(task).require_support(shifts, training)
        return ShiftedTask(task, shifts)

    def deployed(self, trained: ShiftedTask, changes: Settings) -> ShiftedTask:
        """The training setting with changes, which must be ones that its policy can meet."""
        named = (self.shifts.kinds[key] for key in changes if key in self.shifts.kinds)
        defaults = {key: value for kind in named for key, value in kind.in_deployment}
        found = self.build(trained.task.dump() | defaults | trained.shifts.changes() | changes)
        for each in set(trained.shifts) ^ set(found.shifts):
            if each.kind.acts_on == "reward":
                reason = "a deployed policy sees no rewards"
                raise InputError(f"set {each.name} in [[tasks]], because {reason}")
        if _widths(found.task.spec) != _widths(trained.task.spec):
            raise InputError(f"{changes} changes what the agents observe or do")
        if _widths(found.spec) != _widths(trained.spec):
            changed = set(trained.shifts.changing_spec) ^ set(found.shifts.changing_spec)
            spec = found.task.spec
            name = min(
                s.name for s in changed if _widths(s.high.change_spec(spec)) != _widths(spec)
            )
            reason = "it changes the width of the observation"
            raise InputError(f"set {name} in [[tasks]], because {reason}")
        return found


def rebuild_task(name: str, record: RunConfig | Condition, home: Path | None) -> ShiftedTask:
    """The task and shifts of a record. Without `home`, only installed names are accepted."""
    task = catalogue.build_task(name, record.task_options, home)
    return ShiftedTask(task, Shifts.parse(record.shifts, record.shift_files, home))


def rebuild(config: RunConfig, home: Path | None) -> tuple[BaseTask, Shifts, Agent]:
    """What a run was trained with."""
    agent = catalogue.agent_class(config.agent, home).parse(config.agent_options)
    return *rebuild_task(config.task, config, home), agent


def _widths(spec: Spec) -> Spec:
    """The part of a spec that a trained policy depends on."""
    return replace(
        spec, n_agents=0, horizon=0, test_horizon=0, scripted=None, lossy_broadcast=False
    )
