"""The settings that a scenario trains on, and the conditions that each is deployed under."""

import logging
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from shiftbench.suite import catalogue
from shiftbench.suite.errors import InputError, unknown, within
from shiftbench.suite.interfaces import BaseTask
from shiftbench.suite.options import require_known
from shiftbench.suite.records import Condition, Settings
from shiftbench.suite.scenario import AgentTable, Budget, DeployTable, Scenario
from shiftbench.suite.shifts import TRAINING_ONLY, UNSHIFTED, Shifts, refusal
from shiftbench.suite.simulators import require_poolable
from shiftbench.suite.sources import users_fingerprint

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Training:
    """One combination of a `[[tasks]]` table."""

    name: str
    task: BaseTask
    shifts: Shifts
    steps: int
    steps_swept: bool
    named: list[str]
    conditions: list[Condition]

    @cached_property
    def variant(self) -> Settings:
        return self.task.dump(exclude_defaults=True) | self.shifts.changes()

    def config(self) -> Settings:
        """Its part of a run's configuration."""
        return {
            "task": self.name,
            "task_version": self.task.version,
            "task_options": self.task.dump(),
            "shifts": self.shifts.changes(),
            "task_source": users_fingerprint(type(self.task)),
        }


def trainings(scenario: Scenario) -> list[Training]:
    names, options = {}, {}
    for place, table in scenario.tasks.items():
        with within(place):
            name = names[place] = catalogue.canonical("task", table.name)
            options[name] = _options(name, scenario.home)
    for place, deploy in scenario.deploy.items():
        with within(place):
            offered = [key for name in scope(deploy, options) for key in options[name]]
            require_known(deploy.named, [*offered, *UNSHIFTED, *DeployTable.model_fields])
    only = scenario.choice.tasks
    chosen = {at: name for at, name in names.items() if name in (only or options)}
    found = [each for at, name in chosen.items() for each in _expand(scenario, at, name, options)]
    for place, deploy in scenario.deploy.items():
        with within(place):
            reached = scope(deploy, options)
            met = [each for each in found if each.name in reached]
            # The file's other tasks may have a key that the chosen ones lack.
            required = scenario.overridden if reached - set(chosen.values()) else deploy.named
            _require_a_use(deploy, met, required)
    return found


def scope(table: AgentTable | DeployTable, tasks: Iterable[str]) -> set[str]:
    """The scenario's tasks that a table is for: those that it lists, or else all."""
    present = set(tasks)
    listed = {catalogue.canonical("task", name) for name in table.tasks or present}
    for name in sorted(listed - present):
        raise unknown("task of this scenario", name, present)
    return listed


def build(name: str, settings: Settings, home: Path | None) -> tuple[BaseTask, Shifts]:
    """A task and its shifts, from one table of both."""
    own = _options(name, home)
    require_known(settings, [*own, *UNSHIFTED])
    task = catalogue.build_task(name, {k: v for k, v in settings.items() if k in own}, home)
    shifts = Shifts.parse({key: value for key, value in settings.items() if key not in own})
    for key in shifts.changes():
        if reason := refusal(key, task):
            raise InputError(f"{key} does not apply to {name}: {reason}")
    return task, shifts


def deployed(
    name: str, trained: Settings, changes: Settings, home: Path
) -> tuple[BaseTask, Shifts]:
    """As `build`, for a policy that was trained with other settings."""
    task, shifts = build(name, trained | changes, home)
    first_task, first_shifts = build(name, trained, home) if changes else (task, shifts)
    for key, reason in TRAINING_ONLY.items():
        if getattr(shifts, key) != getattr(first_shifts, key):
            raise InputError(f"set {key} in [[tasks]], because {reason}")
    if _widths(task) != _widths(first_task):
        raise InputError(f"{changes} changes what the agents observe or do")
    return task, shifts


def _options(task: str, home: Path | None) -> list[str]:
    fields = catalogue.task_class(task, home).model_fields
    for key in fields.keys() & {*UNSHIFTED, *DeployTable.model_fields, "name", "steps"}:
        raise InputError(f"{task} has an option {key!r}, which scenarios use for something else")
    return [key for key, field in fields.items() if not field.exclude]


def _require_a_use(table: DeployTable, reached: list[Training], required: Collection[str]) -> None:
    """A key that none of the tasks has is an error if it is `required`, and is else skipped."""
    for key in table.named if reached else ():
        if not any(key in each.named for each in reached):
            reason = refusal(key, reached[0].task) if key in UNSHIFTED else "it has no such option"
            if key in required:
                raise InputError(f"{key} does not apply to {reached[0].name}: {reason}")
            log.warning("Skipped: %s does not apply to %s: %s.", key, reached[0].name, reason)


def _expand(
    scenario: Scenario, place: str, name: str, options: dict[str, list[str]]
) -> Iterator[Training]:
    table, settable = scenario.tasks[place], [*options[name], *UNSHIFTED]
    deploys = {at: each for at, each in scenario.deploy.items() if name in scope(each, options)}
    named = [key for each in (table, *deploys.values()) for key in each.named]
    for settings in table.points():
        with within(f"{place} ({name})"):
            require_known(settings, [*settable, "name", "steps", "sweep"])
            steps = Budget.take(settings) or scenario.steps
            task, shifts = build(name, settings, scenario.home)
            require_poolable(task, shifts)
        asked = (key for key in settable if key in named)
        applying = [key for key in asked if key in options[name] or not refusal(key, task)]
        yield Training(
            name=name,
            task=task,
            shifts=shifts,
            steps=steps or task.default_steps,
            steps_swept="steps" in table.sweep,
            named=applying,
            conditions=_conditions(
                scenario, name, settings, applying, deploys or {"": DeployTable()}
            ),
        )


def _conditions(
    scenario: Scenario,
    name: str,
    trained: Settings,
    applying: list[str],
    deploys: dict[str, DeployTable],
) -> list[Condition]:
    """The training condition, then the tables'. One that repeats gets the most episodes asked."""
    found: dict[str, Condition] = {}
    for place, table in deploys.items():
        for settings in chain([{}], table.points()):
            with within(place):
                changes = {key: value for key, value in settings.items() if key in applying}
                task, shifts = deployed(name, trained, changes, scenario.home)
            condition = Condition(
                task_options=task.dump(),
                shifts=shifts.changes(),
                n_agents=task.spec.n_agents,
                split=table.split,
                episodes=table.episodes or task.default_episodes,
            )
            if found.setdefault(condition.slot, condition).episodes < condition.episodes:
                found[condition.slot] = condition
    return list(found.values())


def _widths(task: BaseTask) -> object:
    """The part of a task's spec that a trained policy depends on."""
    return replace(task.spec, n_agents=0, horizon=0, test_horizon=0, scripted=None)
