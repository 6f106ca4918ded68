import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from shiftbench.agents.rkhs.ald import Sparse, sparsify
from tests.randomness import generators

PRECISION = np.array([1.0, 3.0])
jit_sparsify = jax.jit(sparsify)


def refresh(*args):
    return jax.device_get(jit_sparsify(*args))


def grown(states, tolerance, capacity=40):
    return refresh(Sparse.empty(capacity, 2, 1).function, states, PRECISION, tolerance)


def kernel(x, y):
    return np.exp(-0.5 * cdist(x, y, "sqeuclidean", w=PRECISION))


def residuals(centres, states):
    """k(s, s) - k(s, c) K^-1 k(c, s), solved directly."""
    across = kernel(centres, states)
    return 1 - (across * np.linalg.solve(kernel(centres, centres), across)).sum(0)


@given(random=generators, tolerance=st.floats(1e-3, 0.5))
def test_states_left_out_are_within_tolerance_and_each_centre_was_not(random, tolerance):
    states = random.normal(size=(30, 2))
    sparse = grown(states, tolerance)
    centres = np.asarray(sparse.function.centres)[sparse.function.live]
    assert residuals(centres, states).max() <= tolerance + 1e-9
    assert residuals(centres[:-1], centres[-1:])[0] > tolerance
    explained = (sparse.features(states) ** 2).sum(1)
    np.testing.assert_allclose(1 - explained, residuals(centres, states), atol=1e-8)


@given(random=generators)
def test_a_new_metric_keeps_the_function_at_the_new_centres(random):
    before = grown(random.normal(size=(30, 2)), 0.01).plus(random.normal(size=(40, 1))).function
    after = refresh(before, random.normal(size=(30, 2)), 2 * PRECISION, 0.01).function
    centres = after.centres
    found, expected = (np.asarray(f(centres))[after.live] for f in (after, before))
    np.testing.assert_allclose(found, expected, atol=1e-8)
    assert not after.weights[~after.live].any()


def test_a_full_dictionary_follows_the_states():
    random = np.random.default_rng(0)
    full = grown(0.5 * random.normal(size=(30, 2)), 1e-3, capacity=8).function
    assert full.live.all()
    moved = refresh(full, 20 + random.normal(size=(30, 2)), PRECISION, 1e-3).function
    assert (moved.centres[:, 0] > 10).any()


@given(random=generators)
def test_the_operator_valued_kernel_is_positive_semidefinite(random):
    """A vector expansion has the kernel k(s, s') I, so sum_j weights_j . f(c_j) is its norm."""
    sparse = refresh(Sparse.empty(40, 2, 3).function, random.normal(size=(30, 2)), PRECISION, 0.01)
    change = random.normal(size=(40, 3)) * np.asarray(sparse.function.live)[:, None]
    f = sparse.plus(jnp.array(change)).function
    np.testing.assert_allclose((f.weights * f(f.centres)).sum(), (change**2).sum())
