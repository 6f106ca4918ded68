"""Scores as trained, in the shapes that rliable and marl-eval take."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from shiftbench.suite.core.errors import InputError, unknown
from shiftbench.suite.report.boards import MEASURES, Board, Group

log = logging.getLogger(__name__)

CURVE_STEPS = 20

Curve = Callable[[str], dict[str, np.ndarray]]
"""A function from a run's name to its traces, which are empty if it has none."""


class Matrices(NamedTuple):
    """Scores as rliable takes them, and the titles of their columns."""

    scores: dict[str, np.ndarray]
    """For each agent, an array (runs, tasks)."""
    tasks: list[str]


def for_rliable(boards: list[Board], measure: str, tasks: Sequence[str]) -> Matrices:
    if measure not in MEASURES:
        raise unknown("measure", measure, MEASURES)
    standings = [
        each
        for board in boards
        for each in board.standings
        if each.counted_once(each.agents) and (not tasks or each.about["task"] in tasks)
    ]
    columns = defaultdict(list)
    for group in (group for each in standings for group in each.counted_once(each.agents)):
        columns[group.name].append(group.seeds[measure])
    for name, found in columns.items():
        if len(found) < len(standings) or len(set(map(len, found))) > 1:
            raise InputError(f"{name} lacks some tasks or seeds; choose tasks that all agents ran")
        if np.isnan(found).any():
            raise InputError(f"{name} has a failed seed, or a task with no {measure}")
    scores = {name: np.stack(found, 1) for name, found in columns.items()}
    return Matrices(scores, [standing.title for standing in standings])


def for_marl_eval(boards: list[Board], curve: Curve, robust: Mapping[str, float]) -> str:
    """marl-eval's JSON, where an environment has the same algorithms, runs and steps throughout.

    `robust` has the robustness of each run that met ladders.
    """
    alike: dict[Any, dict[str, list[Group]]] = defaultdict(dict)
    for board in boards:
        for standing in board.standings:
            groups = []
            for group in standing.counted_once(standing.agents or standing.references):
                if group.failed:
                    log.warning("%s has failed seeds on %s: left out.", group.name, standing.title)
                else:
                    groups.append(group)
            if groups:
                names = frozenset(group.name for group in groups)
                alike["swarm" if board.swarm else "control", names][standing.title] = groups
    tracks = _distinct([track for track, _ in alike])
    environments = (_environment(tasks, curve, robust) for tasks in alike.values())
    return json.dumps(dict(zip(tracks, environments, strict=True)), ensure_ascii=False) + "\n"


def _environment(
    tasks: dict[str, list[Group]], curve: Curve, robust: Mapping[str, float]
) -> dict[str, Any]:
    everyone = [group for groups in tasks.values() for group in groups]
    counts = [len(group.seeds["seed"]) for group in everyone]
    if (runs := min(counts)) < max(counts):
        log.warning("marl-eval needs as many seeds of every agent, so each has its first %d.", runs)
    traces = {run: curve(run) for group in everyone for run in group.seeds["run"][:runs]}
    learned = all(np.isfinite(each.get("return", [])).any() for each in traces.values())

    def run(group: Group, index: int) -> dict[str, Any]:
        final = {"return": [group.seeds["return"][index]]}
        if np.isfinite(robustness := robust.get(group.seeds["run"][index], np.nan)):
            final["robustness"] = [robustness]
        points = [(np.nan_to_num(group.about["budget"]), final["return"][0])]
        if learned:
            steps, returns = (traces[group.seeds["run"][index]][k] for k in ("steps", "return"))
            known, grid = (
                np.isfinite(returns),
                np.linspace(0, group.about["budget"], CURVE_STEPS + 1),
            )
            points = list(zip(grid, np.interp(grid, steps[known], returns[known]), strict=True))[1:]
        return {
            f"step_{number}": {"step_count": round(step), "return": [value]}
            for number, (step, value) in enumerate(points, 1)
        } | {"absolute_metrics": final}

    names = sorted({group.name for group in everyone})
    algorithm = dict(zip(names, _distinct(names), strict=True))
    return {
        task: {algorithm[g.name]: {f"run_{i + 1}": run(g, i) for i in range(runs)} for g in groups}
        for task, groups in zip(_distinct(list(tasks)), tasks.values(), strict=True)
    }


def _distinct(names: list[str]) -> list[str]:
    """The names in lower case and without commas, as marl-eval needs, and still distinct."""
    found: dict[str, None] = {}
    for name in names:
        key = plain = name.lower().replace(",", "")
        number = 1
        while key in found:
            key = f"{plain} {(number := number + 1)}"
        found[key] = None
    return list(found)
