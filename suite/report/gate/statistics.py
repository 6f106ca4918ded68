"""The gate's tests of one score in one row: are its seeds worse than the baseline's?

Scores are signed here so that more is better. docs/ci.md gives the tests' error rates.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import nctdtrinc, stdtrit

POWER = 0.9

MOST_FREEDOM = 4
"""Student's distribution keeps this long a tail, however many seeds the baseline has."""

# The levels of the tests against the baseline's noise alone, as shares of the row's level.
MEAN_SHARE = 0.2
SEED_SHARE = 0.1

COLLAPSE_KEEPS = 0.25
"""A collapsed seed keeps less than this share of the worst baseline seed's lead over `random`."""
COLLAPSE_DEVIATIONS = 6
"""A collapsed seed is also at least this many standard deviations below the baseline's mean."""
COLLAPSE_LEVEL = 0.01
"""And the baseline's noise puts any of the new seeds that low with less than this chance."""


class Drop(NamedTuple):
    """Student's one-sided test of two samples, which are alike if nothing has changed."""

    size: float
    error: float
    freedom: int

    @staticmethod
    def between(before: np.ndarray, now: np.ndarray) -> "Drop":
        freedom = len(before) + len(now) - 2
        squares = sum(((each - each.mean()) ** 2).sum() for each in (before, now))
        variance = squares / freedom
        error = np.sqrt(variance * (1 / len(before) + 1 / len(now)))
        return Drop(before.mean() - now.mean(), error, freedom)

    def beyond_noise(self, level: float) -> bool:
        return self.size > (stdtrit(self.freedom, 1 - level) * self.error if self.error else 0)


@dataclass(frozen=True)
class Limits:
    """How far a score may fall in one row, given the baseline's seeds."""

    seeds: np.ndarray
    """The baseline's scores in the row."""
    level: float
    """The chance of a false alarm that the row may use."""
    allowed: float
    """The drop that the tolerance lets pass."""
    least_noise: float = 0.0
    """The standard deviation that is assumed if the seeds show less."""
    outlier_margin: float = 0.0
    """How far below the worst of the seeds an outlier must be."""
    collapse_level: float = COLLAPSE_LEVEL

    @cached_property
    def mean(self) -> float:
        return self.seeds.mean()

    @cached_property
    def deviation(self) -> float:
        return self.seeds.std(ddof=1) if np.ptp(self.seeds) else 0.0

    def mean_fell(self, now: np.ndarray) -> bool:
        """Whether the new seeds are worse as a whole, beyond the tolerance and seed noise.

        The first test ignores their spread. Student's test cannot overrule it, and adds the
        smaller drops that show when the new seeds agree with each other.
        """
        if self.mean - now.mean() <= self.allowed:
            return False
        if len(self.seeds) == 1 or _without_outlier(now) < self.lowest_mean(len(now)):
            return True
        return len(now) > 1 and Drop.between(self.seeds, now).beyond_noise(self.level)

    def lowest_mean(self, count: int) -> float:
        """The limit for the mean of `count` new seeds, however much they differ."""
        margin = self._margin(self.level * MEAN_SHARE, count)
        return min(self.mean - max(margin, self.allowed), self.seeds.min())

    def lowest_seed(self, count: int, random: float) -> float:
        """The limit for each of `count` new seeds. Below it, a seed is an outlier or has collapsed.

        `random` is the random policy's score, or NaN. The limit of a collapse does not depend on
        the row's level, so that a large check catches one as surely as a small check does.
        """
        unlikely = self.mean - self._margin(self.level * SEED_SHARE / count, 1)
        limit = min(unlikely, self.seeds.min() - self.outlier_margin)
        noise = max(self.deviation, self.least_noise)
        bound = self._margin(self.collapse_level / count, 1)
        far = self.mean - max(COLLAPSE_DEVIATIONS * noise, bound)
        if far > random:
            limit = max(limit, min(far, self.near_random(random)))
        return min(limit, self.mean - self.allowed)

    def near_random(self, random: float) -> float:
        """The score below which a seed has lost most of what every baseline seed had learned."""
        lead = self.seeds.min() - random
        return random + COLLAPSE_KEEPS * lead if lead > 0 else -np.inf

    def catches_fall(self, count: int, random: float) -> bool:
        """Whether the gate trips if all `count` new seeds score `random`."""
        if max(self.lowest_mean(count), self.lowest_seed(count, random)) > random:
            return True
        return self.seeds.min() > random and self.mean_fell(np.full(count, random))

    def detectable(self, count: int) -> float:
        """The smallest drop of all `count` new seeds that is caught with the chance POWER."""
        if len(self.seeds) == 1:
            return self.allowed
        if count == 1:
            return self.mean - self.lowest_mean(1) + self.deviation * stdtrit(np.inf, POWER)
        freedom = len(self.seeds) + count - 2
        critical = stdtrit(freedom, 1 - self.level)
        # Far out, the solver gives up; the limit of the noncentral t is then close enough.
        errors = np.fmin(nctdtrinc(freedom, 1 - POWER, critical), 2 * critical + 2)
        error = self.deviation * np.sqrt(1 / len(self.seeds) + 1 / count)
        return max(errors * error, self.allowed)

    def _margin(self, level: float, count: int) -> float:
        """Student's prediction bound for the mean of `count` new seeds, as a distance."""
        if (known := len(self.seeds)) == 1:
            return 0.0
        noise, freedom = max(self.deviation, self.least_noise), min(known - 1, MOST_FREEDOM)
        return stdtrit(freedom, 1 - level) * noise * np.sqrt(1 / known + 1 / count)


def _without_outlier(seeds: np.ndarray) -> float:
    """The mean, with the worst seed counted as the second worst. It has a test of its own."""
    return np.maximum(seeds, np.sort(seeds)[:2].max()).mean()
