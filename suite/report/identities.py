"""Tells apart the policies and the shifts that share a name, so that they are never pooled."""

import pandas as pd

from shiftbench.suite.core.quantities import compact
from shiftbench.suite.core.settings import digest
from shiftbench.suite.store.folder import Folder
from shiftbench.suite.store.records import EXTERNAL, Entry

SETTING = ["task", "task_version", "task_source", "variant", "train_n"]
"""The columns that say what a policy was trained on."""


def config_id(folder: Folder, entry: Entry) -> str:
    """The `config` of an entry's rows.

    Calls of `evaluate` have the same configuration whatever the function. The first call at each
    seed keeps its digest, the second calls share another, and so on.
    """
    identity = entry.config.id
    for rival in folder.rivals(entry) if entry.config.agent == EXTERNAL else ():
        if rival.config.id == entry.config.id and rival.run < entry.run:
            identity = digest(identity)
    return identity


def with_calls_apart(rows: pd.DataFrame) -> pd.DataFrame:
    """Gives a `config` of its own to a call of `evaluate` that repeats one from another source."""
    keys, taken = [*SETTING, "label", "seed", "config", "run"], set()
    configs = rows.config.copy()
    calls = rows[rows.agent == EXTERNAL].groupby(keys, sort=False, dropna=False)
    for (*line, config, _), call in calls:
        while (*line, config) in taken:
            config = digest(config)
        taken.add((*line, config))
        configs[call.index] = config
    return rows.assign(config=configs)


def with_shift_sources_apart(rows: pd.DataFrame) -> pd.DataFrame:
    """Marks `variant` and `shift` where a user's shift was edited between the rows that have it."""
    task = ["task", "task_version", "task_source", "variant"]
    clean = rows.shift_source.where(rows["shift"] == "", "")
    trained = clean.groupby([rows[key] for key in [*task, "run"]]).transform("max")
    rows = rows.assign(variant=_marked(rows.variant, trained, rows[task]))
    return rows.assign(shift=_marked(rows["shift"], rows.shift_source, rows[[*task, "shift"]]))


def _marked(names: pd.Series, sources: pd.Series, keys: pd.DataFrame) -> pd.Series:
    several = sources.groupby([keys[key] for key in keys]).transform("nunique") > 1
    return names.mask(several & (names != ""), names + " (source " + sources.str[:6] + ")")


def display_names(rows: pd.DataFrame, published: frozenset[str]) -> pd.Series:
    """Each row's label, with a mark if the label stands for several configurations.

    `published` holds the configurations of the package's own table.
    """
    line, rows = [*SETTING, "split", "label"], rows.assign(budget=rows.budget.fillna(0))
    budgets = {steps: f" ({compact(steps)} steps)" if steps else "" for steps in set(rows.budget)}
    several_budgets = rows.groupby(line).budget.transform("nunique") > 1
    names = rows.label.where(~several_budgets, rows.label + rows.budget.map(budgets).astype(str))
    ambiguous = rows.assign(label=names).groupby(line).config.transform("nunique") > 1
    marks = (" #" + rows.config.astype(str).str[:6]).mask(
        rows.config.isin(published), " (published)"
    )
    return names.where(~ambiguous, names + marks)
