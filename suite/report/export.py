"""The formats of `shiftbench export`."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from shiftbench.suite.core.errors import InputError, unknown
from shiftbench.suite.core.settings import as_text
from shiftbench.suite.report.latex import to_latex
from shiftbench.suite.report.markdown import to_markdown
from shiftbench.suite.report.matrices import for_marl_eval
from shiftbench.suite.report.results import Results
from shiftbench.suite.report.spreadsheets import to_csv
from shiftbench.suite.store.folder import write_atomically, writing


def to_parquet(rows: pd.DataFrame) -> bytes:
    """A column has one type there, so one that mixes numbers with ranges or words becomes text."""
    mixed = [name for name, column in rows.items() if len(set(map(type, column.dropna()))) > 1]
    text = {name: rows[name].map(as_text, na_action="ignore") for name in mixed}
    table = rows.assign(**text)
    table.attrs = {}  # pandas would store them, and they name the file that the rows came from
    return table.to_parquet(index=False)


def to_marl_eval(results: Results) -> bytes:
    robust = results.robustness.sort_values("episodes").set_index("run").robustness.to_dict()
    return for_marl_eval(results.leaderboard.boards, results.of_run, robust).encode()


FORMATS: dict[str, Callable[[Results], bytes]] = {
    "csv": lambda results: to_csv(results.rows),
    "parquet": lambda results: to_parquet(results.rows),
    "marl-eval": to_marl_eval,
    "latex": lambda results: to_latex(results.leaderboard).encode(),
    "markdown": lambda results: to_markdown(results.leaderboard).encode(),
}


def exporter(name: str, to_file: bool) -> Callable[[Results], bytes]:
    if name.lower() not in FORMATS:
        raise unknown("format", name, FORMATS)
    if name.lower() == "parquet" and not to_file:
        raise InputError("parquet is not text; name a file with --out")
    return FORMATS[name.lower()]


def save(path: Path, content: bytes) -> None:
    """A file is replaced whole or not at all. A device or a pipe is written to."""
    if path.exists() and not path.is_file():
        with writing(path):
            path.write_bytes(content)
    else:
        write_atomically(path.resolve(), content)
