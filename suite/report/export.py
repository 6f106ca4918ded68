"""The formats of `shiftbench export`."""

from collections.abc import Callable
from typing import Any

from shiftbench.suite.report.results import Results


def to_csv(results: Results) -> bytes:
    rows = results.rows.copy()
    text = rows.select_dtypes(exclude=["number", "bool"]).columns
    rows[text] = rows[text].map(_inert)
    return rows.rename(columns=_inert).to_csv(index=False, lineterminator="\n").encode()


def _inert(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell


FORMATS: dict[str, Callable[[Results], bytes]] = {"csv": to_csv}
