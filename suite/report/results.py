"""Results as pandas tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.options import require_known
from shiftbench.suite.report.columns import arranged
from shiftbench.suite.report.identities import SETTING, with_calls_apart
from shiftbench.suite.report.ladder_scores import with_ladder_scores
from shiftbench.suite.report.leaderboard import Leaderboard
from shiftbench.suite.report.matrices import Matrices, for_rliable
from shiftbench.suite.report.normalisation import normalise
from shiftbench.suite.report.rows import build_rows
from shiftbench.suite.store.choosing import Entries, choose_run
from shiftbench.suite.store.folder import RunFolder, read_arrays, read_record
from shiftbench.suite.store.records import Deployment, Entry, Run

_RUN_KEYS = ["task", "agent", "label", "seed", "train_n", "run"]
_ROW_KEYS = [
    *SETTING,
    "label",
    "seed",
    "run",
    "shift",
    "shift_source",
    "ladder_id",
    "split",
    "episodes",
    "budget",
]


@dataclass(frozen=True)
class Results:
    """Results as tables, which are read on first use. docs/results.md defines their columns."""

    entries: Entries
    tables: list[pd.DataFrame] = field(default_factory=list)
    """Exported rows, which have no episodes, curves or policies."""
    published: list[pd.DataFrame] = field(default_factory=list)
    """The rows of the table that ships with the package."""

    @cached_property
    def rows(self) -> pd.DataFrame:
        """One row for each task, agent configuration, seed and deploy condition."""
        if self.tables or self.published:
            rows = pd.concat(self._own + self.published, ignore_index=True)
            rows = arranged(rows.drop_duplicates(rows.columns.intersection(_ROW_KEYS)))
            rows = rows.reset_index(drop=True)
        else:
            rows = build_rows(self.entries)
        return (
            arranged(with_ladder_scores(normalise(with_calls_apart(rows)))) if len(rows) else rows
        )

    @property
    def robustness(self) -> pd.DataFrame:
        """One row for each policy that met ladders: `clean`, `robustness` and each family."""
        return self.leaderboard.robustness

    @property
    def breaking_points(self) -> pd.DataFrame:
        """One row for each policy and ladder, with the `strength` that halves its clean score."""
        return self.leaderboard.breaking_points

    @cached_property
    def _own(self) -> list[pd.DataFrame]:
        return [build_rows(self.entries)] * bool(self.entries) + self.tables

    @cached_property
    def leaderboard(self) -> Leaderboard:
        return Leaderboard(self.rows, frozenset().union(*(part.config for part in self.published)))

    @cached_property
    def own_leaderboard(self) -> Leaderboard:
        """The leaderboard without the published settings that the user has not trained on."""
        if not (self.published and self._own):
            return self.leaderboard
        settings = pd.concat(arranged(part)[SETTING] for part in self._own).drop_duplicates()
        return replace(self.leaderboard, rows=self.rows.merge(settings))

    def matrices(self, measure: str = "normalised", tasks: Sequence[str] = ()) -> Matrices:
        """Scores as trained, as rliable takes them: for each agent, an array (runs, tasks)."""
        return for_rliable(self.leaderboard.boards, measure, tasks)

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
        for entry in {(e.label, e.run): e for _, e in self.entries}.values():
            arrays, config = self.of_run(entry.run), entry.config
            if scalars := {name: array for name, array in arrays.items() if array.ndim == 1}:
                keys = config.task, config.agent, entry.label, entry.seed, entry.train_n, entry.run
                parts.append(pd.DataFrame(dict(zip(_RUN_KEYS, keys, strict=True)) | scalars))
        return pd.concat(parts[1:] or parts, ignore_index=True)

    def traces(self, **columns: Any) -> dict[str, np.ndarray]:
        """All that one run recorded in training, with one curve point along the first axis."""
        return read_arrays(self.find(**columns)[0].curve)

    def of_run(self, name: str) -> dict[str, np.ndarray]:
        """The traces of a run by its name; empty if it has none."""
        run = self._runs.get(name)
        return read_arrays(run.curve) if run and run.trained else {}

    @cached_property
    def _runs(self) -> dict[str, RunFolder]:
        return {entry.run: folder.run(entry) for folder, entry in reversed(self.entries)}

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
        return choose_run(self.entries_with(columns), columns)

    def entries_with(self, columns: dict[str, Any]) -> Entries:
        """The entries of the runs that have a row with these values."""
        require_known(columns, self.rows.columns)
        rows = self.rows
        for name, value in columns.items():
            rows = rows[rows[name] == value]
        runs = set(rows.run)
        return [(folder, entry) for folder, entry in self.entries if entry.run in runs]
