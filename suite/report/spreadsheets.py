"""The table of rows as a csv, and back again from one that a spreadsheet may have saved."""

import csv
import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from shiftbench.suite.core.errors import InputError, within
from shiftbench.suite.core.text_files import read_text
from shiftbench.suite.report.columns import TEXT, arranged
from shiftbench.suite.store.column_names import LEADING, TRAILING

ORIGIN = "origin"
"""The key in `DataFrame.attrs` under which a table that was read has its Origin."""

_FORMULA = r"\s*[=+\-@']"
_DIGESTS = "config", "task_source"
_DIGEST_LENGTH = 16
_LIKE_A_NUMBER = r"\d+(e\d+)?"
_REWRITTEN = r"(?i)\d[\d.,' ]*(e[+-]?\d+)?|inf(inity)?|#num!"
_NEEDED = """task label seed status train_n episodes return variant shift split task_version
budget""".split()  # noqa: SIM905
_NEVER_EMPTY = "task", "label", "seed", "status", "train_n", "episodes", "split", "task_version"


class Origin(NamedTuple):
    """The file that a table was read from."""

    path: str
    identity: tuple[int, int]
    """Its device and inode, which are the same under any name or link."""


def to_csv(rows: pd.DataFrame) -> bytes:
    rows = rows.copy()
    text = rows.select_dtypes(exclude=["number", "bool"]).columns
    rows[text] = rows[text].map(_inert)
    for name in rows.columns.intersection(_DIGESTS):
        # A spreadsheet would round a digest that happens to look like a number.
        rows[name] = rows[name].replace(f"^({_LIKE_A_NUMBER})$", r"'\1", regex=True)
    return rows.rename(columns=_inert).to_csv(index=False, lineterminator="\n").encode()


