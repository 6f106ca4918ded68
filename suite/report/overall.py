"""Comparisons across tasks, on normalised scores (Agarwal et al., 2021)."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shiftbench.suite.core.quantities import compact
from shiftbench.suite.report.boards import Board, Group
from shiftbench.suite.report.statistics import FEWEST_SEEDS, improvement, iqm_interval
from shiftbench.suite.report.tables import Cell, Table, listed, with_margin

MOST_CONTESTS = 6
MOST_PAIRED = 10


@dataclass(frozen=True)
class Contest:
    """A set of tasks, and every agent that ran on all of them with the same budgets."""

    tasks: list[str]
    entrants: dict[str, list[Group]]
    absent: int
    """How many more agents ran on only some of them."""

    @cached_property
    def scores(self) -> dict[str, list[np.ndarray]]:
        return {name: list(map(_scores, groups)) for name, groups in self.entrants.items()}

    @cached_property
    def ranked(self) -> dict[str, tuple[float, float]]:
        """Each agent's IQM and its margin, best first, but those with a failed seed last."""
        found = {name: iqm_interval(scores) for name, scores in sorted(self.scores.items())}
        return dict(sorted(found.items(), key=lambda x: (self._failed(x[0]) > 0, -x[1][0])))

    def table(self) -> Table:
        lines = [
            [
                Cell(name),
                Cell(with_margin(iqm, margin, decimals=3), iqm),
                Cell(str(runs := sum(map(len, self.scores[name]))), runs),
                Cell(str(self._failed(name) or ""), self._failed(name)),
            ]
            for name, (iqm, margin) in self.ranked.items()
        ]
        note = f"The settings: {'; '.join(self.tasks)}."
        if self.absent:
            note += f" Left out, for lacking some of them: {self.absent} more."
        if any(math.isnan(margin) for _, margin in self.ranked.values()):
            note += f" Fewer than {FEWEST_SEEDS} seeds on a task are too few for an interval."
        header = ["Agent", "IQM of normalised scores", "Runs", "Failed"]
        names = dict.fromkeys(group.about["task"] for group in next(iter(self.entrants.values())))
        title = f"Across {len(self.tasks)} settings of {listed(list(names))}"
        return Table(title, header, lines, note).without_empty_columns()

    def pairs(self) -> Table:
        names = list(self.ranked)[:MOST_PAIRED]

        def cell(first: str, second: str) -> Cell:
            chance = improvement(self.scores[first], self.scores[second])
            return Cell() if first == second else Cell(f"{chance:.2f}", chance, None, 0.5 - chance)

        lines = [[Cell(first), *(cell(first, second) for second in names)] for first in names]
        note = "The chance that a seed of the line's agent beats one of the column's."
        return Table("Probability of improvement", ["Agent", *names], lines, note)

    def _failed(self, name: str) -> int:
        return sum(group.failed for group in self.entrants[name])


def contests(boards: list[Board]) -> list[Contest]:
    """The fullest first. Each later one is there for an agent that no earlier one has."""
    entered: dict[str, dict[str, Group]] = defaultdict(dict)
    for standing in (standing for board in boards for standing in board.standings):
        for same_budget in standing.across_tasks:
            setting = f"{standing.title}, {compact(same_budget.budget)} steps"
            for group in same_budget.groups:
                entered[group.name][setting] = group
    offered = dict.fromkeys(tuple(groups) for groups in entered.values() if len(groups) > 1)
    candidates = [_contest(tasks, entered) for tasks in offered]
    found: list[Contest] = []
    candidates.sort(key=lambda each: (-len(each.tasks) * len(each.entrants), sorted(each.tasks)))
    for contest in candidates:
        new = set(contest.entrants).difference(*(earlier.entrants for earlier in found))
        if any(len(entered[name]) == len(contest.tasks) for name in new):
            found.append(contest)
    return found[:MOST_CONTESTS]


def _contest(tasks: tuple[str, ...], entered: dict[str, dict[str, Group]]) -> Contest:
    shares = {name: len(groups.keys() & tasks) / len(tasks) for name, groups in entered.items()}
    entrants = {name: [entered[name][t] for t in tasks] for name in entered if shares[name] == 1}
    return Contest(list(tasks), entrants, sum(0 < share < 1 for share in shares.values()))


def _scores(group: Group) -> np.ndarray:
    """A failed seed counts as random play, or as its agent's worst seed if that is lower."""
    scores = group.seeds["normalised"]
    return np.nan_to_num(scores, nan=np.nanmin(np.append(scores, 0)))
