"""Flattens records into the table that exports and reports are made from."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

import pandas as pd

from shiftbench.suite.folder import Folder, read_record
from shiftbench.suite.records import Condition, Deployment, Entry, Failure, Run, as_text, describe
from shiftbench.suite.shifts import UNSHIFTED

LEADING = """task agent label seed status train_n deploy_n obs_noise_var episodes return success
collisions train_steps train_seconds compile_seconds train_flops act_flops act_seconds""".split()  # noqa: SIM905
TRAILING = """variant shift shifted split task_version budget simulator_flops deploy_seconds
deploy_compile_seconds device jaxlib config run error""".split()  # noqa: SIM905

_WHOLE = "train_steps", "budget"
_REAL = "return", "success", "collisions"


def build_rows(entries: list[tuple[Folder, Entry]]) -> pd.DataFrame:
    # `train_n` and `deploy_n` stand for the option n_agents.
    settings = {key: None for _, e in entries for key in e.named_settings if key != "n_agents"}
    options = {key: None for _, entry in entries for key in entry.named_options}
    rows = [row for pair in entries for row in _rows(*pair, list(settings))]
    taken = {*LEADING, *TRAILING, *(key for row in rows for key in row)}

    owners = (entry for _, entry in entries for _ in entry.conditions)
    for row, entry in zip(rows, owners, strict=True):
        for key in options.keys() & entry.config.agent_options.keys():
            row[f"agent_{key}" if key in taken else key] = _cell(entry.config.agent_options[key])

    table = pd.DataFrame(rows)
    others = sorted(set(table.columns) - {*LEADING, *TRAILING})
    table = table.reindex(columns=[*LEADING, *others, *TRAILING])
    whole = [key for key in others if _is_whole([row[key] for row in rows if key in row])]
    return table.astype(dict.fromkeys([*_WHOLE, *whole], "Int64") | dict.fromkeys(_REAL, float))


def _rows(folder: Folder, entry: Entry, settings: list[str]) -> Iterator[dict[str, Any]]:
    run, config = folder.run(entry), entry.config
    trained = UNSHIFTED | config.task_options | config.shifts
    shared = {
        "task": config.task,
        "agent": config.agent,
        "label": entry.label,
        "seed": entry.seed,
        "train_n": entry.train_n,
        "variant": describe({k: v for k, v in entry.variant.items() if k != "n_agents"}),
        "task_version": config.task_version,
        "budget": config.steps,
        "config": config.id,
        "run": entry.run,
        **({"preset": entry.preset} if entry.preset else {}),
        **{f"train_{key}": _cell(trained[key]) for key in settings if key in trained},
        **(_training(read_record(run.record, Run)) if run.record.exists() else {}),
    }
    for condition in entry.conditions:
        yield shared | _condition(condition, trained, settings) | _outcome(run.outcome(condition))


def _training(run: Run) -> dict[str, Any]:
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


def _condition(condition: Condition, trained: dict[str, Any], named: list[str]) -> dict[str, Any]:
    deployed = UNSHIFTED | condition.task_options | condition.shifts
    changes = {key: value for key, value in deployed.items() if value != trained[key]}
    return {
        "deploy_n": condition.n_agents,
        "episodes": condition.episodes,
        "split": condition.split,
        "shift": describe(changes),
        "shifted": " ".join(sorted(changes)),
        **{key: _cell(deployed[key]) for key in ["obs_noise_var", *named] if key in deployed},
    }


def _outcome(outcome: Deployment | Failure) -> dict[str, Any]:
    if isinstance(outcome, Failure):
        return {"status": "failed", "error": outcome.cause}
    return {
        **{metric: fmean(values) for metric, values in outcome.episodes.items()},
        "status": "ok",
        "act_flops": outcome.act_flops,
        "act_seconds": outcome.act_seconds,
        "deploy_seconds": outcome.seconds,
        "deploy_compile_seconds": outcome.compile_seconds,
    }


def _cell(value: Any) -> Any:
    return as_text(value) if isinstance(value, list) else value


def _is_whole(values: list[Any]) -> bool:
    """Such a column must not turn into floats for having empty cells."""
    return all(type(value) is int for value in values)
