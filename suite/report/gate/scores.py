"""Judges the scores of one agent on one task, under all the conditions that both sides have."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shiftbench.suite.report.gate.matching import Pair, Row, Seeds
from shiftbench.suite.report.gate.statistics import COLLAPSE_LEVEL, Limits
from shiftbench.suite.report.tables import number

SIGNS = {"return": 1, "success": 1, "collisions": -1}
"""The direction in which each score is better."""

WHOLE_GROUP_SHARE = 0.2
"""The share of a group's false alarms that goes to the mean over its conditions."""

# A few seeds understate the noise, whose tail is long. It is taken to be at least these shares of
# the score's size, and of what the row's shift changed in the baseline.
LEAST_NOISE = 0.01
LEAST_NOISE_OF_SHIFT = 0.5

OUTLIER_MARGIN = 0.25
"""An outlier is below the baseline's worst seed by more than this share of the score's size."""

# A shift hurts some sound seeds much more than others, so the margin is wider under one. It is
# this share of the agent's lead over `random`, or this multiple of the size if that is less.
SHIFTED_MARGIN_OF_LEAD = 0.5
SHIFTED_MARGIN_OF_SIZE = 4


class Sensitivity(NamedTuple):
    score: str
    drop: float
    """The smallest drop that is caught, 90% of the time."""
    deviations: float
    """The same in the baseline's seed standard deviations; NaN where those are unknown or nil."""


@dataclass(frozen=True)
class Comparison:
    """One score of one group, in the baseline and now."""

    score: str
    pairs: dict[Row, Pair]
    level: float
    """The chance of a false alarm that all these rows together may use."""
    tolerance: float

    def faults(self) -> list[str]:
        found = list(self._row_faults())
        if not found and len(self.pairs) > 1 and self._worse_together():
            found.append(f"{self.score} is worse over its {len(self.pairs)} conditions together")
        return found

    def sensitivities(self) -> Iterator[Sensitivity]:
        for row, limits in self._limits.items():
            drop = limits.detectable(len(self._values[row][1]))
            yield Sensitivity(self.score, drop, drop / (limits.deviation or np.nan))

    def blind_spot(self) -> str:
        """Says so if the baseline's noise could hide a fall to `random`; otherwise is empty.

        That is so if even a fall of all seeds would not show, and if a new seed is near `random`
        but within the noise.
        """
        limits, now, random = self._limits[self._main], self._values[self._main][1], self._random
        if np.isnan(random):
            return ""
        if not limits.catches_fall(len(now), random):
            hidden = "catch a fall"
        elif limits.lowest_seed(len(now), random) <= now.min() < limits.near_random(random):
            hidden = f"tell whether a seed's return of {number(now.min())} is a fall"
        else:
            return ""
        return (
            f"{self._main}: the baseline is too noisy to {hidden} to random's return of "
            f"{number(random)}: its {len(limits.seeds)} seeds have a mean of "
            f"{number(limits.mean)} and a standard deviation of {number(limits.deviation)}"
        )

    def no_seed_is_worse(self) -> bool:
        """Whether each seed is in the baseline too, and no worse than it was there."""
        for row, pair in self.pairs.items():
            before, now = (self._by_seed(side) for side in pair)
            allowed = self._limits[row].allowed
            if not all(now[seed] >= before.get(seed, np.nan) - allowed for seed in now):
                return False
        return True

    @cached_property
    def _values(self) -> dict[Row, list[np.ndarray]]:
        sign = SIGNS[self.score]
        return {r: [sign * side for side in p.values(self.score)] for r, p in self.pairs.items()}

    @cached_property
    def _main(self) -> Row:
        """The row as trained, or without one, the row where the baseline does best."""
        return max(self.pairs, key=lambda r: (not r.shift, r.episodes, self._values[r][0].mean()))

    @cached_property
    def _random(self) -> float:
        """The random policy's return; NaN if it is unknown or the baseline is no better."""
        before, now = self.pairs[self._main]
        if self.score != "return" or before["agent"][0] in ("random", "zero"):
            return np.nan
        side = before if np.isfinite(before["random_return"]).any() else now
        random, seeds = np.fmax.reduce(side["random_return"]), self._values[self._main][0]
        lead = max(seeds.mean(), np.median(seeds)) - random
        return random if lead > self._allowed(seeds) else np.nan

    def _allowed(self, before: np.ndarray) -> float:
        """The drop that the tolerance lets pass."""
        return self.tolerance * max(abs(before.mean()), 1)

    @cached_property
    def _limits(self) -> dict[Row, Limits]:
        share = 1 - WHOLE_GROUP_SHARE if len(self.pairs) > 1 else 1
        level, main = self.level * share / len(self.pairs), self._values[self._main][0].mean()
        found = {}
        for row, (before, _) in self._values.items():
            mean = before.mean()
            size = max(abs(mean), abs(main), 1)
            noise = max(LEAST_NOISE * size, LEAST_NOISE_OF_SHIFT * abs(main - mean))
            # Equal returns show a policy that does not depend on its seed.
            varies = np.ptp(self.pairs[row].values("return")[0]) > 0
            margin, collapse_level = OUTLIER_MARGIN * size, COLLAPSE_LEVEL
            if row != self._main:
                lead = abs(main - self._random)
                margin = np.fmin(SHIFTED_MARGIN_OF_LEAD * lead, SHIFTED_MARGIN_OF_SIZE * size)
                collapse_level /= len(self.pairs) - 1
            allowed = self._allowed(before)
            found[row] = Limits(before, level, allowed, noise * varies, margin, collapse_level)
        return found

    def _row_faults(self) -> Iterator[str]:
        def shown(value: float) -> str:
            return number(SIGNS[self.score] * value, decimals=3)

        for row, limits in self._limits.items():
            now = self._values[row][1]
            if limits.mean_fell(now):
                yield f"{row}: {self.score} went from {shown(limits.mean)} to {shown(now.mean())}"
            elif now.min() < limits.lowest_seed(len(now), self._random):
                scores = self._by_seed(self.pairs[row].now)
                yield (
                    f"{row}: {self.score} of seed {min(scores, key=scores.__getitem__)} is "
                    f"{shown(now.min())}, and the baseline's worst is {shown(limits.seeds.min())}"
                )

    def _worse_together(self) -> bool:
        """Tests the mean over the conditions, which shows a drop too small for any one of them."""
        standard, excess = [], 0.0
        for row, (before, now) in self._values.items():
            # The spread of both sides does not depend on which is which, so the test holds.
            if spread := np.concatenate([before, now]).std():
                standard.append([self._by_seed(side, spread) for side in self.pairs[row]])
                excess += (before.mean() - now.mean() - self._limits[row].allowed) / spread
        if excess <= 0:
            return False
        before, now = (_mean_over_rows(side) for side in zip(*standard, strict=True))
        if min(len(before), len(now)) < 2:
            return False
        return Limits(before, self.level * WHOLE_GROUP_SHARE, allowed=0).mean_fell(now)

    def _by_seed(self, side: Seeds, unit: float = 1) -> dict[int, float]:
        scores = zip(side["seed"].tolist(), side[self.score].tolist(), strict=True)
        return {seed: SIGNS[self.score] * each / unit for seed, each in scores if np.isfinite(each)}


def _mean_over_rows(rows: tuple[dict[int, float], ...]) -> np.ndarray:
    """The mean score of each seed that has one in all the rows."""
    means = np.mean([[row.get(seed, np.nan) for seed in rows[0]] for row in rows], 0)
    return means[np.isfinite(means)]
