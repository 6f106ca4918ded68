"""Estimates and tests. The unit is always a seed: episodes of one policy are not independent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

FEWEST_SEEDS = 3
RESAMPLES = 1000


class Sample(NamedTuple):
    """Seeds' scores in summary. Each field may be an array."""

    mean: Any
    deviation: Any
    count: Any


def half_width(sample: Sample) -> Any:
    """Of Student's 95% interval for the mean; NaN where there are too few seeds."""
    count = np.where(sample.count >= FEWEST_SEEDS, sample.count, np.nan)
    return stdtrit(count - 1, 0.975) * sample.deviation / np.sqrt(count)


def welch_p(first: Sample, second: Sample) -> float:
    """The two-sided p-value of a difference in means; 1 where there are too few seeds."""
    if min(first.count, second.count) < FEWEST_SEEDS or first.mean == second.mean:
        return 1.0
    error, freedom = welch(first, second)
    return float(2 * stdtr(freedom, -abs(first.mean - second.mean) / error)) if error else 0.0


def welch(first: Sample, second: Sample) -> tuple[float, float]:
    """The standard error of a difference in means, and its degrees of freedom."""
    a, b = (each.deviation**2 / each.count for each in (first, second))
    if not a + b:
        return 0.0, np.inf
    return np.sqrt(a + b), (a + b) ** 2 / (a**2 / (first.count - 1) + b**2 / (second.count - 1))


def tied_ranks(ordered: Sequence[Sample]) -> list[int]:
    """Going down the order, a sample shares the rank above unless it differs from its holder.

    Two differ by Welch's test at 5% divided by the number of comparisons, or if their own
    intervals do not meet.
    """
    level, ranks = 0.05 / max(len(ordered) - 1, 1), list[int]()

    def differ(first: Sample, second: Sample) -> bool:
        apart = abs(first.mean - second.mean) > half_width(first) + half_width(second)
        return apart or welch_p(first, second) < level

    for place, sample in enumerate(ordered, 1):
        tied = ranks and not differ(ordered[ranks[-1] - 1], sample)
        ranks.append(ranks[-1] if tied else place)
    return ranks


def interquartile_mean(values: np.ndarray, weights: np.ndarray) -> Any:
    """The mean of the middle half by weight, along the last axis."""
    order = values.argsort(-1)
    shares = weights[order] / weights.sum()
    upper = shares.cumsum(-1)
    inside = upper.clip(0.25, 0.75) - (upper - shares).clip(0.25, 0.75)
    return 2 * (inside * np.take_along_axis(values, order, -1)).sum(-1)


def pooled(tasks: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """All scores, with weights under which each task counts the same."""
    sizes = np.array([len(seeds) for seeds in tasks])
    return np.concatenate(tasks), np.repeat(1 / (len(sizes) * sizes), sizes)


def iqm_interval(tasks: Sequence[np.ndarray]) -> tuple[float, float]:
    """The IQM over tasks and seeds, and the half-width of its 95% interval.

    Percentiles of a plain bootstrap cover only about 80% at 5 seeds. This one draws n - 1 of a
    task's n seeds, which makes its variance unbiased, and takes Student's quantile for the task
    with the fewest.
    """
    estimate, fewest = interquartile_mean(*pooled(tasks)), min(map(len, tasks))
    if fewest < FEWEST_SEEDS:
        return estimate, np.nan
    random = np.random.default_rng(0)
    drawn = [random.choice(np.sort(seeds), (RESAMPLES, len(seeds) - 1)) for seeds in tasks]
    _, weights = pooled([each[0] for each in drawn])
    error = interquartile_mean(np.concatenate(drawn, 1), weights).std(ddof=1)
    return estimate, stdtrit(fewest - 1, 0.975) * error


def improvement(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> float:
    """The chance that a seed of the first beats one of the second, on a task drawn at random."""
    signs = [np.sign(a[:, None] - b).mean() for a, b in zip(first, second, strict=True)]
    return float(1 + np.mean(signs)) / 2


def profile(tasks: Sequence[np.ndarray], thresholds: np.ndarray) -> np.ndarray:
    """The share of runs that score above each threshold."""
    values, weights = pooled(tasks)
    return (values > thresholds[:, None]) @ weights


def pareto_front(costs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The indices, cheapest first, of the points that outscore all that cost no more."""
    order = np.lexsort((-scores, costs))
    best_before = np.maximum.accumulate(np.append(-np.inf, scores[order]))[:-1]
    return order[scores[order] > best_before]
