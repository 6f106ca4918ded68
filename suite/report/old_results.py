"""Completes the results of releases up to 0.4, which recorded less than today's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from shiftbench.suite.core.settings import describe
from shiftbench.suite.report.settings import from_cell
from shiftbench.suite.store import references
from shiftbench.suite.store.column_names import LEADING
from shiftbench.suite.store.records import EXTERNAL

_SETTING = ["task", "task_version", "variant", "train_n"]
_DISCRETE_TASKS = "target", "coverage", "line", "move", "jaxmarl"
_CONTINUOUS_TASKS = "pendulum", "lqr", "walker", "ant"


def attack_used(task: str, agent: str, shifts: Mapping[str, Any]) -> str | None:
    """The attack's method where only the one asked for is recorded, or None if it is uncertain.

    The search stood in for `pgd` on functions, and on policies with discrete actions and no values.
    """
    if from_cell(shifts.get("attack_eps")) in (None, 0):
        return None
    if agent == EXTERNAL or from_cell(shifts.get("attack")) == "search":
        return "search"
    if task in _CONTINUOUS_TASKS and ":" not in agent:
        return "pgd"
    if agent in references.AGENTS:
        return "search" if task.partition(":")[0] in _DISCRETE_TASKS else None
    return None if ":" in agent else "pgd"


def upgraded(rows: pd.DataFrame) -> pd.DataFrame:
    """The table with its old rows completed. They are those that have no `ranked_by`."""
    old = rows[rows.ranked_by.isna()]
    if old.empty:
        return rows
    rows = _with_attacks(_with_references(rows, old), old)
    return rows.assign(ranked_by=rows.ranked_by.astype(object).fillna("return"))


def _with_references(rows: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    """Old references were measured under each row's deployed options, so only clean rows count."""
    rows = rows.astype({"normalised_by": object})
    for _, own in old.groupby(_SETTING, sort=False):
        rows.loc[own.index, "task_options"] = _task_options(own.iloc[0])
        clean = own[(own["shift"] == "") & own.random_return.notna()]
        rows.loc[clean.index, "normalised_by"] = "ratio" if _is_ratio(clean) else "range"
    rows.loc[old.index, "floor_score"] = np.fmax(old.zero_return, old.random_return)
    rows.loc[old.index, "scripted_score"] = old.top_return.where(old.top_is == "scripted")
    rows.loc[old.index, "top_score"] = old.top_return
    return rows.assign(top_is=rows.top_is.where(rows.top_score.notna()))


def _with_attacks(rows: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    for prefix in "", "train_":
        if f"{prefix}attack_eps" in old:
            names = ["task", "agent", f"{prefix}attack_eps", f"{prefix}attack"]
            used = [
                attack_used(task, agent, {"attack_eps": radius, "attack": asked})
                for task, agent, radius, asked in old.reindex(columns=names).to_numpy()
            ]
            column = rows.reindex(columns=names[-1:])[names[-1]].astype(object)
            column[old.index] = used
            rows = rows.assign(**{names[-1]: column})
    return rows


def _task_options(row: pd.Series) -> str:
    """The options in a row's `variant`, which only on a built-in task can be told from shifts."""
    records = references.shipped(row.task, row.task_version)
    trained = row.drop(LEADING).filter(regex="^train_").dropna()
    if not records or trained.empty:
        return row.variant
    defaults = {key: from_cell(value) for key, value in records[0].task_options.items()}
    values = {key: from_cell(trained.get(f"train_{key}")) for key in defaults}
    return describe({k: value for k, value in values.items() if value not in (None, defaults[k])})


def _is_ratio(clean: pd.DataFrame) -> bool:
    """Whether old normalised scores are nearer to a ratio of costs than to a share of a range."""
    ratio = clean.top_return / clean["return"]
    share = (clean["return"] - clean.random_return) / (clean.top_return - clean.random_return)
    return (clean.normalised - ratio).abs().sum() < (clean.normalised - share).abs().sum()
