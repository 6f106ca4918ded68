"""Flattens result folders into rows, one for each run and deploy condition."""

from collections.abc import Iterator
from math import ceil
from statistics import fmean
from typing import Any

import pandas as pd

from shiftbench.suite.core.settings import Settings, brief, describe
from shiftbench.suite.report.columns import arranged
from shiftbench.suite.report.commands import command
from shiftbench.suite.report.identities import config_id
from shiftbench.suite.report.normalisation import reference_columns
from shiftbench.suite.report.old_results import attack_used
from shiftbench.suite.report.settings import to_cell
from shiftbench.suite.store import references
from shiftbench.suite.store.column_names import LEADING, TRAILING
from shiftbench.suite.store.folder import Folder, read_record
from shiftbench.suite.store.ladders import LADDERS_JSON, Ladder
from shiftbench.suite.store.records import Condition, Deployment, Entry, Failure, References, Run

Outcomes = list[tuple[Condition, Deployment | Failure]]


def build_rows(entries: list[tuple[Folder, Entry]]) -> pd.DataFrame:
    """The rows of the entries in order, which `normalisation.normalise` then completes."""
    named = {key for _, entry in entries for key in _settings_in_use(entry)}
    settings = sorted(named - {"n_agents"})  # `train_n` and `deploy_n` stand for that option
    options = {key for _, entry in entries for key in entry.named_options}
    folders = dict.fromkeys(folder for folder, _ in entries)
    stored = [record for folder in folders for record in folder.references()]
    rows = [row for folder, entry in entries for row in _rows(folder, entry, settings, stored)]
    taken = {*LEADING, *TRAILING}.union(*rows)

    owners = (entry for _, entry in entries for _ in entry.conditions)
    for row, entry in zip(rows, owners, strict=True):
        for key in options & entry.config.agent_options.keys():
            row[f"agent_{key}" if key in taken else key] = to_cell(entry.config.agent_options[key])

    table = arranged(pd.DataFrame(rows))
    others = table.columns[len(LEADING) : -len(TRAILING)]
    whole = [key for key in others if _is_whole([row[key] for row in rows if key in row])]
    return table.astype(dict.fromkeys(whole, "Int64"))


def machines(rows: pd.DataFrame) -> pd.Series:
    """The device and jaxlib of each row. Times compare only where these are equal."""
    device, jaxlib = (rows[key].astype("string").fillna("?") for key in ("device", "jaxlib"))
    return (device + " with jaxlib " + jaxlib).astype(object)


def _in_force(entry: Entry, task_options: Settings, shifts: Settings) -> Settings:
    """All settings. A shift that is not in force has its default, if the entry stores that."""
    return entry.shift_defaults | task_options | shifts


def _changes(entry: Entry, condition: Condition) -> Settings:
    """The settings that differ from training. One that is back at an unknown default is None."""
    trained = _in_force(entry, entry.config.task_options, entry.config.shifts)
    deployed = _in_force(entry, condition.task_options, condition.shifts)
    keys = deployed | entry.config.shifts
    return {key: deployed.get(key) for key in keys if deployed.get(key) != trained.get(key)}


def _settings_in_use(entry: Entry) -> set[str]:
    changes = (_changes(entry, condition) for condition in entry.conditions)
    return {*entry.named_settings, *entry.variant}.union(*changes)


def _cells(settings: Settings) -> Settings:
    return {key: to_cell(brief(key, value)) for key, value in settings.items()}


