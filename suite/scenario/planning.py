"""Turns a scenario into entries: one for each task setting, agent configuration and seed."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from shiftbench.suite.core.agent import Agent, Learner
from shiftbench.suite.core.errors import InputError, unknown, within
from shiftbench.suite.core.options import require_known
from shiftbench.suite.core.settings import Settings, describe
from shiftbench.suite.plugins import catalogue
from shiftbench.suite.plugins.fingerprints import DEPLOYMENT, TRAINING, fingerprint
from shiftbench.suite.plugins.user_files import file_name
from shiftbench.suite.scenario.conditions import TrainingSetting, scope, training_settings
from shiftbench.suite.scenario.ladders import StoredLadders
from shiftbench.suite.scenario.reading import locate, read
from shiftbench.suite.scenario.schema import AgentTable, Budget, Scenario
from shiftbench.suite.store.records import EXTERNAL, Entry, Planned, RunConfig

log = logging.getLogger(__name__)

Misfits = dict[tuple[str, str], str]
"""Why an agent cannot run on a task, under the names of both."""


def plan(
    scenario: str | Path,
    overrides: Mapping[str, Any] | None = None,
    tasks: Iterable[str] = (),
    agents: Iterable[str] = (),
    stored: StoredLadders = lambda source: [],
) -> list[Entry]:
    """Validates a scenario in full. Nothing is compiled and nothing is written."""
    path, entries, misfits = locate(scenario), list[Entry](), Misfits()
    with within(str(scenario)):
        parts = read(path, overrides or {}, tasks, agents)
        for place, part in parts.items():
            with within(place):
                own = _entries(part, misfits, stored)
                entries = _joined(entries, own) if entries else own
        _require_all_chosen(list(parts.values()), entries, misfits)
    for reason in misfits.values():
        log.info("Skipped: %s.", reason)
    return entries


def _joined(earlier: list[Entry], later: list[Entry]) -> list[Entry]:
    """A run that two parts of a set share meets the conditions of both."""
    lines = {entry.slot: entry for entry in earlier}
    for entry in later:
        if (first := lines.setdefault(entry.slot, entry)).run != entry.run:
            raise InputError(f"another part gives the label {entry.label!r} to other settings")
        if first is not entry:
            lines[entry.slot] = entry.including(first)
    return list(lines.values())


def _require_all_chosen(parts: list[Scenario], entries: list[Entry], misfits: Misfits) -> None:
    choice = parts[0].choice
    present = {catalogue.canonical("task", t.name) for part in parts for t in part.tasks.values()}
    for name in sorted(choice.tasks - present):
        raise unknown("task of this scenario", name, present)
    if misfits and not entries:
        raise InputError(next(iter(misfits.values())))
    _require_agents(choice.tasks, entries)


def _require_agents(tasks: Iterable[str], entries: Iterable[Entry]) -> None:
    for name in sorted(set(tasks) - {entry.config.task for entry in entries}):
        raise InputError(f"none of the agents can run on the task {name!r}")


def _entries(scenario: Scenario, misfits: Misfits, stored: StoredLadders) -> list[Entry]:
    settings = training_settings(scenario, stored)
    lines: dict[str, Entry] = {}
    for place, table in scenario.agents.items():
        with within(f"{place} ({table.name})"):
            for line in _lines(scenario, table, settings, misfits):
                if lines.setdefault(line.slot, line) is not line:
                    raise InputError(
                        f"the label {line.label!r} is repeated on {line.config.task}; "
                        "give each table its own label, and each sweep distinct values"
                    )
    if not scenario.choice:
        _require_agents((training.name for training in settings), lines.values())
    return [_at_seed(line, seed) for seed in scenario.seeds for line in lines.values()]


def _lines(
    scenario: Scenario, table: AgentTable, settings: list[TrainingSetting], misfits: Misfits
) -> Iterator[Entry]:
    """A table's entries at seed 0. It must fit the tasks that it lists, or else any one."""
    name = catalogue.canonical("agent", table.name)
    kind = catalogue.agent_class(name, scenario.home)
    for key in kind.model_fields.keys() & {*AgentTable.model_fields, "steps", "preset"}:
        raise InputError(f"it has an option {key!r}, which scenarios use for something else")
    require_known(table.named, [*kind.model_fields, *AgentTable.model_fields, "steps", "preset"])
    wanted = scope(table, (catalogue.canonical("task", t.name) for t in scenario.tasks.values()))
    default_label = file.attribute if (file := file_name(name)) else name
    skipped, fitted = Misfits(), False
    for training in (each for each in settings if each.name in wanted):
        for point in table.points():
            options = dict(point)
            steps, preset = Budget.take(options), options.pop("preset", None)
            agent = configure(kind, training.name, preset, options)
            if reason := agent.misfit(training.shifts.change_spec(training.task.spec)):
                skipped[name, training.name] = f"{name} cannot run on {training.name}: {reason}"
                continue
            fitted = True
            _require_countable(agent, training)
            config = _config(name, agent, training, steps)
            shown = {key: point[key] for key in (table.sweep if table.label else point)}
            if training.steps_swept:
                shown["steps"] = config.steps or training.steps
            label = f"{table.label or default_label} {describe(shown)}".strip()
            yield first_entry(scenario, training, config, label, preset, list(options))
    if skipped and (table.tasks or not (fitted or scenario.choice)):
        raise InputError(next(iter(skipped.values())))
    misfits |= skipped


def _require_countable(agent: Agent, training: TrainingSetting) -> None:
    """JAX counts in 32 bits."""
    if isinstance(agent, Learner):
        spec = training.shifts.change_spec(training.task.spec)
        length, batch = agent.rollout_shape(spec)
        if length * batch * spec.n_agents >= 2**31:
            raise InputError(
                f"an iteration of {length:,} steps in {batch:,} environments is too large; "
                "it must have fewer than 2^31 agent-steps"
            )


def first_entry(
    scenario: Scenario,
    training: TrainingSetting,
    config: RunConfig,
    label: str,
    preset: str | None = None,
    named_options: Iterable[str] = (),
) -> Entry:
    """A configuration's entry at seed 0, with a run's name that still lacks the seed."""
    used = [("module", TRAINING), ("module", DEPLOYMENT), ("task", config.task)]
    used += [("agent", config.agent)] * (config.agent != EXTERNAL)
    used += [("shift", name) for name in training.shifts_used]
    code = {each: fingerprint(catalogue.code_of(*each, scenario.home)) for each in used}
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
        shift_defaults=training.shift_defaults,
        planned_from=Planned(code=code),
        ladders=training.ladders,
        uncalibrated=training.uncalibrated,
        shift_files=scenario.shifts,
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


def _config(name: str, agent: Agent, training: TrainingSetting, steps: int | None) -> RunConfig:
    return RunConfig(
        **training.config(),
        agent=name,
        agent_options=agent.dump(),
        steps=(steps or training.steps) if isinstance(agent, Learner) else None,
        source=fingerprint(TRAINING, type(agent), type(training.task), *training.shifts.kinds),
    )


def _at_seed(line: Entry, seed: int) -> Entry:
    return line.model_copy(update={"seed": seed, "run": f"{line.run}-seed{seed}"})
