"""Finds a ladder's rungs: the strengths at which policies keep given shares of their score."""

from collections.abc import Callable

import numpy as np

from shiftbench.suite.store.ladders import RUNGS, Ladder

MOST_KEPT, LEAST_KEPT = 0.9, 0.1
"""The shares that the first and the last rung aim at. The others lie evenly between."""
HARMLESS = 0.8
"""If more than this is kept at the cap, there is no room for rungs that tell policies apart."""
_MOST_HALVINGS = 12


def find_rungs(ladder: Ladder, kept: Callable[[float], float], refinements: int = 2) -> list[float]:
    """The strengths, or none if the cap is harmless. `kept` gives the share at a strength.

    The way from the neutral strength to the cap is halved until little is lost. The rungs are then
    read off the curve so far, measured, and read off again.
    """
    span, whole = ladder.cap - ladder.neutral, _is_whole(ladder)
    curve = {0.0: 1.0}

    def strength(distance: float) -> float:
        return float(f"{ladder.neutral + np.sign(span) * distance:.6g}")

    def measured(distance: float) -> float:
        distance = max(round(distance), 1) if whole else distance
        if distance not in curve:
            curve[distance] = kept(strength(distance))
        return curve[distance]

    if measured(abs(span)) > HARMLESS:
        return []
    for halvings in range(1, _MOST_HALVINGS):
        if measured(abs(span) / 2**halvings) > MOST_KEPT:
            break
    for _ in range(refinements):
        for distance in _read_off(curve):
            measured(distance)
    return list(map(strength, _distinct(_read_off(curve), abs(span), whole)))


def evenly_spaced(ladder: Ladder) -> list[float]:
    """Strengths that stand in for the rungs where only their cost matters."""
    return np.linspace(ladder.neutral, ladder.cap, RUNGS + 1)[1:].tolist()


def _is_whole(ladder: Ladder) -> bool:
    return [term.form for term in ladder.terms] == ["whole"]


def _read_off(curve: dict[float, float]) -> list[float]:
    """The distances at which the curve first falls to each rung's share."""
    distances = np.array(sorted(curve))
    shares = np.minimum.accumulate([curve[each] for each in distances])
    found = []
    for target in np.linspace(MOST_KEPT, max(shares[-1], LEAST_KEPT), RUNGS):
        after = int(np.argmax(shares <= target))
        around = [after, after - 1]
        found.append(float(np.interp(target, shares[around], distances[around])))
    return found


def _distinct(distances: list[float], most: float, whole: bool) -> list[float]:
    """The distances rounded to three digits or to whole numbers, and pushed apart where equal."""
    gap = 1.0 if whole else 10 ** (np.floor(np.log10(distances[0])) - 2)
    steps = np.arange(RUNGS) * gap
    rounded = np.array([max(round(d), 1) if whole else float(f"{d:.3g}") for d in distances])
    return (np.maximum.accumulate(rounded - steps).clip(None, most - steps[-1]) + steps).tolist()