def _rows(
    folder: Folder, entry: Entry, settings: list[str], stored: list[References]
) -> Iterator[dict[str, Any]]:
    shared, reproduce = _shared_columns(folder, entry, settings, stored), command(entry)
    outcomes = [(each, folder.run(entry).outcome(each)) for each in entry.conditions]
    clean = [pair for pair in outcomes if not _changes(entry, pair[0])]
    ladders = {each.id: each for each in entry.ladders}
    for condition, outcome in outcomes:
        deployed = _cells(_in_force(entry, condition.task_options, condition.shifts))
        changes = _changes(entry, condition)
        known = {key: value for key, value in changes.items() if value is not None}
        row = _outcome_columns(outcome) | shared
        row |= {
            "deploy_n": condition.n_agents,
            "episodes": condition.episodes,
            "split": condition.split,
            "shift": describe(dict.fromkeys(changes, "default") | known),
            "shifted": " ".join(sorted(changes)),
            "shift_source": condition.shift_source,
            "command": reproduce(condition, known),
            "obs_noise_var": deployed.get("obs_noise_var"),
            **{key: deployed[key] for key in settings if key in deployed and key != "attack"},
        }
        if condition.ladder:
            row |= _rung_columns(ladders[condition.ladder], condition.rung)
        elif ladders and not changes:
            row["ladders"] = LADDERS_JSON.dump_json(entry.ladders, exclude_defaults=True).decode()
        if isinstance(outcome, Deployment):
            if attack := outcome.attack or attack_used(row["task"], row["agent"], deployed):
                row["attack"] = attack
            if changes and condition.n_agents == entry.train_n:
                row["clean_score"] = _clean_score(clean, condition, shared["ranked_by"])
        yield row


def _rung_columns(ladder: Ladder, rung: int) -> dict[str, Any]:
    return {
        "shift": f"{ladder.name} rung {rung}",
        "family": ladder.family,
        "ladder": ladder.name,
        "rung": rung,
        "strength": (ladder.strengths or [])[rung - 1],
        "ladder_id": ladder.id,
    }


def _shared_columns(
    folder: Folder, entry: Entry, settings: list[str], stored: list[References]
) -> dict[str, Any]:
    """The columns that are the same under all of an entry's conditions."""
    config, record = entry.config, folder.run(entry).record
    trained = _cells(_in_force(entry, config.task_options, config.shifts))
    variant = {key: value for key, value in entry.variant.items() if key != "n_agents"}
    columns = {
        "task": config.task,
        "agent": config.agent,
        "label": entry.label,
        "seed": entry.seed,
        "train_n": entry.train_n,
        "task_options": describe({k: v for k, v in variant.items() if k in config.task_options}),
        "variant": entry.described_variant,
        "task_version": config.task_version,
        "task_source": config.task_source,
        "budget": config.steps,
        "config": config_id(folder, entry),
        "run": entry.run,
        "ranked_by": "return",
        **{f"train_{key}": trained[key] for key in settings if key in trained and key != "attack"},
    }
    if entry.preset:
        columns["preset"] = entry.preset
    if found := references.find(config, stored):
        columns |= reference_columns(found)
    if record.exists():
        run = read_record(record, Run)
        columns |= _training_columns(run)
        if run.cost and (attack := run.attack or attack_used(config.task, config.agent, trained)):
            columns["train_attack"] = attack
    return columns


def _clean_score(clean: Outcomes, shifted: Condition, metric: str) -> float | None:
    """The policy's score as trained, on just the episodes that a shifted condition played."""
    for condition, outcome in clean:
        covers = condition.split == shifted.split and condition.episodes >= shifted.episodes
        if covers and isinstance(outcome, Deployment) and metric in outcome.episodes:
            return fmean(outcome.episodes[metric][: shifted.episodes])
    return None


def _training_columns(run: Run) -> dict[str, Any]:
    machine = {"device": run.machine.device, "jaxlib": run.machine.versions["jaxlib"]}
    if run.cost is None:
        return machine
    return machine | {
        "train_steps": run.cost.steps,
        "train_seconds": run.cost.seconds,
        "compile_seconds": run.cost.compile_seconds,
        "train_flops": run.cost.flops,
        "simulator_flops": run.cost.simulator_flops,
    }


def _outcome_columns(outcome: Deployment | Failure) -> dict[str, Any]:
    if isinstance(outcome, Failure):
        return {"status": "failed", "error": outcome.cause}
    returns = sorted(outcome.episodes["return"])
    return {
        **{metric: fmean(values) for metric, values in outcome.episodes.items()},
        "worst_tenth": fmean(returns[: ceil(len(returns) / 10)]),
        "status": "ok",
        "act_flops": outcome.act_flops,
        "act_seconds": outcome.act_seconds,
        "deploy_seconds": outcome.seconds,
        "deploy_compile_seconds": outcome.compile_seconds,
    }


def _is_whole(values: list[Any]) -> bool:
    """Whether a column holds integers, which must not turn into floats for having empty cells."""
    return all(type(value) is int for value in values)
