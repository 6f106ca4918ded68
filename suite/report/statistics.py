"""Estimates and tests. The unit is always a seed: episodes of one policy are not independent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

FEWEST_SEEDS = 3
RESAMPLES = 1000


class Sample(NamedTuple):
    """Seeds' scores in summary. Each field may be an array."""

    mean: Any
    deviation: Any
    count: Any

    @staticmethod
    def of(seeds: np.ndarray) -> "Sample":
        """Summarises seeds that lie along the last axis."""
        seeds, count = np.sort(seeds), seeds.shape[-1]  # sorted, so that sums round alike
        return Sample(seeds.mean(-1), seeds.std(-1, ddof=1) if count > 1 else np.nan, count)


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


def tied_ranks(ordered: Sequence[np.ndarray]) -> list[int]:
    """Going down the order, an agent's seeds share the rank above unless they are worse.

    They are held against that rank's best mean, and against its highest lower bound, so that one
    noisy agent cannot tie all the others together.
    """
    level, ranks = 0.05 / max(len(ordered) - 1, 1), list[int]()
    samples = [Sample.of(seeds) for seeds in ordered]
    margins = [half_width(sample) for sample in samples]
    floors = np.nan_to_num(np.subtract([each.mean for each in samples], margins), nan=-np.inf)

    def beats(first: int, second: int) -> bool:
        return (
            floors[first] > samples[second].mean + margins[second]
            or welch_p(samples[first], samples[second]) < level
            or outranks(ordered[first], ordered[second])
        )

    best = surest = 0
    for place in range(len(ordered)):
        if any(beats(rival, place) for rival in {best, surest}):
            best = surest = place
        elif floors[place] > floors[surest]:
            surest = place
        ranks.append(best + 1)
    return ranks


def outranks(first: np.ndarray, second: np.ndarray) -> bool:
    """By Mann and Whitney's test at 1%, in its normal form.

    Seeds that run away widen their own variance so much that no test of means can see them.
    """
    n, m = len(first), len(second)
    error = np.sqrt((n + m + 1) / (12 * n * m))
    return min(n, m) >= FEWEST_SEEDS and improvement([first], [second]) > 0.5 + ndtri(0.995) * error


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
    with the fewest. The order of the tasks and of their seeds does not change the result.
    """
    tasks = sorted(map(np.sort, tasks), key=tuple)
    estimate, fewest = interquartile_mean(*pooled(tasks)), min(map(len, tasks))
    if fewest < FEWEST_SEEDS:
        return estimate, np.nan
    random = np.random.default_rng(0)
    drawn = [random.choice(seeds, (RESAMPLES, len(seeds) - 1)) for seeds in tasks]
    _, weights = pooled([each[0] for each in drawn])
    error = interquartile_mean(np.concatenate(drawn, 1), weights).std(ddof=1)
    return estimate, stdtrit(fewest - 1, 0.975) * error


def improvement(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> float:
    """The chance that a seed of the first beats one of the second, on a task drawn at random."""
    signs = [np.sign(a[:, None] - b).mean() for a, b in zip(first, second, strict=True)]
    return float(1 + np.mean(sorted(signs))) / 2


def profile(tasks: Sequence[np.ndarray], thresholds: np.ndarray) -> np.ndarray:
    """The share of runs that score above each threshold."""
    values, weights = pooled(tasks)
    return (values > thresholds[:, None]) @ weights


def pareto_front(costs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The indices, cheapest first, of the points that outscore all that cost no more."""
    order = np.lexsort((-scores, costs))
    best_before = np.maximum.accumulate(np.append(-np.inf, scores[order]))[:-1]
    return order[scores[order] > best_before]
