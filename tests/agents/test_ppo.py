import jax
import numpy as np
from scipy import stats

from shiftbench.agents.ppo import _shuffles


def test_shuffles_are_uniform_permutations():
    orders = np.asarray(_shuffles(jax.random.key(0), 4000, 8))
    np.testing.assert_array_equal(np.sort(orders), np.tile(np.arange(8), (4000, 1)))
    assert stats.chisquare((orders[..., None] == np.arange(8)).sum(0).ravel()).pvalue > 0.01
