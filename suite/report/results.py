"""Result folders as pandas tables."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftbench.suite.errors import InputError
from shiftbench.suite.folder import Folder, RunFolder, read_arrays, read_record
from shiftbench.suite.options import require_known
from shiftbench.suite.records import Deployment, Entry, Run, describe
from shiftbench.suite.report.rows import build_rows

_RUN_KEYS = ["task", "agent", "label", "seed", "train_n", "run"]


@dataclass(frozen=True)
class Results:
    """Tables are read from disk on first use. docs/results.md defines their columns."""

    entries: list[tuple[Folder, Entry]]

    @cached_property
    def rows(self) -> pd.DataFrame:
        """One row for each task, agent configuration, seed and deploy condition."""
        return build_rows(self.entries)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """One row for each evaluation episode. Its `row` is the index of its line in `rows`."""
        outcomes = (
            folder.run(entry).outcome(condition)
            for folder, entry in self.entries
            for condition in entry.conditions
        )
        parts = {
            row: pd.DataFrame(outcome.episodes)
            for row, outcome in enumerate(outcomes)
            if isinstance(outcome, Deployment)
        }
        if not parts:
            return pd.DataFrame(columns=["row", "episode", "return"])
        return pd.concat(parts, names=["row", "episode"]).reset_index()

    @cached_property
    def curves(self) -> pd.DataFrame:
        """One row for each point of each learning curve."""
        parts = [pd.DataFrame(columns=[*_RUN_KEYS, "steps", "return"])]
        for folder, entry in self.entries:
            run, config = folder.run(entry), entry.config
            arrays = read_arrays(run.curve) if run.trained else {}
            if scalars := {name: array for name, array in arrays.items() if array.ndim == 1}:
                keys = config.task, config.agent, entry.label, entry.seed, entry.train_n, entry.run
                parts.append(pd.DataFrame(dict(zip(_RUN_KEYS, keys, strict=True)) | scalars))
        return pd.concat(parts[1:] or parts, ignore_index=True)

    def traces(self, **columns: Any) -> dict[str, np.ndarray]:
        """All that one run recorded in training, with one curve point along the first axis."""
        return read_arrays(self.find(**columns)[0].curve)

    def attributions(self, **columns: Any) -> pd.DataFrame:
        """One run's Shapley values: a row for each curve point, explained state and coordinate."""
        run, entry = self.find(**columns)
        traces = read_arrays(run.curve)
        if "shapley" not in traces:
            raise InputError(f"{entry.label} records no attributions")
        _, states, width = traces["shapley"].shape
        names = read_record(run.record, Run).observation_names
        levels = traces["steps"], range(states), names or [f"obs[{i}]" for i in range(width)]
        return pd.DataFrame(
            {"value": traces["explained"].ravel(), "shapley": traces["shapley"].ravel()},
            pd.MultiIndex.from_product(levels, names=["steps", "state", "coordinate"]),
        ).reset_index()

    def find(self, **columns: Any) -> tuple[RunFolder, Entry]:
        """The one run whose rows have these values."""
        require_known(columns, self.rows.columns)
        rows = self.rows
        for name, value in columns.items():
            rows = rows[rows[name] == value]
        runs = set(rows.run)
        found = {e.run: (f.run(e), e) for f, e in self.entries if e.run in runs}
        if not found:
            raise InputError(f"no run has {columns}")
        if len(found) > 1:
            differ = ", ".join(key for key in _RUN_KEYS if rows[key].nunique() > 1)
            raise InputError(f"{len(found)} runs have {columns}; choose by {differ}")
        return next(iter(found.values()))


def load(*folders: str | Path) -> Results:
    """The results in one or more folders. What several of them hold alike counts once."""
    entries = []
    seen: set[tuple[str, str, str]] = set()
    for folder in (Folder(Path(path)) for path in folders):
        if not (held := folder.entries()):
            problem = "holds no results" if folder.path.is_dir() else "is not a folder"
            raise InputError(f"{folder.path} {problem}")
        for entry in held:
            fresh = [c for c in entry.conditions if (entry.slot, entry.run, c.slot) not in seen]
            seen.update((entry.slot, entry.run, condition.slot) for condition in fresh)
            entries.append((folder, entry.model_copy(update={"conditions": fresh})))
    entries.sort(key=lambda pair: _order(pair[1]))
    return Results(entries)


def _order(entry: Entry) -> tuple[Any, ...]:
    return entry.config.task, entry.train_n, describe(entry.variant), entry.label, entry.seed
