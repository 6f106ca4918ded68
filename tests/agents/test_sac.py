import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from shiftbench.agents.sac import squash


def test_log_density_is_the_change_of_variables():
    mean, deviation, noise = 0.3, 0.7, np.array([[-1.5], [0.2]])
    action, density = squash(mean, np.log(deviation), noise)
    expected = stats.norm.logpdf(np.arctanh(action), mean, deviation) - np.log(1 - action**2)
    np.testing.assert_allclose(density, expected[:, 0], rtol=1e-5)


@pytest.mark.parametrize("mean", [-50.0, 50.0])
def test_log_density_and_its_gradient_stay_finite_when_saturated(mean):
    found = jax.value_and_grad(lambda mean: squash(mean, 0.0, jnp.ones(1))[1])(mean)
    assert np.isfinite(found).all()
