"""How fast the gap to a known optimum falls in training."""

import math

import numpy as np
import pandas as pd

from shiftbench.suite.report.statistics import Sample, half_width
from shiftbench.suite.report.tables import Cell, Table, plain, with_margin

THEOREM_EXPONENT = -0.25
"""Theorem 4.9 of RSA2C bounds the gap by log^2 T / T^(1/4), plus an approximation error."""


def fitted_exponent(gap: pd.Series) -> float:
    """The slope of log gap on log steps over the second half of training.

    The first half is left out because there the gap mostly says whether the policy is stable yet.
    """
    late = gap[(gap.index > gap.index.max() / 2) & (gap > 0)]
    return np.polyfit(np.log(late.index), np.log(late), 1)[0] if len(late) > 2 else math.nan


def convergence_table(gaps: dict[str, pd.DataFrame]) -> Table:
    """Final gaps and fitted exponents, from each agent's gap by steps, with one column a seed."""
    lines = [
        [Cell(name), _estimate(seeds.iloc[-1]), _estimate(seeds.apply(fitted_exponent))]
        for name, seeds in gaps.items()
    ]
    lines.append([Cell("Theorem 4.9, as a bound"), Cell(), plain(THEOREM_EXPONENT)])
    return Table("Gap to the optimum", ["Agent", "Final gap", "Exponent, second half"], lines)


def _estimate(seeds: pd.Series) -> Cell:
    margin = half_width(Sample(seeds.mean(), seeds.std(), seeds.count()))
    return Cell(with_margin(seeds.mean(), margin), seeds.mean())
