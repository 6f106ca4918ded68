"""Tables of what is kept when deployment differs from training."""

import math
from collections.abc import Callable

import numpy as np

from shiftbench.suite.report.boards import Board, Group, Standing, score_title
from shiftbench.suite.report.tables import Cell, Table, estimate, listed, number
from shiftbench.suite.store.ladders import LEAST_TO_LOSE


def kept(clean: Group, shifted: Group) -> float:
    """The share of its normalised score that an agent keeps, on the same seeds and episodes.

    A seed that failed under the shift keeps nothing.
    """
    before, after = _clean_scores(clean, shifted), shifted.seeds["normalised"]
    before, after = before[np.isfinite(before)], after[np.isfinite(before)]
    if not len(before) or before.mean() < LEAST_TO_LOSE:
        return math.nan
    finished = np.isfinite(after)
    share = after[finished].mean() / before.mean() if finished.any() else 0
    return float(min(share, share * finished.mean()))


def _clean_scores(clean: Group, shifted: Group) -> np.ndarray:
    """The normalised score as trained of each seed of `shifted`, or NaN where it is unknown."""
    if shifted.episodes != clean.episodes and not shifted.is_resized:
        return shifted.seeds["clean_normalised"]
    by_seed = dict(zip(clean.seeds["seed"], clean.seeds["normalised"], strict=True))
    return np.array([by_seed.get(seed, math.nan) for seed in shifted.seeds["seed"]])


def condition_name(clean: Group, group: Group) -> str:
    """The name of a group's condition, with its episodes if they are not the clean group's."""
    name = group.shift or "as trained"
    if group.episodes == clean.episodes:
        return name
    return f"{name} ({group.episodes} episode{'s' if group.episodes > 1 else ''})"


def overview(board: Board, standing: Standing) -> Table | None:
    """Each agent's worst condition, among those that are not rungs."""
    cleans, lines = standing.everyone, []
    met = {tuple(condition_name(c, group) for group in board.shifted(c)) for c in cleans} - {()}
    if not met:
        return None
    metric = standing.about["ranked_by"]
    header = ["Agent", score_title(metric), "Worst tenth", "Conditions"]
    header += ["Worst condition", f"{score_title(metric)} there", "Kept there", "Worst tenth there"]
    for clean in cleans:
        line = [Cell(clean.name, source=clean), estimate(clean, metric), _tenth(clean)]
        if shifted := board.shifted(clean):
            worst = min(shifted, key=lambda group: (-group.failed, group.mean(metric)))
            line += [Cell(str(len(shifted)), len(shifted)) if len(met) > 1 else Cell()]
            line += [Cell(condition_name(clean, worst), source=worst)]
            line += [estimate(worst, metric), _share(kept(clean, worst), worst), _tenth(worst)]
        lines.append(line + [Cell()] * (len(header) - len(line)))
    notes = []
    if searched := [c.name for c in cleans if any(map(_searched_instead, board.shifted(c)))]:
        notes.append(f"The attack is the search for {listed(searched)}, for want of a gradient.")
    title = f"{standing.title}: under shift"
    return Table(title, header, lines, " ".join(notes)).without_empty_columns()


def _searched_instead(group: Group) -> bool:
    """Whether the search was used under a condition that did not name it."""
    asked = "attack" in group.changes or group.about.get("train_attack") == "search"
    return group.about.get("attack") == "search" and not asked


def by_condition(board: Board, standing: Standing) -> list[Table]:
    """The share kept, and then each score, for every agent under every condition."""
    cleans = [group for group in standing.everyone if board.shifted(group)]
    found = [{condition_name(c, g): g for g in [c, *board.shifted(c)]} for c in cleans]
    order = {name: group.condition_order for met in found for name, group in met.items()}
    everything = sorted(order, key=order.__getitem__)

    def table(title: str, cell: Callable[[Group, Group], Cell], conditions: list[str]) -> Table:
        names = [group.name for group in cleans]
        body = [
            [cell(clean, met[each]) if each in met else Cell() for each in conditions]
            for clean, met in zip(cleans, found, strict=True)
        ]
        if len(conditions) > len(names):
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
        table("Share of the score kept", lambda c, g: _share(kept(c, g), g), everything[1:]),
        *(table(score_title(key), score(key), everything) for key in board.scores),
    ]
    return [each for each in tables if each.lines]


def _share(value: float, source: Group) -> Cell:
    if math.isnan(value):
        return Cell()
    return Cell(f"{value:z.0%}", value, source, min(max(1 - value, 0), 1))


def _tenth(group: Group) -> Cell:
    return Cell(number(group.mean("worst_tenth")), group.mean("worst_tenth"), group)
