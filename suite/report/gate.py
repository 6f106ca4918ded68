"""The CI gate: which results are worse than a baseline's, beyond seed noise and a tolerance."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import nctdtrinc, stdtrit

from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.quantities import compact
from shiftbench.suite.report.results import Results
from shiftbench.suite.report.rows import machines
from shiftbench.suite.report.tables import number

FALSE_ALARMS = 0.036
"""For a whole check. It is divided among all its tests (Bonferroni)."""
POWER = 0.9
RUNTIME_TOLERANCE = 0.25

# Each score's share of the false alarms, and the direction in which it is better.
_SCORES = {"return": (0.8, 1), "success": (0.08, 1), "collisions": (0.12, -1)}
_WHOLE_GROUP_SHARE = 0.2
_FLOPS = "train_flops", "act_flops"
_GROUP = ["label", "task", "task_version", "train_n", "variant", "budget", "split"]
_ROW = ["shift", "episodes"]

Seeds = dict[str, np.ndarray]
"""Columns of one row's seeds."""
Pair = tuple[Seeds, Seeds]
"""In the baseline, and now."""


class Sensitivity(NamedTuple):
    score: str
    drop: float
    """The smallest that is caught, 90% of the time."""
    deviations: float
    """The same in seed standard deviations; NaN where the noise is unknown or nil."""


@dataclass(frozen=True)
class Case:
    """One agent on one task, under all its conditions."""

    task: str
    label: str
    faults: list[str] = field(default_factory=list)
    sensitivities: list[Sensitivity] = field(default_factory=list)


@dataclass(frozen=True)
class Verdict:
    cases: list[Case]
    compared: int
    """Rows that both sides have."""
    thinner: int
    """Those of them that have fewer seeds than in the baseline."""
    tolerance: float

    @property
    def passed(self) -> bool:
        return not any(case.faults for case in self.cases)


def check(
    results: Results,
    baseline: Results,
    tolerance: float = 0.02,
    *,
    runtime: bool = False,
    partial: bool = False,
) -> Verdict:
    """Compares results with a baseline. docs/ci.md gives the tests and their error rates.

    A change within `tolerance` times the baseline's size, or times 1 if that is more, passes.
    `runtime` also gates the training time. With `partial`, baseline rows may be missing.
    """
    if not 0 <= tolerance < 1:
        raise InputError(f"tolerance = {tolerance}: must be a share from 0 to below 1")
    before, now = _grouped(baseline.rows), _grouped(results.rows)
    cases, matched = {}, {}
    for key in {**now, **({} if partial else before)}:
        case = cases[key] = Case(_task(*key[1:]), key[0])
        old, new = before.get(key, {}), now.get(key, {})
        case.faults.extend(_failures(new))
        for row in old.keys() - new.keys() if not partial else ():
            case.faults.append(f"{_condition(row)}: the baseline's row is missing")
        rows = {r: (old[r], new[r]) for r in new if r in old}
        matched[key] = {r: pair for r, pair in rows.items() if _has(pair, "return")}
    compared = sum(map(len, matched.values()))
    if not compared and not any(case.faults for case in cases.values()):
        raise InputError("no row matches a finished row of the baseline, so nothing can be checked")

    everything = [pair for rows in matched.values() for pair in rows.values()]
    counts = {score: sum(_has(pair, score) for pair in everything) for score in _SCORES}
    total = sum(share for score, (share, _) in _SCORES.items() if counts[score])
    for key, rows in matched.items():
        for score, (share, _) in _SCORES.items():
            if scored := {row: pair for row, pair in rows.items() if _has(pair, score)}:
                level = FALSE_ALARMS * share / total * len(scored) / counts[score]
                _check_score(cases[key], score, scored, level, tolerance)
        cases[key].faults.extend(_cost_faults(rows, tolerance, runtime))
    thinner = sum(len(new["seed"]) < len(old["seed"]) for old, new in everything)
    return Verdict(list(cases.values()), compared, thinner, tolerance)


class Drop(NamedTuple):
    """A one-sided test of two samples that are alike, if nothing has changed."""

    size: float
    error: float
    deviation: float
    freedom: int

    @staticmethod
    def between(before: np.ndarray, now: np.ndarray) -> "Drop":
        freedom = len(before) + len(now) - 2
        squares = sum(((each - each.mean()) ** 2).sum() for each in (before, now))
        deviation = np.sqrt(squares / freedom) if freedom else 0.0
        error = deviation * np.sqrt(1 / len(before) + 1 / len(now))
        return Drop(before.mean() - now.mean(), error, deviation, freedom)

    def beyond_noise(self, level: float) -> bool:
        return self.size > (stdtrit(self.freedom, 1 - level) * self.error if self.error else 0)

    def detectable(self, level: float) -> float:
        if not self.error:
            return 0.0
        critical = stdtrit(self.freedom, 1 - level)
        # Far out, the solver gives up; the limit of the noncentral t is then close enough.
        return np.fmin(nctdtrinc(self.freedom, 1 - POWER, critical), 2 * critical + 2) * self.error


