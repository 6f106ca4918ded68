"""Flattens records into the table that exports and reports are made from."""

from collections.abc import Iterator
from math import ceil
from statistics import fmean
from typing import Any

import pandas as pd

from shiftbench.suite.core.settings import as_text, describe
from shiftbench.suite.references import Yardsticks
from shiftbench.suite.report.commands import command
from shiftbench.suite.store.folder import Folder, read_record
from shiftbench.suite.store.records import SHIFT_DEFAULTS_OF_FORMAT_2 as UNSHIFTED
from shiftbench.suite.store.records import Condition, Deployment, Entry, Failure, Run

LEADING = """task agent label seed status train_n deploy_n obs_noise_var episodes return success
collisions train_steps train_seconds compile_seconds train_flops act_flops act_seconds""".split()  # noqa: SIM905
TRAILING = """normalised worst_tenth zero_return random_return top_return top_is variant shift
shifted split task_version budget simulator_flops deploy_seconds deploy_compile_seconds device
jaxlib config run error command""".split()  # noqa: SIM905
TEXT = """task agent label status top_is variant shift shifted split device jaxlib config run error
command""".split()  # noqa: SIM905

_WHOLE = "seed", "train_n", "deploy_n", "episodes", "task_version"
_WHOLE_OR_EMPTY = "train_steps", "budget"


def build_rows(entries: list[tuple[Folder, Entry]]) -> pd.DataFrame:
    # `train_n` and `deploy_n` stand for the option n_agents.
    settings = {key: None for _, e in entries for key in e.named_settings if key != "n_agents"}
    options = {key: None for _, entry in entries for key in entry.named_options}
    folders = dict.fromkeys(folder for folder, _ in entries)
    flattener = _Flattener(list(settings), Yardsticks(r for f in folders for r in f.references()))
    rows = [row for pair in entries for row in flattener.rows(*pair)]
    taken = {*LEADING, *TRAILING}.union(*rows)

    owners = (entry for _, entry in entries for _ in entry.conditions)
    for row, entry in zip(rows, owners, strict=True):
        for key in options.keys() & entry.config.agent_options.keys():
            row[f"agent_{key}" if key in taken else key] = _cell(entry.config.agent_options[key])

    table = arranged(pd.DataFrame(rows))
    others = table.columns[len(LEADING) : -len(TRAILING)]
    whole = [key for key in others if _is_whole([row[key] for row in rows if key in row])]
    return table.astype(dict.fromkeys(whole, "Int64"))


def arranged(table: pd.DataFrame) -> pd.DataFrame:
    """With every fixed column, in its place and of its type."""
    others = sorted(set(table.columns) - {*LEADING, *TRAILING})
    table = table.reindex(columns=[*LEADING, *others, *TRAILING])
    types = dict.fromkeys({*LEADING, *TRAILING} - {*TEXT}, "float64")
    return table.astype(
        types | dict.fromkeys(_WHOLE, "int64") | dict.fromkeys(_WHOLE_OR_EMPTY, "Int64")
    )


def machines(rows: pd.DataFrame) -> pd.Series:
    """Times compare only where these are equal."""
    device, jaxlib = (rows[key].astype("string").fillna("?") for key in ("device", "jaxlib"))
    return (device + " with jaxlib " + jaxlib).astype(object)


class _Flattener:
    def __init__(self, settings: list[str], yardsticks: Yardsticks) -> None:
        self._settings, self._yardsticks = settings, yardsticks

    def rows(self, folder: Folder, entry: Entry) -> Iterator[dict[str, Any]]:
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
            **{f"train_{key}": _cell(trained[key]) for key in self._settings if key in trained},
            **(_training(read_record(run.record, Run)) if run.record.exists() else {}),
        }
        reproduce = command(entry)
        for condition in entry.conditions:
            deployed = UNSHIFTED | condition.task_options | condition.shifts
            changes = {key: value for key, value in deployed.items() if value != trained[key]}
            row = shared | _outcome(run.outcome(condition))
            row |= {
                "deploy_n": condition.n_agents,
                "episodes": condition.episodes,
                "split": condition.split,
                "shift": describe(changes),
                "shifted": " ".join(sorted(changes)),
                "command": reproduce(condition, changes),
                "obs_noise_var": deployed["obs_noise_var"],
                **{key: _cell(deployed[key]) for key in self._settings if key in deployed},
            }
            yield row | self._references(entry, condition, row.get("return"))

    def _references(self, entry: Entry, condition: Condition, value: Any) -> dict[str, Any]:
        if not (found := self._yardsticks.find(entry.config, condition.task_options)):
            return {}
        return {
            "normalised": None if value is None else found.normalise(value),
            "zero_return": found.zero,
            "random_return": found.random,
            "top_return": found.top,
            "top_is": found.top_is,
        }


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


def _outcome(outcome: Deployment | Failure) -> dict[str, Any]:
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


def _cell(value: Any) -> Any:
    return as_text(value) if isinstance(value, list) else value


def _is_whole(values: list[Any]) -> bool:
    """Such a column must not turn into floats for having empty cells."""
    return all(type(value) is int for value in values)
