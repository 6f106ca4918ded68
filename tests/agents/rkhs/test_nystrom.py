import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftbench.agents.rkhs.kernels import Gaussian, Polynomial
from shiftbench.agents.rkhs.landmarks import SELECT, herding, kmeans, leverage, uniform
from shiftbench.agents.rkhs.nystrom import project
from tests.randomness import generators


def problem(random, n=12):
    x = jnp.array(random.uniform(-1, 1, (n, 4)))
    return Gaussian().gram(x, x), jnp.array(random.normal(size=(n, 2)))


@given(random=generators)
def test_projection_is_idempotent_without_regularisation(random):
    (gram, values), keep = problem(random), random.permutation(12)[:5]
    once = project(gram, keep, values, 0.0)
    np.testing.assert_allclose(project(gram, keep, gram[:, keep] @ once, 0.0), once, atol=1e-9)


@given(random=generators, tikhonov=st.floats(0, 1))
def test_projection_equals_the_papers_closed_form(random, tikhonov):
    (gram, values), keep = problem(random), random.permutation(12)[:5]
    across = gram[:, keep]
    expected = np.linalg.pinv(across.T @ across + tikhonov * 12 * across[keep]) @ across.T @ values
    np.testing.assert_allclose(project(gram, keep, values, tikhonov, 0.0), expected, atol=1e-7)


@given(random=generators)
def test_error_falls_with_the_number_of_landmarks(random):
    gram, weights = problem(random)
    values, order = gram @ weights, random.permutation(12)
    errors = [
        np.linalg.norm(gram[:, keep] @ project(gram, keep, values, 0.0) - values)
        for keep in (order[:1], order[:5], order[:9], order)
    ]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 1e-9


def test_float32_keeps_a_function_on_dependent_landmarks():
    """32 landmarks in the 15-dimensional space of quadratics."""
    random = np.random.default_rng(0)
    with jax.enable_x64(False):
        x = jnp.array(random.uniform(-1, 1, (36, 4)))
        gram, keep = Polynomial(2).gram(x, x), jnp.arange(32)
        values = gram @ jnp.array(random.normal(size=(36, 2)))
        kept = gram[:, keep] @ project(gram, keep, values, 1e-7)
        assert jnp.linalg.norm(kept - values) < 0.003 * jnp.linalg.norm(values)


@pytest.mark.parametrize("method", SELECT)
@pytest.mark.parametrize("count", [1, 8])
def test_landmarks_are_distinct_even_among_equal_points(method, count):
    points = jnp.zeros((9, 2)).at[0].set(1)
    chosen = SELECT[method](jax.random.key(0), points, Gaussian().gram(points, points), count)
    assert len(set(chosen.tolist())) == count


def clusters(*sizes):
    centres = np.repeat(5.0 * np.arange(len(sizes)), sizes)[:, None]
    points = jnp.array(centres + np.random.default_rng(0).normal(0, 0.01, (sum(sizes), 2)))
    return points, Gaussian().gram(points, points)


def test_herding_picks_clusters_in_proportion():
    chosen = herding(jax.random.key(0), *clusters(30, 10), 8)
    assert (chosen < 30).sum() == 6


def test_kmeans_finds_both_clusters():
    keys = jax.random.split(jax.random.key(0), 20)
    chosen = jax.vmap(lambda key: kmeans(key, *clusters(30, 10), 2))(keys)
    assert ((chosen < 30).sum(1) == 1).all()


def test_leverage_favours_the_lone_point_that_uniform_sampling_misses():
    """The crowd and the lone point each span one dimension, so each has half of the leverage."""
    keys = jax.random.split(jax.random.key(0), 400)

    def share(select):
        return (jax.vmap(lambda key: select(key, *clusters(39, 1), 1))(keys) == 39).mean()

    assert share(leverage) > 0.3
    assert share(uniform) < 0.06
