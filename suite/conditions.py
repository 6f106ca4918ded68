"""The settings that a scenario trains on, and the conditions that each is deployed under."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

from shiftbench.suite import catalogue
from shiftbench.suite.errors import InputError, unknown, within
from shiftbench.suite.interfaces import BaseTask
from shiftbench.suite.options import require_known
from shiftbench.suite.records import Condition, Settings
from shiftbench.suite.scenario import AgentTable, Budget, DeployTable, Scenario
from shiftbench.suite.shifts import Shifts

MOST_CONDITIONS = 10_000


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

    @property
    def variant(self) -> Settings:
        parts = self.task, self.shifts
        return {k: v for part in parts for k, v in part.dump(exclude_defaults=True).items()}


def trainings(scenario: Scenario) -> list[Training]:
    names = {}
    for place, table in scenario.tasks.items():
        with within(place):
            names[place] = catalogue.canonical("task", table.name)
    for place, deploy in scenario.deploy.items():
        with within(place):
            offered = [key for name in scope(deploy, names.values()) for key in _settable(name)]
            require_known(deploy.named, [*offered, *DeployTable.model_fields])
    return [each for place, name in names.items() for each in _expand(scenario, place, name)]


def scope(table: AgentTable | DeployTable, tasks: Iterable[str]) -> set[str]:
    """The scenario's tasks that a table is for: those that it lists, or else all."""
    present = set(tasks)
    listed = {catalogue.canonical("task", name) for name in table.tasks or present}
    for name in sorted(listed - present):
        raise unknown("task of this scenario", name, present)
    return listed


def _settable(task: str) -> list[str]:
    fields = catalogue.task_class(task).model_fields
    return [*(key for key, field in fields.items() if not field.exclude), *Shifts.model_fields]


def _expand(scenario: Scenario, place: str, name: str) -> Iterator[Training]:
    table = scenario.tasks[place]
    present = [catalogue.canonical("task", each.name) for each in scenario.tasks.values()]
    deploys = {at: each for at, each in scenario.deploy.items() if name in scope(each, present)}
    named = [key for each in (table, *deploys.values()) for key in each.named]
    for settings in table.points():
        with within(f"{place} ({name})"):
            require_known(settings, [*_settable(name), "name", "steps", "sweep"])
            steps = Budget.take(settings) or scenario.steps
            task, shifts = _build(name, settings)
        yield Training(
            name=name,
            task=task,
            shifts=shifts,
            steps=steps or task.default_steps,
            steps_swept="steps" in table.sweep,
            named=[key for key in _settable(name) if key in named],
            conditions=_conditions(name, settings, deploys or {"": DeployTable()}),
        )


def _build(name: str, settings: Settings) -> tuple[BaseTask, Shifts]:
    shifts = {key: value for key, value in settings.items() if key in Shifts.model_fields}
    options = {key: value for key, value in settings.items() if key not in shifts}
    return catalogue.make_task(name, **options), Shifts.parse(shifts)


def _conditions(name: str, trained: Settings, deploys: dict[str, DeployTable]) -> list[Condition]:
    """The training condition, then the tables'. One that repeats gets the most episodes asked."""
    widths = _widths(_build(name, trained)[0])
    found: dict[str, Condition] = {}
    for place, table in deploys.items():
        for settings in chain([{}], table.points()):
            with within(place):
                changes = {key: value for key, value in settings.items() if key in _settable(name)}
                task, shifts = _build(name, trained | changes)
                if _widths(task) != widths:
                    raise InputError(f"{changes} changes what the agents observe or do")
                if len(found) > MOST_CONDITIONS:
                    raise InputError(f"there are more than {MOST_CONDITIONS:,} conditions")
            condition = Condition(
                task_options=task.dump(),
                shifts=shifts.dump(),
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
