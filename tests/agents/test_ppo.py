import jax
import numpy as np
from scipy import stats

from shiftbench.agents.ppo import _permutations


def test_permutations_are_uniform():
    orders = np.asarray(_permutations(jax.random.key(0), 4000, 8))
    np.testing.assert_array_equal(np.sort(orders), np.tile(np.arange(8), (4000, 1)))
    assert stats.chisquare((orders[..., None] == np.arange(8)).sum(0).ravel()).pvalue > 0.01
