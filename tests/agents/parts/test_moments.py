import numpy as np

from shiftbench.agents.parts.moments import Moments


def test_batches_give_the_moments_of_their_union():
    batches = np.random.default_rng(0).normal(np.arange(4)[:, None, None], 2, (4, 50, 3))
    moments = Moments.standard(3)
    for batch in batches:
        moments = moments.updated(batch)
    np.testing.assert_allclose(moments.mean, batches.mean((0, 1)), rtol=1e-5)
    np.testing.assert_allclose(moments.variance, batches.var((0, 1)), rtol=1e-5)
    np.testing.assert_allclose(moments.unstandardise(moments.standardise(batch)), batch, atol=1e-5)
