"""The leaderboard in brief, which the terminal, Markdown and LaTeX all show."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from shiftbench.suite.report import robustness
from shiftbench.suite.report.boards import Board, boards
from shiftbench.suite.report.overall import Contest, contests
from shiftbench.suite.report.rankings import answer, ranking
from shiftbench.suite.report.sizes import size_table
from shiftbench.suite.report.tables import Table

METHOD = (
    "Means over seeds, ± the half-width of a 95% interval. Return and collisions are per agent "
    "and episode. A rank with = is a tie within seed noise. Normalised, the better of zero and "
    "random is 0 and the best known policy is 1, both on the unshifted training task."
)


@dataclass(frozen=True)
class Leaderboard:
    """The headlines and tables of a set of normalised rows."""

    rows: pd.DataFrame
    published: frozenset[str] = frozenset()

    @cached_property
    def boards(self) -> list[Board]:
        return boards(self.rows, self.published)

    @cached_property
    def contests(self) -> list[Contest]:
        return contests(self.boards)

    @cached_property
    def answers(self) -> list[tuple[str, str]]:
        return [(each.title, answer(each)) for board in self.boards for each in board.standings]

    @cached_property
    def failures(self) -> list[str]:
        failed = self.rows[self.rows.status == "failed"].drop_duplicates(["run", "label", "error"])
        return [
            f"{row.label} on {row.task}, N = {row.train_n}, seed {row.seed}: {row.error}"
            for row in failed.itertuples()
        ]

    @cached_property
    def tables(self) -> list[Table]:
        found: list[Table | None] = [contest.table() for contest in self.contests]
        for board in self.boards:
            for standing in board.standings:
                found += ranking(board, standing), robustness.overview(board, standing)
            found += [size_table(board, key) for key in board.scores[1:3]]
        return list(filter(None, found))
