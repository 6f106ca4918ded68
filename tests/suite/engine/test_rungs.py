"""Rungs on curves whose inverse is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftbench.suite.engine.rungs import find_rungs
from tests.ladders import ladder

SHARES = [0.9, 0.7, 0.5, 0.3, 0.1]


@pytest.mark.parametrize(("neutral", "cap"), [(0, 2), (1, 0.05), (1, 5)])
@pytest.mark.parametrize("scale", [0.003, 0.2])
def test_rungs_keep_their_shares_of_a_smooth_curve(neutral, cap, scale):
    def kept(strength):
        return 1 / (1 + (abs(strength - neutral) / scale) ** 3)

    rungs = find_rungs(ladder(neutral=neutral, cap=cap), kept)
    np.testing.assert_allclose(list(map(kept, rungs)), SHARES, atol=0.03)


def test_a_curve_that_ends_high_spreads_the_rungs_over_what_it_loses():
    rungs = find_rungs(ladder(cap=1), lambda strength: 1 - strength / 2)
    np.testing.assert_allclose(rungs, [0.2, 0.4, 0.6, 0.8, 1])


def test_a_harmless_cap_has_no_rungs():
    assert find_rungs(ladder(), lambda strength: 0.85) == []


@given(st.floats(0.01, 0.99), st.booleans())
def test_a_cliff_still_gives_five_distinct_rungs_within_the_cap(edge, whole):
    blank = ladder(cap=8, form="whole" if whole else "plain")
    rungs = np.array(find_rungs(blank, lambda strength: float(strength < 8 * edge)))
    assert len(rungs) == 5
    assert (np.diff([0, *rungs]) > 0).all()
    assert rungs[-1] <= 8
    assert (rungs % 1 == 0).all() or not whole
