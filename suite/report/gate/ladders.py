"""Gates each ladder as a whole, by its mean score and its breaking point, and not rung by rung."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from shiftbench.suite.report.gate.matching import Pair, Row
from shiftbench.suite.report.gate.scores import OUTLIER_MARGIN, SIGNS, WHOLE_GROUP_SHARE
from shiftbench.suite.report.gate.statistics import Limits
from shiftbench.suite.report.ladder_scores import POLICY, by_ladder, is_rung, ladders_in

LEAST_NOISE = 0.02
"""The standard deviation of a ladder's score that is assumed if a few seeds show less."""


def with_whole_ladders(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, with one for each policy and ladder in place of the rungs."""
    if not (rungs := is_rung(rows)).any():
        return rows
    keys, ladders = [*POLICY, "ladder_id"], by_ladder(rows)
    neutral = ladders.ladder_id.map({key: each.neutral for key, each in ladders_in(rows).items()})
    breaks = ladders.strength.mask(ladders.beyond_last_rung, ladders.last_rung)
    scores = ladders[keys].assign(
        ladder_score=ladders.score,
        ladder_unit=ladders.unit,
        breaks_at=breaks,
        breaks_after=(breaks - neutral) / (ladders.last_rung - neutral),
    )
    # A failed rung comes first, so that its cause is reported.
    firsts = rows[rungs].sort_values("status", kind="stable").drop_duplicates(keys)
    whole = firsts.merge(scores.astype(firsts[keys].dtypes), on=keys).assign(
        **dict.fromkeys(SIGNS, np.nan),
        shift=lambda table: table.family + " (" + table.ladder + ")",
        shift_source=lambda table: table.ladder_id,
    )
    return pd.concat([rows[~rungs], whole], ignore_index=True)


def ladder_faults(pairs: dict[Row, Pair], level: float, tolerance: float) -> Iterator[str]:
    """What is worse on one agent's ladders. All its tests share the chance `level` of an alarm."""
    each_test, found = level * (1 - WHOLE_GROUP_SHARE) / (2 * len(pairs)), False
    for row, pair in pairs.items():
        family, unit = row.shift.rpartition(" (")[0], pair.now["ladder_unit"][0]
        if pair.has("breaks_after") and _fell(pair.values("breaks_after"), each_test, tolerance):
            before, now = (side.mean() for side in pair.values("breaks_at"))
            way = "fell" if now < before else "moved"
            yield f"{family}: the breaking point {way} from {before:.2g} {unit} to {now:.2g}"
        elif _fell(pair.values("ladder_score"), each_test, tolerance):
            before, now = (side.mean() for side in pair.values("ladder_score"))
            yield f"{row}: the mean normalised score fell from {before:.2f} to {now:.2f}"
        else:
            continue
        found = True
    before, now = (_robustness(pairs, side) for side in range(2))
    comparable = not found and len(before) and len(now)
    if comparable and _fell([before, now], level * WHOLE_GROUP_SHARE, tolerance):
        yield f"robustness fell from {before.mean():.2f} to {now.mean():.2f}"


def _fell(sides: list[np.ndarray], level: float, tolerance: float) -> bool:
    before, now = sides
    limits = Limits(before, level, tolerance, LEAST_NOISE, 2 * OUTLIER_MARGIN)
    return limits.mean_fell(now) or now.min() < limits.lowest_seed(len(now), np.nan)


def _robustness(pairs: dict[Row, Pair], side: int) -> np.ndarray:
    """Over the ladders that both sides have, for each seed that has them all."""
    scores = pd.DataFrame(
        {row.shift: pd.Series(p[side]["ladder_score"], p[side]["seed"]) for row, p in pairs.items()}
    ).dropna()
    families = scores.T.groupby(lambda name: name.rpartition(" (")[0]).mean()
    return families.mean().to_numpy()