def _inert(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell


def read_csv(path: Path) -> pd.DataFrame:
    with within(str(path)):
        table, status = _typed(_cells(read_text(path))), path.stat()
    table.attrs[ORIGIN] = Origin(str(path), (status.st_dev, status.st_ino))
    return table


def _header(lines: list[str]) -> tuple[int, str]:
    """The index and the delimiter of the first line that names the most columns of an export."""
    best, most = None, 0
    for index, line in enumerate(lines):
        for delimiter in ",;\t|":
            names = {cell.strip("\"' ") for cell in line.lower().split(delimiter)}
            if {"task", "seed"} <= names and (count := len(names.intersection(_NEEDED))) > most:
                best, most = (index, delimiter), count
        if most == len(_NEEDED):
            break
    if best is None:
        raise InputError("is not a table that `shiftbench export --format csv` wrote")
    return best


def _cells(text: str) -> pd.DataFrame:
    """The cells below the header as text, indexed by line."""
    above, delimiter = _header(text.split("\n"))
    body = io.StringIO(text.split("\n", above)[-1])
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        names = [name.strip().lower() for name in next(reader)]
        numbered = [(above + reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise InputError(f"line {above + reader.line_num}: {error}") from None
    lines = {line: cells for line, cells in numbered if any(map(str.strip, cells))}
    for name in _NEEDED:
        if names.count(name) != 1:
            raise InputError(f"must have one column {name!r}, as an export does")
    for line, cells in lines.items():
        if any(map(str.strip, cells[len(names) :])) or len(cells) <= names.index("task_version"):
            raise InputError(f"line {line} has {len(cells)} cells, and the header {len(names)}")
    if not lines:
        raise InputError("has no rows")
    padded = [(cells + [""] * len(names))[: len(names)] for cells in lines.values()]
    table = pd.DataFrame(padded, list(lines), names, dtype=object).map(str.strip)
    return table.loc[:, ~table.columns.duplicated() & (table.columns != "")]


def _typed(cells: pd.DataFrame) -> pd.DataFrame:
    for name in _NEVER_EMPTY:
        for line in cells.index[cells[name] == ""]:
            raise InputError(f"line {line} has no {name}")
    for line, status in cells.status[~cells.status.str.lower().isin(["ok", "failed"])].items():
        raise InputError(f"line {line}: status = {status!r}: must be ok or failed")
    numeric = [name for name in cells if name in (*LEADING, *TRAILING) and name not in TEXT]
    decimal, table = _decimal_mark(cells[numeric]), {}
    for name, column in cells.items():
        if name in _DIGESTS:
            table[name] = _digests(cells, name)
            continue
        numbers = _numbers(column, decimal)
        unread = column[numbers.isna() & (column != "")]
        if name in numeric and len(unread):
            raise InputError(f"line {unread.index[0]}: {name} = {unread.iloc[0]!r}: not a number")
        if name in TEXT or len(unread):
            text = column.str.replace(f"^'(?={_FORMULA})", "", regex=True).str.normalize("NFC")
            numbers = text if name in ("variant", "shift", "shifted") else text.where(text != "")
        table[name] = numbers
    return _completed(pd.DataFrame(table))


def _digests(cells: pd.DataFrame, name: str) -> pd.Series:
    """A column of digests, with those restored that a spreadsheet took for numbers."""
    column = cells[name].str.removeprefix("'")
    whole = rf"[0-9a-f]{{{_DIGEST_LENGTH}}}"
    if name == "config" and "run" in cells:
        of_run = cells.run.str.extract(rf"-({whole})-seed\d+$", expand=False)
        column = column.mask(column.str.fullmatch(_REWRITTEN) & of_run.notna(), of_run)
    # Spreadsheets keep 15 digits, so one that lost only its leading zeros is still exact.
    column = column.mask(column.str.fullmatch(r"\d{10,15}"), column.str.zfill(_DIGEST_LENGTH))
    lost = column.str.fullmatch(_REWRITTEN) & ~column.str.fullmatch(rf"{whole}|\d+")
    for line, value in column[lost].items():
        raise InputError(
            f"line {line}: {name} = {value!r}: a spreadsheet made a number of this digest; "
            "export the table again"
        )
    return column


def _decimal_mark(cells: pd.DataFrame) -> str:
    """A mark that cannot be separating thousands shows which is used."""
    values = cells.stack()
    for mark, other in (",", "."), (".", ","):
        decimals = rf"0[{mark}]\d+|[\d{other}]+[{mark}](\d\d?|\d{{4,}})|\d[{mark}]\d+[eE].+"
        if values.str.fullmatch(rf"-?({decimals})").any():
            return mark
    for line, value in cells["return"][cells["return"].str.contains(",")].items():
        raise InputError(f"line {line}: the comma in {value!r} may mark decimals or thousands")
    return "."


def _numbers(column: pd.Series, decimal: str) -> pd.Series:
    separator = "[ '\u00a0\u2019\u202f" + ("." if decimal == "," else ",") + "]"
    column = column.str.replace("\u2212", "-")
    grouped = column.str.fullmatch(rf"-?[1-9]\d{{0,2}}({separator}\d{{3}})+([{decimal}]\d*)?")
    plain = column.where(~grouped, column.str.replace(separator, "", regex=True))
    plain = plain.str.replace(decimal, ".")
    readable = pd.to_numeric(plain, errors="coerce").abs() < float("inf")
    return plain.where(readable).astype(float)


def _completed(table: pd.DataFrame) -> pd.DataFrame:
    table["status"] = table.status.str.lower()
    for line in table.index[(table.status == "ok") & table["return"].isna()]:
        raise InputError(f"line {line} has the status ok, and no return")
    spare = {"agent": table.label, "deploy_n": table.train_n, "config": "", "run": ""}
    spare["shifted"] = table["shift"].str.replace(r"=\S*", "", regex=True)
    table = table.assign(**{name: value for name, value in spare.items() if name not in table})
    try:
        return arranged(table.fillna({"run": ""})).reset_index(drop=True)
    except (TypeError, ValueError):
        raise InputError("has a count, such as a budget, that is not a whole number") from None
