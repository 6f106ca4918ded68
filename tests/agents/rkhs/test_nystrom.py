import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftbench.agents.rkhs.kernels import Gaussian, Polynomial
from shiftbench.agents.rkhs.landmarks import SELECT, herding, kmeans, leverage, uniform
from shiftbench.agents.rkhs.nystrom import project
from tests.randomness import generators

jit_project, gaussian_gram = jax.jit(project), jax.jit(Gaussian().gram)


def fit(*args):
    return np.asarray(jit_project(*args))


def problem(random, n=12):
    x = random.uniform(-1, 1, (n, 4))
    return np.asarray(gaussian_gram(x, x)), random.normal(size=(n, 2))


@given(random=generators)
def test_projection_is_idempotent_without_regularisation(random):
    (gram, values), keep = problem(random), random.permutation(12)[:5]
    once = fit(gram, keep, values, 0.0)
    np.testing.assert_allclose(fit(gram, keep, gram[:, keep] @ once, 0.0), once, atol=1e-9)


@given(random=generators, tikhonov=st.floats(0, 1))
def test_projection_equals_the_papers_closed_form(random, tikhonov):
    (gram, values), keep = problem(random), random.permutation(12)[:5]
    across = gram[:, keep]
    expected = np.linalg.pinv(across.T @ across + tikhonov * 12 * across[keep]) @ across.T @ values
    np.testing.assert_allclose(fit(gram, keep, values, tikhonov, 0.0), expected, atol=1e-7)


@given(random=generators)
def test_error_falls_with_the_number_of_landmarks(random):
    gram, weights = problem(random)
    values, order = gram @ weights, random.permutation(12)
    errors = [
        np.linalg.norm(gram[:, keep] @ fit(gram, keep, values, 0.0) - values)
        for keep in (order[:1], order[:5], order[:9], order)
    ]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 1e-9


def test_float32_keeps_a_function_on_dependent_landmarks():
    """32 landmarks in the 15-dimensional space of quadratics."""
    random = np.random.default_rng(0)
    with jax.enable_x64(False):
        x = random.uniform(-1, 1, (36, 4))
        gram, keep = np.asarray(jax.jit(Polynomial(2).gram)(x, x)), np.arange(32)
        values = gram @ random.normal(size=(36, 2)).astype(np.float32)
        kept = gram[:, keep] @ jax.jit(project)(gram, keep, values, 1e-7)
        assert np.linalg.norm(kept - values) < 0.003 * np.linalg.norm(values)


@pytest.mark.parametrize("method", SELECT)
@pytest.mark.parametrize("count", [1, 8])
def test_landmarks_are_distinct_even_among_equal_points(method, count):
    points = np.vstack([np.ones(2), np.zeros((8, 2))])
    select = jax.jit(SELECT[method], static_argnums=3)
    chosen = select(jax.random.key(0), points, gaussian_gram(points, points), count)
    assert len(set(chosen.tolist())) == count


def clusters(*sizes):
    centres = np.repeat(5.0 * np.arange(len(sizes)), sizes)[:, None]
    points = centres + np.random.default_rng(0).normal(0, 0.01, (sum(sizes), 2))
    return points, gaussian_gram(points, points)


def choices(select, sizes, count, repeats):
    """The landmarks that `select` chooses among clusters of these sizes, for each of many keys."""

    @jax.jit
    def repeated(points, gram):
        keys = jax.random.split(jax.random.key(0), repeats)
        return jax.vmap(lambda key: select(key, points, gram, count))(keys)

    return np.asarray(repeated(*clusters(*sizes)))


def test_herding_picks_clusters_in_proportion():
    chosen = choices(herding, (30, 10), 8, repeats=1)
    assert (chosen < 30).sum() == 6


def test_kmeans_finds_both_clusters():
    chosen = choices(kmeans, (30, 10), 2, repeats=20)
    assert ((chosen < 30).sum(1) == 1).all()


def test_leverage_favours_the_lone_point_that_uniform_sampling_misses():
    """The crowd and the lone point each span one dimension, so each has half of the leverage."""

    def share(select):
        return (choices(select, (39, 1), 1, repeats=400) == 39).mean()

    assert share(leverage) > 0.3
    assert share(uniform) < 0.06
