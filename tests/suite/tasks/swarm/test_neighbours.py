"""The tiled search against brute force in NumPy.

Coordinates are multiples of 1/64, so squared distances are exact and ties are real ties.
"""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftbench.suite.tasks.swarm.neighbours import ALL_PAIRS_UP_TO, nearest
from shiftbench.suite.tasks.swarm.physics import survey
from tests.randomness import generators

LARGE = 2 * ALL_PAIRS_UP_TO + 129
"""Three batches of tiles. It fills neither its last tile nor its last batch."""
LAYOUTS = {
    "uniform": lambda random, n: random.uniform(-10, 10, (n, 2)),
    "crowd": lambda random, n: random.normal(0, 0.2, (n, 2)),
    "one point": lambda random, n: np.zeros((n, 2)),
    "line": lambda random, n: random.uniform(-20, 20, (n, 1)) * [0, 1],
    "stragglers": lambda random, n: random.standard_cauchy((n, 2)).clip(-20, 20),
}
jit_survey, jit_nearest = jax.jit(survey), jax.jit(nearest, static_argnums=2)


def draw(layout, random, n):
    return (np.round(64 * LAYOUTS[layout](random, n)) / 64).astype(np.float32)


def assert_ranks(found, squared, count):
    """Any of several equally near points may be taken, but none twice."""
    squared = np.pad(squared, ((0, 0), (0, count)), constant_values=np.inf)
    least = np.sort(squared, 1)[:, :count]
    real, points = np.isfinite(least), np.asarray(found.points)
    np.testing.assert_array_equal(found.found, real)
    np.testing.assert_array_equal(np.take_along_axis(squared, points, 1)[real], least[real])
    assert all(len(set(row[kept])) == kept.sum() for row, kept in zip(points, real, strict=True))


@pytest.mark.parametrize("n", [1, 3, 37, LARGE])
@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=3)
@given(random=generators)
def test_survey_equals_brute_force(layout, n, random):
    position = draw(layout, random, n)
    offset = (position - position[:, None]).astype(float)
    squared = np.where(np.eye(n), np.inf, (offset**2).sum(-1))
    distance = np.sqrt(squared)
    push = 0.1 * np.logaddexp(0, (0.3 - distance) / 1e-3) / np.maximum(distance, 1e-12)

    found = jit_survey(position)
    assert_ranks(found.nearest, squared, 4)
    np.testing.assert_array_equal(found.contacts, (distance < 0.3).sum(1))
    expected = -(push[..., None] * offset).sum(1)
    np.testing.assert_allclose(found.force.T, expected, rtol=1e-4, atol=5e-3)


def test_a_crowd_in_a_batch_is_felt_whole_and_changes_no_other_swarm():
    random = np.random.default_rng(0)
    swarms = np.stack([draw(layout, random, 37) for layout in ("uniform", "crowd")])
    together = jax.jit(jax.vmap(survey))(swarms)
    assert together.contacts[0].max() < 4 < together.contacts[1].max()
    for force, position in zip(together.force, swarms, strict=True):
        np.testing.assert_allclose(force, jit_survey(position).force, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=6)
@given(random=generators, share=st.sampled_from([0, 0.003, 0.2, 1]))
def test_nearest_among_some_points_equals_brute_force(layout, random, share):
    queries, points = draw("uniform", random, LARGE), draw(layout, random, LARGE)
    among = random.uniform(size=LARGE) < share
    squared = np.where(among, ((points - queries[:, None]) ** 2).sum(-1), np.inf)
    assert_ranks(jit_nearest(queries, points, 3, among), squared, 3)
