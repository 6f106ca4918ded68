"""Tables of what is kept when deployment differs from training."""

import math
from collections.abc import Callable

import numpy as np

from shiftbench.suite.report.boards import SCORES, Board, Group, Standing, natural
from shiftbench.suite.report.tables import Cell, Table, estimate, number

LEAST_TO_KEEP = 0.1
"""A share of a smaller normalised score would be mostly noise."""


def kept(clean: Group, shifted: Group) -> float:
    """The share of its normalised score. A seed that failed under the shift keeps nothing."""
    if not clean.mean("normalised") >= LEAST_TO_KEEP:
        return math.nan
    lost = max(shifted.failed - clean.failed, 0) / clean.summary["return"].count
    share = shifted.mean("normalised") / clean.mean("normalised") if lost < 1 else 0
    return min(share, share * (1 - lost))


def overview(board: Board, standing: Standing) -> Table | None:
    """Where agents met different conditions, a column says how many."""
    cleans, lines = [*standing.agents, *standing.references], []
    met = {tuple(group.shift for group in board.shifted(clean)) for clean in cleans} - {()}
    if not met:
        return None
    header = ["Agent", "Return", "Worst tenth", "Conditions", "Mean kept", "Worst condition"]
    header += ["Return there", "Kept there", "Worst tenth there"]
    for clean in cleans:
        line = [Cell(clean.name, source=clean), estimate(clean, "return"), _tenth(clean)]
        if shifted := board.shifted(clean):
            worst = min(shifted, key=lambda group: (-group.failed, _standard(group)))
            typical = float(np.mean([kept(clean, group) for group in shifted]))
            line += [Cell(str(len(shifted)), len(shifted)) if len(met) > 1 else Cell()]
            line += [_share(typical, clean), Cell(worst.shift, source=worst)]
            line += [estimate(worst, "return"), _share(kept(clean, worst), worst), _tenth(worst)]
        lines.append(line + [Cell()] * (len(header) - len(line)))
    note = "Mean kept compares only between agents that met the same conditions." * (len(met) > 1)
    return Table(f"{standing.title}: under shift", header, lines, note).without_empty_columns()


def by_condition(board: Board, standing: Standing) -> list[Table]:
    """The share kept, and then each score, for every agent under every condition."""
    cleans = [g for g in [*standing.agents, *standing.references] if board.shifted(g)]
    found = [{each.shift: each for each in [clean, *board.shifted(clean)]} for clean in cleans]
    shifts = sorted({shift for conditions in found for shift in conditions}, key=natural)

    def table(title: str, cell: Callable[[Group, Group], Cell], shifts: list[str]) -> Table:
        names, conditions = [g.name for g in cleans], [each or "as trained" for each in shifts]
        body = [
            [cell(clean, met[shift]) if shift in met else Cell() for shift in shifts]
            for clean, met in zip(cleans, found, strict=True)
        ]
        if len(shifts) > len(names):
            header, sides = ["Condition", *names], conditions
            body = [list(line) for line in zip(*body, strict=True)]
        else:
            header, sides = ["Agent", *conditions], names
        lines = [[Cell(s), *line] for s, line in zip(sides, body, strict=True)]
        lines = [line for line in lines if any(cell.text for cell in line[1:])]
        return Table(f"{title} by condition", header, lines).without_empty_columns()

    def score(key: str) -> Callable[[Group, Group], Cell]:
        return lambda clean, group: estimate(group, key)

    tables = [
        table("Share of the score kept", lambda c, g: _share(kept(c, g), g), shifts[1:]),
        *(table(SCORES[key], score(key), shifts) for key in board.scores),
    ]
    return [each for each in tables if each.lines]


def by_size(board: Board, score: str) -> Table | None:
    """One line for each agent and train N, and one column for each deploy M."""
    lines = [
        (clean, {g.about["deploy_n"]: g for g in [clean, *resized]})
        for standing in board.standings
        for clean in [*standing.agents, *standing.references]
        if (resized := [g for g in board.shifted(clean) if g.about["shifted"] == "n_agents"])
    ]
    if not lines:
        return None
    sizes = sorted({size for _, met in lines for size in met})
    return Table(
        f"{board.title}: {SCORES[score].lower()} by deployed swarm size",
        ["Agent", "Train N", *(f"M = {size}" for size in sizes)],
        [
            [Cell(clean.name), Cell(str(clean.train_n), clean.train_n)]
            + [estimate(met.get(size), score) for size in sizes]
            for clean, met in lines
        ],
        labels=2,
    )


def _standard(group: Group) -> float:
    """Returns at different swarm sizes compare only once they are normalised."""
    normalised = group.mean("normalised")
    return group.mean("return") if math.isnan(normalised) else normalised


def _share(value: float, source: Group) -> Cell:
    if math.isnan(value):
        return Cell()
    return Cell(f"{value:z.0%}", value, source, min(max(1 - value, 0), 1))


def _tenth(group: Group) -> Cell:
    return Cell(number(group.mean("worst_tenth")), group.mean("worst_tenth"), group)
