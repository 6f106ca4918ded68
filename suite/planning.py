"""Turns a scenario into entries: one for each task setting, agent configuration and seed."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from shiftbench.suite import catalogue
from shiftbench.suite.conditions import Training, scope, trainings
from shiftbench.suite.environment import shifted_spec
from shiftbench.suite.errors import InputError, unknown, within
from shiftbench.suite.interfaces import Agent, Learner
from shiftbench.suite.options import require_known
from shiftbench.suite.records import Entry, RunConfig, Settings, describe
from shiftbench.suite.scenario import AgentTable, Budget, Scenario, locate, read
from shiftbench.suite.sources import fingerprint
from shiftbench.suite.user_files import file_name

log = logging.getLogger(__name__)


def plan(
    scenario: str | Path,
    overrides: Mapping[str, Any] | None = None,
    tasks: Iterable[str] = (),
    agents: Iterable[str] = (),
) -> list[Entry]:
    """Validates a scenario in full. Nothing is compiled and nothing is written."""
    path = locate(scenario)
    lines: dict[str, Entry] = {}
    with within(str(scenario)):
        parts = read(path, overrides or {}, tasks, agents)
        if "" in parts:
            return _entries(parts[""])
        for name, part in parts.items():
            with within(name):
                for entry in _entries(part):
                    lines[entry.slot] = _joined(lines.get(entry.slot, entry), entry)
        _require_all_chosen(list(parts.values()), list(lines.values()))
    return list(lines.values())


def _joined(first: Entry, second: Entry) -> Entry:
    """A run that two parts of a set share meets the conditions of both."""
    if first is second:
        return first
    if first.run != second.run:
        raise InputError(f"another part gives the label {first.label!r} to other settings")
    return second.including(first)


def _require_all_chosen(parts: list[Scenario], entries: list[Entry]) -> None:
    present = {catalogue.canonical("task", t.name) for part in parts for t in part.tasks.values()}
    for name in sorted(parts[0].only - present):
        raise unknown("task of this set", name, present)
    chosen = parts[0].agents.values() if parts[0].lenient else ()
    everywhere = (table for table in chosen if all(table in p.agents.values() for p in parts))
    for name in {catalogue.canonical("agent", table.name) for table in everywhere}:
        if not any(entry.config.agent == name for entry in entries):
            raise InputError(f"{name} cannot run on any of the tasks chosen")


def _entries(scenario: Scenario) -> list[Entry]:
    settings = trainings(scenario)
    lines: dict[str, Entry] = {}
    for place, table in scenario.agents.items():
        with within(f"{place} ({table.name})"):
            for line in _lines(scenario, table, settings):
                if lines.setdefault(line.slot, line) is not line:
                    raise InputError(
                        f"the label {line.label!r} is repeated on {line.config.task}; "
                        "give each table its own label, and each sweep distinct values"
                    )
    used = {line.config.task for line in lines.values()}
    for training in settings:
        if training.name not in used and not scenario.lenient:
            raise InputError(f"none of the agents can run on the task {training.name!r}")
    return [_at_seed(line, seed) for seed in scenario.seeds for line in lines.values()]


def _lines(scenario: Scenario, table: AgentTable, settings: list[Training]) -> Iterator[Entry]:
    """A table's entries at seed 0. It skips the tasks that it does not fit, but must fit one."""
    name = catalogue.canonical("agent", table.name)
    kind = catalogue.agent_class(name, scenario.home)
    for key in kind.model_fields.keys() & {*AgentTable.model_fields, "steps", "preset"}:
        raise InputError(f"it has an option {key!r}, which scenarios use for something else")
    require_known(table.named, [*kind.model_fields, *AgentTable.model_fields, "steps", "preset"])
    wanted = scope(table, (catalogue.canonical("task", t.name) for t in scenario.tasks.values()))
    default_label = file.attribute if (file := file_name(name)) else name
    misfits, fitted = {}, False
    for training in (each for each in settings if each.name in wanted):
        for point in table.points():
            options = dict(point)
            steps, preset = Budget.take(options), options.pop("preset", None)
            agent = configure(kind, training.name, preset, options)
            if reason := agent.misfit(shifted_spec(training.task, training.shifts)):
                misfits[training.name] = f"{name} cannot run on {training.name}: {reason}"
                continue
            fitted = True
            config = _config(name, agent, training, steps)
            shown = {key: point[key] for key in (table.sweep if table.label else point)}
            if training.steps_swept:
                shown["steps"] = config.steps or training.steps
            label = f"{table.label or default_label} {describe(shown)}".strip()
            yield first_entry(scenario, training, config, label, preset, list(options))
    for reason in misfits.values() if not scenario.lenient else ():
        if table.tasks or not (fitted or scenario.only):
            raise InputError(reason)
        log.info("Skipped: %s.", reason)


def first_entry(
    scenario: Scenario,
    training: Training,
    config: RunConfig,
    label: str,
    preset: str | None = None,
    named_options: Iterable[str] = (),
) -> Entry:
    """At seed 0, which the name of its run leaves out."""
    return Entry(
        scenario=scenario.name,
        label=label,
        variant=training.variant,
        seed=0,
        config=config,
        run=run_name(config, config.id),
        train_n=training.task.spec.n_agents,
        preset=preset,
        named_settings=training.named,
        named_options=list(named_options),
        conditions=training.conditions,
    )


def run_name(config: RunConfig, identity: str) -> str:
    parts = (re.sub(r"[^\w-]+", "_", name, flags=re.ASCII) for name in (config.task, config.agent))
    return "-".join([*(part[-60:].strip("_-") or "own" for part in parts), identity])


def configure(kind: type[Agent], task: str, preset: Any, options: Settings) -> Agent:
    """The user's options, over the preset's, over those tuned for the task, over the fields'."""
    presets = kind.presets(task)
    if preset is not None and str(preset) not in presets:
        raise unknown("preset", str(preset), presets)
    return kind.parse(kind.tuned(task) | presets.get(preset, {}) | options)


def _config(name: str, agent: Agent, training: Training, steps: int | None) -> RunConfig:
    return RunConfig(
        **training.config(),
        agent=name,
        agent_options=agent.dump(),
        steps=(steps or training.steps) if isinstance(agent, Learner) else None,
        source=fingerprint(type(agent), type(training.task)),
    )


def _at_seed(line: Entry, seed: int) -> Entry:
    return line.model_copy(update={"seed": seed, "run": f"{line.run}-seed{seed}"})
