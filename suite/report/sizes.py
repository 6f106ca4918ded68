"""Scores of swarms that were trained with N agents and deployed with M."""

from typing import NamedTuple

from shiftbench.suite.report.boards import Board, Group, score_title
from shiftbench.suite.report.tables import Cell, Table, estimate


class Transfer(NamedTuple):
    """One agent that trained at one size, and its groups at each deployed size."""

    name: str
    train_n: int
    by_size: dict[int, Group]


def transfers(board: Board) -> list[Transfer]:
    """The board's agents that met other sizes, each size on the most episodes that it had."""
    found = []
    for standing in board.standings:
        for clean in standing.counted_once(standing.everyone):
            resized = [g for g in board.shifted(clean) if g.changes.keys() == {"n_agents"}]
            if resized:
                by_size = {g.about["deploy_n"]: g for g in [clean, *reversed(resized)]}
                found.append(Transfer(clean.name, clean.train_n, by_size))
    return found


def deployed_sizes(lines: list[Transfer]) -> list[int]:
    return sorted({size for line in lines for size in line.by_size})


def size_table(board: Board, score: str) -> Table | None:
    """A table with one line for each agent and trained size, and a column for each deployed."""
    if not (lines := transfers(board)):
        return None
    sizes = deployed_sizes(lines)
    return Table(
        f"{board.title}: {score_title(score).lower()} by deployed swarm size",
        ["Agent", "Train N", *(f"M = {size}" for size in sizes)],
        [
            [Cell(line.name), Cell(str(line.train_n), line.train_n)]
            + [estimate(line.by_size.get(size), score) for size in sizes]
            for line in lines
        ],
        labels=2,
    )