def _check_score(
    case: Case, score: str, rows: dict[Any, Pair], level: float, tolerance: float
) -> None:
    """Tests each row, and their mean, which shows a drop that is too small in any one of them."""
    sign, several = _SCORES[score][1], len(rows) > 1
    row_level = level * (1 - _WHOLE_GROUP_SHARE * several) / len(rows)
    faults, standard, excess = [], [], 0.0
    for row, pair in rows.items():
        before, now = (sign * side[score][np.isfinite(side[score])] for side in pair)
        drop, allowed = Drop.between(before, now), tolerance * max(abs(before.mean()), 1)
        if drop.size > allowed and drop.beyond_noise(row_level):
            was, became = (number(sign * side.mean(), decimals=3) for side in (before, now))
            faults.append(f"{_condition(row)}: {score} went from {was} to {became}")
        least = max(drop.detectable(row_level), allowed)
        case.sensitivities.append(Sensitivity(score, least, least / (drop.deviation or np.nan)))
        # The spread of both sides together does not depend on which is which, so the test holds.
        if spread := np.concatenate([before, now]).std():
            standard.append([_by_seed(side, sign / spread, score) for side in pair])
            excess += (drop.size - allowed) / spread
    if several and not faults and excess > 0:
        means = [_mean_over_rows(side) for side in zip(*standard, strict=True)]
        if min(map(len, means)) and Drop.between(*means).beyond_noise(level * _WHOLE_GROUP_SHARE):
            faults.append(f"{score} is worse over its {len(rows)} conditions together")
    case.faults.extend(faults)


def _by_seed(side: Seeds, factor: float, score: str) -> dict[int, float]:
    return dict(zip(side["seed"].tolist(), factor * side[score], strict=True))


def _mean_over_rows(rows: tuple[dict[int, float], ...]) -> np.ndarray:
    """For each seed that has a score in all of them."""
    means = np.mean([[row.get(seed, np.nan) for seed in rows[0]] for row in rows], 0)
    return means[np.isfinite(means)]


def _cost_faults(rows: dict[Any, Pair], tolerance: float, runtime: bool) -> list[str]:
    """Costs are the same under most conditions, so each is reported once."""
    faults, limits = {}, dict.fromkeys(_FLOPS, tolerance)
    if runtime:
        limits["train_seconds"] = max(tolerance, RUNTIME_TOLERANCE)
    for pair in rows.values():
        for cost in (cost for cost in limits if _has(pair, cost)):
            if cost == "train_seconds":
                _require_like_machines(pair)
            before, now = (side[cost][np.isfinite(side[cost])] for side in pair)
            drop = Drop.between(-before, -now)
            noisy = cost == "train_seconds" and not drop.beyond_noise(0.01)
            if drop.size > limits[cost] * before.mean() and not noisy:
                faults[cost] = f"{cost} rose from {compact(before.mean())} to {compact(now.mean())}"
    return list(faults.values())


def _require_like_machines(pair: Pair) -> None:
    used = {name for side in pair for name in side["machine"][side["status"] == "ok"]}
    if len(used) > 1:
        raise InputError(f"runtimes cannot be compared across {' and '.join(sorted(used))}")


def _failures(rows: dict[Any, Seeds]) -> list[str]:
    causes = (
        (seed, error)
        for seeds in rows.values()
        for seed, status, error in zip(seeds["seed"], seeds["status"], seeds["error"], strict=True)
        if status == "failed"
    )
    return list(dict.fromkeys(f"seed {seed} failed: {error}" for seed, error in causes))


def _grouped(rows: pd.DataFrame) -> dict[Any, dict[Any, Seeds]]:
    rows = rows.assign(budget=rows.budget.fillna(0), machine=machines(rows))
    for row in rows[rows.duplicated([*_GROUP, *_ROW, "seed"])].head(1).itertuples():
        raise InputError(f"{row.label} on {row.task} has seed {row.seed} twice, from other sources")
    names = [*_SCORES, *_FLOPS, "train_seconds", "seed", "status", "error", "machine"]
    columns = {name: rows[name].to_numpy() for name in names}
    found: dict[Any, dict[Any, Seeds]] = defaultdict(dict)
    for key, members in rows.groupby([*_GROUP, *_ROW], sort=False).indices.items():
        seeds = {name: column[members] for name, column in columns.items()}
        found[key[: len(_GROUP)]][key[len(_GROUP) :]] = seeds
    return found


def _has(pair: Pair, column: str) -> bool:
    return all(np.isfinite(side[column]).any() for side in pair)


def _task(task: str, version: int, n: int, variant: str, budget: int, split: str) -> str:
    notes = [f"N = {n}" * bool(n > 1), variant, f"{budget:,} steps" * bool(budget)]
    return ", ".join(filter(None, [f"{task} v{version}", *notes, split * (split != "test")]))


def _condition(row: tuple[str, int]) -> str:
    return f"{row[0] or 'as trained'}, {row[1]} episodes"
