"""The settings that a scenario trains on, and the conditions that each is deployed under."""

import logging
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from shiftbench.suite.core.errors import InputError, unknown, within
from shiftbench.suite.core.options import require_known
from shiftbench.suite.core.settings import Settings
from shiftbench.suite.core.task import BaseTask
from shiftbench.suite.engine.applicability import refusal, taken_metrics
from shiftbench.suite.plugins import catalogue
from shiftbench.suite.plugins.fingerprints import DEPLOYMENT, fingerprint, users_fingerprint
from shiftbench.suite.scenario.building import ShiftedTask, TaskBuilder
from shiftbench.suite.scenario.ladders import StoredLadders, asked_ladders
from shiftbench.suite.scenario.schema import AgentTable, Budget, DeployTable, Scenario
from shiftbench.suite.shifts.selection import ShiftKeys, Shifts
from shiftbench.suite.store.ladders import Ladder
from shiftbench.suite.store.records import Condition

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingSetting:
    """One combination of a `[[tasks]]` table, with the conditions to deploy its policies under."""

    name: str
    task: BaseTask
    shifts: Shifts
    steps: int
    steps_swept: bool
    named: list[str]
    """The task options and shifts that the scenario sets, and that apply to this task."""
    conditions: list[Condition]
    shift_defaults: Settings
    shifts_used: set[str]
    """The installed name or the "file.py:Class" of each shift that the scenario sets."""
    ladders: list[Ladder]
    uncalibrated: list[Ladder]

    @cached_property
    def variant(self) -> Settings:
        return self.task.dump(exclude_defaults=True) | self.shifts.changes()

    def config(self) -> Settings:
        """The fields of a run's configuration that the setting decides."""
        return {
            "task": self.name,
            "task_version": self.task.version,
            "task_options": self.task.dump(),
            "shifts": self.shifts.changes(),
            "shift_files": self.shifts.files,
            "task_source": users_fingerprint(type(self.task)),
        }


def training_settings(scenario: Scenario, stored: StoredLadders) -> list[TrainingSetting]:
    """Validates the task and deploy tables, and expands those of the chosen tasks."""
    with within("[shifts]"):
        keys = ShiftKeys.of(scenario.shifts, scenario.home)
    names, builders = {}, {}
    for place, table in scenario.tasks.items():
        with within(place):
            name = names[place] = catalogue.canonical("task", table.name)
            builders[name] = TaskBuilder(name, keys, scenario.home)
    for place, deploy in scenario.deploy.items():
        with within(place):
            offered = [key for name in scope(deploy, builders) for key in builders[name].keys]
            require_known(deploy.named, [*offered, *DeployTable.model_fields])
    only = scenario.choice.tasks
    chosen = {at: name for at, name in names.items() if name in (only or builders)}
    found = [
        each
        for at, name in chosen.items()
        for each in _expand(scenario, at, name, builders, stored)
    ]
    for place, deploy in scenario.deploy.items():
        with within(place):
            reached = scope(deploy, builders)
            met = [each for each in found if each.name in reached]
            # The file's other tasks may have a key that the chosen ones lack.
            required = scenario.overridden if reached - set(chosen.values()) else deploy.named
            _require_a_use(deploy, met, required, keys)
    return found


def scope(table: AgentTable | DeployTable, tasks: Iterable[str]) -> set[str]:
    """The scenario's tasks that a table is for: those that it lists, or else all."""
    present = set(tasks)
    listed = {catalogue.canonical("task", name) for name in table.tasks or present}
    for name in sorted(listed - present):
        raise unknown("task of this scenario", name, present)
    return listed


def _refusal(key: str, task: BaseTask, keys: ShiftKeys) -> str | None:
    """Why the shift that has this key cannot act on the task, whatever its options."""
    if key not in keys.owners:
        return "it has no such option"
    return refusal(keys.kinds[keys.owners[key]](), task)


