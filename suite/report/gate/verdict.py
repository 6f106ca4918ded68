"""The CI gate: which results are worse than a baseline's, beyond seed noise and a tolerance."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.quantities import compact
from shiftbench.suite.report.gate.ladders import ladder_faults, with_whole_ladders
from shiftbench.suite.report.gate.matching import Group, Match, Pair, match, require_apart
from shiftbench.suite.report.gate.scores import Comparison, Sensitivity
from shiftbench.suite.report.gate.statistics import Drop
from shiftbench.suite.report.loading import loaded
from shiftbench.suite.report.results import Results

FALSE_ALARMS = 0.036
"""The chance that a whole check trips by chance. Its rows share it (Bonferroni)."""
RUNTIME_TOLERANCE = 0.25

_SHARES = {"return": 0.8, "success": 0.08, "collisions": 0.12, "ladder_score": 1.0}
_FLOPS = "train_flops", "act_flops"


@dataclass(frozen=True)
class Case:
    """One configuration of an agent on one task, under all its conditions."""

    task: str
    label: str
    compared: int = 0
    """The number of its rows that were held to the baseline's."""
    faults: list[str] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)
    """Its rows that match nothing in the baseline, each with the reason."""
    notes: list[str] = field(default_factory=list)
    sensitivities: list[Sensitivity] = field(default_factory=list)

    @property
    def result(self) -> str:
        """One of "fails", "not compared", "partly compared" and "passes"."""
        if self.faults:
            return "fails"
        if self.not_compared:
            return "partly compared" if self.compared else "not compared"
        return "passes"


@dataclass(frozen=True)
class Verdict:
    cases: list[Case]
    thinner: int
    """The number of compared rows that have fewer seeds than in the baseline."""
    tolerance: float
    allow_new: bool

    @property
    def compared(self) -> int:
        """The number of rows that both sides have."""
        return sum(case.compared for case in self.cases)

    @property
    def not_compared(self) -> int:
        """The number of rows that match nothing in the baseline."""
        return sum(len(case.not_compared) for case in self.cases)

    @property
    def passed(self) -> bool:
        faulty = any(case.faults for case in self.cases)
        return not faulty and (self.allow_new or not self.not_compared)


def check(
    results: Results | str | Path,
    baseline: Results | str | Path,
    tolerance: float = 0.02,
    *,
    runtime: bool = False,
    partial: bool = False,
    allow_new: bool = False,
) -> Verdict:
    """Compares results with a baseline. docs/ci.md gives the tests and their error rates.

    A change within `tolerance` times the baseline's size, or times 1 if that is more, passes.
    `runtime` also gates the training time. With `partial`, baseline rows may be missing. With
    `allow_new`, the results may have rows that the baseline lacks, which stay not compared.
    """
    if not 0 <= tolerance < 1:
        raise InputError(f"tolerance = {tolerance}: must be a share from 0 to below 1")
    results, baseline = loaded(results), loaded(baseline)
    require_apart(results, baseline)
    matches = match(with_whole_ladders(results.rows), with_whole_ladders(baseline.rows), partial)
    pairs = [pair for each in matches for pair in each.pairs.values()]
    levels, cases = _row_levels(pairs), []
    configs = Counter(each.group.setting for each in matches)
    for each in matches:
        setting = each.group.setting
        mark = f" #{each.group.config[:6]}" if configs[setting] > 1 else ""
        case = Case(setting.title, setting.label + mark, len(each.pairs), _failures(each.group))
        case.faults.extend(f"{row}: the baseline's row is missing" for row in each.missing)
        case.not_compared.extend(f"{row}: {reason}" for row, reason in each.new.items())
        _judge_scores(case, each, levels, tolerance)
        case.faults.extend(_cost_faults(each.pairs.values(), tolerance, runtime))
        cases.append(case)
    thinner = sum(len(now["seed"]) < len(before["seed"]) for before, now in pairs)
    verdict = Verdict(cases, thinner, tolerance, allow_new)
    if verdict.passed and not pairs:
        raise InputError("no row matches a finished row of the baseline, so nothing can be checked")
    return verdict


def _row_levels(pairs: list[Pair]) -> dict[str, float]:
    """Each row's part of the false alarms, for each score that any row has."""
    counts = {score: sum(pair.has(score) for pair in pairs) for score in _SHARES}
    budget = FALSE_ALARMS / (1 + _SHARES["ladder_score"] * bool(counts["ladder_score"]))
    return {score: budget * _SHARES[score] / n for score, n in counts.items() if n}


def _judge_scores(case: Case, found: Match, levels: dict[str, float], tolerance: float) -> None:
    for score, level in levels.items():
        if not (pairs := {row: pair for row, pair in found.pairs.items() if pair.has(score)}):
            continue
        if score == "ladder_score":
            case.faults.extend(ladder_faults(pairs, level * len(pairs), tolerance))
            continue
        comparison = Comparison(score, pairs, level * len(pairs), tolerance)
        case.faults.extend(faults := comparison.faults())
        case.sensitivities.extend(comparison.sensitivities())
        if faults or not (blind_spot := comparison.blind_spot()):
            continue
        # Other code could be lucky on a few seeds, so it has to repeat all of them.
        whole = all(len(now["seed"]) >= len(before["seed"]) for before, now in pairs.values())
        if (whole or found.same_config) and comparison.no_seed_is_worse():
            case.notes.append(f"{blind_spot}; but no seed is worse than it was")
        else:
            case.faults.append(blind_spot)
    known = (np.isfinite(side["random_return"]).any() for p in found.pairs.values() for side in p)
    if found.pairs and not any(known):
        case.notes.append("random's return is unknown, so a fall to it may not show")


def _cost_faults(pairs: Iterable[Pair], tolerance: float, runtime: bool) -> list[str]:
    """Costs are the same under most conditions, so each is reported once."""
    faults, limits = {}, dict.fromkeys(_FLOPS, tolerance)
    if runtime:
        limits["train_seconds"] = max(tolerance, RUNTIME_TOLERANCE)
    for pair in pairs:
        for cost in filter(pair.has, limits):
            if cost == "train_seconds":
                _require_like_machines(pair)
            before, now = pair.values(cost)
            if now.mean() - before.mean() <= limits[cost] * before.mean():
                continue
            if cost != "train_seconds" or _slower_beyond_noise(before, now):
                faults[cost] = f"{cost} rose from {compact(before.mean())} to {compact(now.mean())}"
    return list(faults.values())


def _slower_beyond_noise(before: np.ndarray, now: np.ndarray) -> bool:
    """The new times are given the baseline's spread, so that their own cannot excuse them."""
    error = before.std(ddof=1) * np.sqrt(1 / len(before) + 1 / len(now)) if len(before) > 1 else 0
    return Drop(now.mean() - before.mean(), error, len(before) - 1).beyond_noise(0.01)


def _require_like_machines(pair: Pair) -> None:
    used = {name for side in pair for name in side["machine"][side["status"] == "ok"]}
    if len(used) > 1:
        raise InputError(f"runtimes cannot be compared across {' and '.join(sorted(used))}")


def _failures(group: Group) -> list[str]:
    causes = (
        (seed, error)
        for seeds in group.rows.values()
        for seed, status, error in zip(seeds["seed"], seeds["status"], seeds["error"], strict=True)
        if status == "failed"
    )
    return list(dict.fromkeys(f"seed {seed} failed: {error}" for seed, error in causes))
