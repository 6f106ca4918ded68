import jax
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
gram_of = jax.jit(lambda kernel, x, y: kernel.gram(x, y), static_argnums=0)
expand = jax.jit(lambda kernel, *args: kernel.expand(*args), static_argnums=0)


@pytest.mark.parametrize("kernel", DEFINITE, ids=repr)
@given(x=points)
def test_gram_is_symmetric_positive_semidefinite_and_at_most_one(kernel, x):
    gram = np.asarray(gram_of(kernel, x, x))
    np.testing.assert_allclose(gram, gram.T, atol=1e-14)
    assert np.linalg.eigvalsh(gram).min() > -1e-12
    assert np.abs(gram).max() <= 1 + 1e-12


def test_sigmoid_is_indefinite_as_it_declares():
    x = np.linspace(-1, 1, 9)[:, None]
    assert np.linalg.eigvalsh(gram_of(Sigmoid(), x, x)).min() < -1e-3
    assert not Sigmoid.positive_definite


@given(x=points, y=points, precision=arrays(float, 3, elements=st.floats(0, 5)))
def test_mahalanobis_gram_matches_scipy_and_is_positive_semidefinite(x, y, precision):
    expected = np.exp(-0.5 * cdist(x, y, "sqeuclidean", w=precision))
    np.testing.assert_allclose(mahalanobis_gram(x, y, precision), expected, atol=1e-12)
    assert np.linalg.eigvalsh(mahalanobis_gram(x, x, precision)).min() > -1e-12


@pytest.mark.parametrize("kernel", [*DEFINITE, Sigmoid()], ids=repr)
@given(random=generators)
def test_expand_matches_the_gram_matrix_and_its_finite_difference(kernel, random):
    z, alpha, x, dx = (random.uniform(-1, 1, shape) for shape in [(5, 3), (5, 2), (3, 6), (3, 6)])

    def g(x):
        return alpha.T @ np.asarray(gram_of(kernel, z, x.T))

    value, slope = expand(kernel, z, alpha, x, dx)
    np.testing.assert_allclose(value, g(x), atol=1e-12)
    np.testing.assert_allclose(slope, (g(x + 1e-7 * dx) - g(x - 1e-7 * dx)) / 2e-7, atol=1e-6)
