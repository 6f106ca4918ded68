"""Values of shifts and task options: how a table's cells hold them, and how they are ordered."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from shiftbench.suite.core.settings import as_text

Value = float | tuple[float, float] | str | None
"""A number, a range or a word. It is None if the table does not have it."""

_RANGE = ".."


class Change(NamedTuple):
    """A shift or a task option that differs between training and deployment."""

    trained: Value
    deployed: Value


def to_cell(value: Any) -> Any:
    return as_text(value) if isinstance(value, list) else value


def from_cell(cell: Any) -> Value:
    """The value in a cell. A csv gives numbers as text in a column that also has ranges."""
    if pd.isna(cell):
        return None
    if pd.api.types.is_bool(cell) or cell in ("True", "False"):
        return str(cell).lower()
    low, is_range, high = str(cell).partition(_RANGE)
    try:
        return (float(low), float(high)) if is_range else float(low)
    except ValueError:
        return str(cell)


def shown(value: Value) -> str:
    if isinstance(value, tuple):
        return _RANGE.join(map(as_text, value))
    return "default" if value is None else as_text(value)


def changes_of(row: Mapping[str, Any]) -> dict[str, Change]:
    """How a row's deployment differs from its training. `shifted` lists the columns to read."""
    found = {}
    for key in row["shifted"].split():
        name = key if key in row else key.lower()  # the header of a csv is read in lower case
        columns = ("train_n", "deploy_n") if key == "n_agents" else (f"train_{name}", name)
        found[key] = Change(*(from_cell(row.get(column)) for column in columns))
    return found


def value_order(value: Value) -> tuple[Any, ...]:
    """A sort key: the default first, then numbers and ranges by their middle, then words."""
    if value is None:
        return (0,)
    if isinstance(value, str):
        return 2, value
    low, high = value if isinstance(value, tuple) else (value, value)
    return 1, (low + high) / 2, high


def settings_order(settings: Mapping[str, Value]) -> list[Any]:
    """A sort key under which obs_delay=8 comes before obs_delay=32."""
    return [(key, value_order(settings[key])) for key in sorted(settings)]
