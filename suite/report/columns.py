"""Puts the columns of the table of rows in order, and gives them their types."""

import pandas as pd

from shiftbench.suite.store.column_names import LEADING, TRAILING

TEXT = """task agent label status ranked_by normalised_by top_is top_source task_options variant
shift shifted split task_source shift_source device jaxlib config run error
command""".split()  # noqa: SIM905

_WHOLE = "seed", "train_n", "deploy_n", "episodes", "task_version"
_WHOLE_OR_EMPTY = "train_steps", "budget"
_BLANK_IF_MISSING = "task_options", "task_source", "shift_source"


def arranged(table: pd.DataFrame) -> pd.DataFrame:
    """The table with every fixed column, in its place and of its type."""
    others = sorted(set(table.columns) - {*LEADING, *TRAILING})
    table = table.reindex(columns=[*LEADING, *others, *TRAILING])
    for name in _BLANK_IF_MISSING:
        table[name] = table[name].astype("string").fillna("").astype(str)
    types = dict.fromkeys({*LEADING, *TRAILING} - {*TEXT}, "float64")
    return table.astype(
        types | dict.fromkeys(_WHOLE, "int64") | dict.fromkeys(_WHOLE_OR_EMPTY, "Int64")
    )
