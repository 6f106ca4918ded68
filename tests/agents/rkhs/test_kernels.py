import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist

from shiftbench.agents.rkhs.kernels import (
    Gaussian,
    Laplacian,
    Linear,
    Polynomial,
    Sigmoid,
    mahalanobis_gram,
)
from tests.randomness import generators

DEFINITE = [Gaussian(0.5), Gaussian(2), Polynomial(1), Polynomial(3), Laplacian(), Linear()]
points = arrays(float, (7, 3), elements=st.floats(-1, 1))


@pytest.mark.parametrize("kernel", DEFINITE, ids=repr)
@given(x=points)
def test_gram_is_symmetric_positive_semidefinite_and_at_most_one(kernel, x):
    gram = np.asarray(kernel.gram(jnp.array(x), jnp.array(x)))
    np.testing.assert_allclose(gram, gram.T, atol=1e-14)
    assert np.linalg.eigvalsh(gram).min() > -1e-12
    assert np.abs(gram).max() <= 1 + 1e-12


def test_sigmoid_is_indefinite_as_it_declares():
    x = jnp.linspace(-1, 1, 9)[:, None]
    assert np.linalg.eigvalsh(Sigmoid().gram(x, x)).min() < -1e-3
    assert not Sigmoid.positive_definite


@given(x=points, y=points, precision=arrays(float, 3, elements=st.floats(0, 5)))
def test_mahalanobis_gram_matches_scipy_and_is_positive_semidefinite(x, y, precision):
    expected = np.exp(-0.5 * cdist(x, y, "sqeuclidean", w=precision))
    np.testing.assert_allclose(mahalanobis_gram(x, y, precision), expected, atol=1e-12)
    assert np.linalg.eigvalsh(mahalanobis_gram(x, x, precision)).min() > -1e-12


@pytest.mark.parametrize("kernel", [*DEFINITE, Sigmoid()], ids=repr)
@given(random=generators)
def test_expand_matches_the_gram_matrix_and_its_finite_difference(kernel, random):
    z, alpha, x, dx = (
        jnp.array(random.uniform(-1, 1, shape)) for shape in [(5, 3), (5, 2), (3, 6), (3, 6)]
    )

    def g(x):
        return alpha.T @ kernel.gram(z, x.T)

    value, slope = kernel.expand(z, alpha, x, dx)
    np.testing.assert_allclose(value, g(x), atol=1e-12)
    np.testing.assert_allclose(slope, (g(x + 1e-7 * dx) - g(x - 1e-7 * dx)) / 2e-7, atol=1e-6)