def _require_a_use(
    table: DeployTable, reached: list[TrainingSetting], required: Collection[str], keys: ShiftKeys
) -> None:
    """A key that none of the tasks has is an error if it is `required`, and is else skipped."""
    for key in table.named if reached else ():
        if not any(key in each.named for each in reached):
            reason = _refusal(key, reached[0].task, keys)
            if key in required:
                raise InputError(f"{key} does not apply to {reached[0].name}: {reason}")
            log.warning("Skipped: %s does not apply to %s: %s.", key, reached[0].name, reason)


def _expand(
    scenario: Scenario,
    place: str,
    name: str,
    builders: dict[str, TaskBuilder],
    stored: StoredLadders,
) -> Iterator[TrainingSetting]:
    table, builder = scenario.tasks[place], builders[name]
    deploys = {at: each for at, each in scenario.deploy.items() if name in scope(each, builders)}
    named = [key for each in (table, *deploys.values()) for key in each.named]
    builder.require_free_columns(named, any(each.ladders for each in deploys.values()))
    for settings in table.points():
        with within(f"{place} ({name})"):
            require_known(settings, [*builder.keys, "name", "steps", "sweep"])
            steps = Budget.take(settings) or scenario.steps
            task, shifts = trained = builder.build(settings, training=True)
            for metric in taken_metrics(task, named):
                raise InputError(f"it has a metric {metric!r}, like another column; rename it")
        applying = [
            key
            for key in builder.keys
            if key in named and (key in builder.options or not _refusal(key, task, builder.shifts))
        ]
        tables = deploys or {"": DeployTable()}
        ready, uncalibrated = dict[str, list[Ladder]](), dict[str, Ladder]()
        for at in (at for at, each in tables.items() if each.ladders):
            with within(at):
                ready[at], left = asked_ladders(builder, trained, tables[at], scenario.home, stored)
            uncalibrated |= {each.slot: each for each in left}
        ladders = {each.id: each for own in ready.values() for each in own}.values()
        if len({each.name for each in ladders}) < len(ladders):
            raise InputError(f"two [[deploy]] tables give one ladder of {name} different rungs")
        keys = [*applying, *(term.key for each in ladders for term in each.terms)]
        yield TrainingSetting(
            name=name,
            task=task,
            shifts=shifts,
            steps=steps or task.default_steps,
            steps_swept="steps" in table.sweep,
            named=applying,
            conditions=_conditions(builder, trained, applying, tables, ready),
            shift_defaults=builder.shifts.defaults,
            shifts_used={builder.shifts.origin(key) for key in keys if key not in builder.options},
            ladders=list(ladders),
            uncalibrated=list(uncalibrated.values()),
        )


def _conditions(
    builder: TaskBuilder,
    trained: ShiftedTask,
    applying: list[str],
    deploys: dict[str, DeployTable],
    ladders: dict[str, list[Ladder]],
) -> list[Condition]:
    """The training condition, then the tables'. One that repeats gets the most episodes asked."""
    found: dict[str, Condition] = {}
    for place, table in deploys.items():
        points = [
            ({key: value for key, value in settings.items() if key in applying}, "", 0)
            for settings in chain([{}], table.points())
        ]
        rungs = [
            (ladder.settings(strength, trained.task.spec.n_agents), ladder.id, rung)
            for ladder in ladders.get(place, ())
            for rung, strength in enumerate(ladder.strengths or (), 1)
        ]
        for changes, ladder_id, rung in points + rungs:
            with within(place):
                task, shifts = builder.deployed(trained, changes)
            condition = Condition(
                task_options=task.dump(),
                shifts=shifts.changes(),
                n_agents=task.spec.n_agents,
                split=table.split,
                episodes=table.episodes or task.default_episodes,
                source=fingerprint(DEPLOYMENT, *shifts.kinds),
                shift_files=shifts.files,
                shift_source=users_fingerprint(*dict.fromkeys(trained.shifts.kinds + shifts.kinds)),
                ladder=ladder_id,
                rung=rung,
            )
            if found.setdefault(condition.slot, condition).episodes < condition.episodes:
                found[condition.slot] = condition
    return list(found.values())
