"""Gathers results from folders, exported tables and the table that ships with the package."""

import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

from shiftbench.suite.core.errors import InputError
from shiftbench.suite.report.results import Results
from shiftbench.suite.report.settings import from_cell, settings_order, to_cell
from shiftbench.suite.report.spreadsheets import read_csv
from shiftbench.suite.store.folder import Folder
from shiftbench.suite.store.records import Condition, Entry

log = logging.getLogger(__name__)

PUBLISHED = Path(__file__).parents[2] / "reports" / "standard.csv"


def load(*sources: str | Path) -> Results:
    """The results in folders or exported csv tables. What several hold alike counts once.

    "standard" is the published leaderboard's table, unless a file or a folder has that name.
    """
    paths = [_located(Path(source)) for source in sources]
    tables = [read_csv(path) for path in paths if path.is_file() and path != PUBLISHED]
    published = [read_csv(path) for path in paths if path == PUBLISHED]
    found = []
    for folder in (Folder(path) for path in paths if not path.is_file()):
        folder.require_results()
        found += [(folder, entry) for entry in folder.entries()]
    if not (found or tables or published):
        raise InputError(f"there are no results yet in {', '.join(map(str, paths))}")
    return Results(sorted(_merged(found), key=lambda pair: _order(pair[1])), tables, published)


def loaded(results: Results | str | Path) -> Results:
    """The results themselves, or those in a folder or a table."""
    return results if isinstance(results, Results) else load(results)


def _located(path: Path) -> Path:
    if str(path).lower() != PUBLISHED.stem:
        return path
    if not path.exists():
        return PUBLISHED
    log.warning("Reading your own %s. The published table is %s.", path.absolute(), PUBLISHED)
    return path


def _merged(found: list[tuple[Folder, Entry]]) -> list[tuple[Folder, Entry]]:
    """The entries with each row once: from the first that has its result, or else the first."""
    chosen: dict[tuple[Any, ...], tuple[int, Condition]] = {}
    for index, (folder, entry) in enumerate(found):
        slot = entry.slot
        for condition in entry.conditions:
            row = slot, entry.run, condition.slot, condition.episodes, condition.shift_source
            holder, held = chosen.setdefault(row, (index, condition))
            failed = holder != index and found[holder][0].run(entry).missing([held])
            if failed and not folder.run(entry).missing([condition]):
                chosen[row] = index, condition
    kept = defaultdict(list)
    for index, condition in chosen.values():
        kept[index].append(condition)
    return [(found[i][0], found[i][1].model_copy(update={"conditions": kept[i]})) for i in kept]


def _order(entry: Entry) -> tuple[Any, ...]:
    return (
        entry.config.task,
        entry.train_n,
        settings_order({key: from_cell(to_cell(value)) for key, value in entry.variant.items()}),
        entry.label,
        entry.seed,
    )
