"""The leaderboard in brief, which the terminal, Markdown and LaTeX all show."""

from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from shiftbench.suite.report.boards import Board, Standing, boards
from shiftbench.suite.report.ladder_scores import by_ladder, by_policy, ladders_in
from shiftbench.suite.report.ladder_tables import RobustnessRanking, robustness_rankings
from shiftbench.suite.report.overall import Contest, contests
from shiftbench.suite.report.rankings import answer, ranking
from shiftbench.suite.report.sizes import size_table
from shiftbench.suite.report.tables import Table
from shiftbench.suite.report.under_shift import overview
from shiftbench.suite.store.ladders import Ladder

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
        return [(each.title, self.answer(b, each)) for b in self.boards for each in b.standings]

    @cached_property
    def breaking_points(self) -> pd.DataFrame:
        return by_ladder(self.rows)

    @cached_property
    def robustness(self) -> pd.DataFrame:
        return by_policy(self.breaking_points)

    def answer(self, board: Board, standing: Standing) -> str:
        """Who leads: by robustness wherever ladders were run, and otherwise as trained."""
        rankings = self.by_robustness(board, standing)
        if not rankings:
            return answer(standing)
        fullest = max(rankings, key=lambda each: len(each.entrants))
        return fullest.answer + " Agents that met other ladders rank apart." * (len(rankings) > 1)

    def by_robustness(self, board: Board, standing: Standing) -> list[RobustnessRanking]:
        if self.breaking_points.empty:
            return []
        scores = self.robustness, self.breaking_points, self._ladders
        return robustness_rankings(board, standing, *scores)

    def rank_tables(self, board: Board, standing: Standing) -> list[Table]:
        """Robustness and breaking points if ladders were run, and scores and costs as trained."""
        clean = ranking(board, standing)
        if not (rankings := self.by_robustness(board, standing)):
            return [clean]
        header = ["Clean rank" if name == "Rank" else name for name in clean.header]
        clean = replace(clean, title=f"{clean.title}: as trained", header=header)
        return [*(table for each in rankings for table in each.tables), clean]

    @cached_property
    def _ladders(self) -> dict[str, Ladder]:
        return ladders_in(self.rows)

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
                found += *self.rank_tables(board, standing), overview(board, standing)
            found += [size_table(board, key) for key in board.scores[1:3]]
        return list(filter(None, found))
