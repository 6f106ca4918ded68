"""Picks one run out of a folder's entries, by the columns that say which run it is."""

from collections import defaultdict
from typing import Any

from shiftbench.suite.core.errors import InputError
from shiftbench.suite.store.folder import Folder, RunFolder
from shiftbench.suite.store.records import Entry

RUN_COLUMNS = ["task", "agent", "label", "seed", "train_n", "variant", "run"]
"""The columns that are read from an entry alone, without opening any result."""

Entries = list[tuple[Folder, Entry]]


def run_columns(entry: Entry) -> dict[str, Any]:
    config = entry.config
    named = config.task, config.agent, entry.label, entry.seed, entry.train_n
    return dict(zip(RUN_COLUMNS, [*named, entry.described_variant, entry.run], strict=True))


def choose_run(
    entries: Entries, columns: dict[str, Any], any_seed: bool = False
) -> tuple[RunFolder, Entry]:
    """The one run with these values of RUN_COLUMNS. Other columns only appear in the error.

    With `any_seed`, runs that differ in their seed alone give way to the lowest that has trained.
    """
    wanted = {name: value for name, value in columns.items() if name in RUN_COLUMNS}
    found = [(f.run(e), e) for f, e in entries if wanted.items() <= run_columns(e).items()]
    if any_seed:
        by_config = defaultdict(list)
        for run, entry in [pair for pair in found if pair[0].trained] or found:
            by_config[entry.config.id].append((run, entry))
        found = [min(seeds, key=lambda pair: pair[1].seed) for seeds in by_config.values()]
    if not found:
        raise InputError(f"no run has {columns}")
    if (count := len({entry.run for _, entry in found})) > 1:
        rows = [run_columns(entry) for _, entry in found]
        differ = [name for name in RUN_COLUMNS if len({row[name] for row in rows}) > 1]
        example = f"{differ[0]}={max(row[differ[0]] for row in rows)}"
        raise InputError(f"{count} runs match; choose by {', '.join(differ)}: {example}")
    return found[0]
