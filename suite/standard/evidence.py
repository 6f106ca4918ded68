"""Quantities that are read from the table of rows, each with a 95% interval over seeds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from shiftbench.suite.report.statistics import RESAMPLES, Sample, half_width, welch


class NoEvidenceError(Exception):
    """The rows are missing, or hold a failed seed."""


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Runs:
    """The seeds of one agent on one task, as trained unless `where` names a shift."""

    rows: pd.DataFrame
    where: dict[str, Any]

    def __call__(self, label: str, column: str = "return", **where: Any) -> pd.Series:
        wanted = {"label": label, "variant": "", "shift": ""} | self.where | where
        chosen = self.rows[(self.rows[list(wanted)] == pd.Series(wanted)).all(axis=1)]
        if chosen.empty:
            raise NoEvidenceError("not run")
        if failed := (chosen.status != "ok").sum():
            raise NoEvidenceError(f"{failed} of {len(chosen)} seeds of {label} failed")
        return chosen.set_index("seed")[column].astype(float)


def mean(seeds: pd.Series) -> Interval:
    return _around(seeds.mean(), half_width(Sample.of(seeds.to_numpy())))


def difference(first: pd.Series, second: pd.Series) -> Interval:
    """The difference of two means, by Welch's method."""
    error, freedom = welch(Sample.of(first.to_numpy()), Sample.of(second.to_numpy()))
    return _around(first.mean() - second.mean(), stdtrit(freedom, 0.975) * error)


def ratio(first: pd.Series, second: pd.Series) -> Interval:
    """The ratio of two geometric means."""
    return Interval(*np.exp(difference(np.log(first), np.log(second))))


def spread_ratio(first: pd.Series, second: pd.Series) -> Interval:
    """The ratio of two standard deviations, bootstrapped because returns are skewed."""
    random = np.random.default_rng(0)
    above, below = (random.choice(x, (RESAMPLES, len(x))).std(1) for x in (first, second))
    return Interval(first.std() / second.std(), *np.quantile(above / below, [0.025, 0.975]))


def _around(centre: float, margin: float) -> Interval:
    return Interval(centre, centre - margin, centre + margin)
