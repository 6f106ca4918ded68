import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from shiftbench.agents.rkhs.embedding import KernelFunctions, embed, embed_others
from shiftbench.agents.rkhs.kernels import Gaussian, Polynomial
from tests.randomness import generators

KERNELS = Gaussian(0.7), Polynomial(3)


def functions(random):
    anchors, weights = random.uniform(-1, 1, (5, 3)), random.normal(size=(2, 5, 1))
    return KernelFunctions(KERNELS, anchors, weights)


@jax.jit
def summaries(g, sample):
    """f and c, stacked, of the uniform measure on the rows of `sample`."""
    share = jnp.full((len(sample), 1), 1 / len(sample))
    return jnp.stack(embed(g, sample.T[..., None], share))[..., 0]


def outer(f):
    return jnp.sin(f[0]) * f[1] + f[1] ** 3


def q_value(f, c):
    return sum(jax.jvp(outer, (f,), (c,)))


@given(random=generators)
def test_embedding_ignores_order_and_duplication(random):
    g, sample = functions(random), random.uniform(-1, 1, (6, 3))
    expected = summaries(g, sample)
    np.testing.assert_allclose(summaries(g, random.permutation(sample)), expected, atol=1e-12)
    np.testing.assert_allclose(summaries(g, np.tile(sample, (3, 1))), expected, atol=1e-12)


@given(random=generators)
def test_a_point_with_no_share_has_no_effect(random):
    g, sample = functions(random), random.uniform(-1, 1, (4, 3))
    masked = jax.jit(embed)(g, sample.T[..., None], np.array([[1.0], [1], [1], [0]]) / 3)
    np.testing.assert_allclose(np.stack(masked)[..., 0], summaries(g, sample[:3]), atol=1e-12)


@given(random=generators)
def test_embedding_the_others_equals_leaving_each_point_out(random):
    g, points = functions(random), random.uniform(-1, 1, (5, 3))
    expected = np.stack([summaries(g, np.delete(points, i, 0)) for i in range(5)], -1)
    np.testing.assert_allclose(jax.jit(embed_others)(g, points.T), expected, atol=1e-12)


@given(random=generators)
def test_embedding_the_others_leaves_out_points_that_are_not_counted(random):
    g, points = functions(random), random.uniform(-1, 1, (5, 3))
    counted = np.array([True, False, True, True, True])
    expected = np.stack([summaries(g, points[counted & (np.arange(5) != i)]) for i in range(5)], -1)
    np.testing.assert_allclose(jax.jit(embed_others)(g, points.T, counted), expected, atol=1e-12)


@jax.jit
def functional_gradient(g, sample, y):
    """As SKARL takes it: the derivative for the weight of a fresh anchor at y."""
    gradient = jax.grad(lambda g: q_value(*summaries(g, sample)))(g.with_anchors(y[None]))
    return gradient.weights[:, -1, 0]


@given(random=generators)
def test_functional_gradient_matches_finite_differences(random):
    g, sample, y = functions(random), random.uniform(-1, 1, (6, 3)), random.uniform(-1, 1, 3)

    def q_after_adding(kernel, amount):
        """Q at g + amount k(y, .)"""
        weights = np.pad(g.weights, ((0, 0), (0, 1), (0, 0)))
        weights[kernel, -1] = amount
        moved = KernelFunctions(KERNELS, np.vstack([g.anchors, y]), weights)
        return q_value(*summaries(moved, sample))

    expected = [(q_after_adding(d, 1e-6) - q_after_adding(d, -1e-6)) / 2e-6 for d in range(2)]
    np.testing.assert_allclose(functional_gradient(g, sample, y), expected, atol=1e-7)


@jax.jit
def derivatives(f, sample, y):
    """The gradient and Hessian of h at f, and each kernel's values and gradients at (x_j, y)."""
    by_kernel = [jax.vmap(jax.value_and_grad(kernel), (0, None))(sample, y) for kernel in KERNELS]
    return jax.grad(outer)(f), jax.hessian(outer)(f), by_kernel


@given(random=generators)
def test_functional_gradient_matches_its_closed_form(random):
    """(d_d h + sum_e d_d d_e h c_e) mean_j k(x_j, y) + d_d h mean_j grad k(x_j, y) . dx_j"""
    g, sample, y = functions(random), random.uniform(-1, 1, (6, 3)), random.uniform(-1, 1, 3)
    f, c = np.asarray(summaries(g, sample))
    first, second, by_kernel = jax.device_get(derivatives(f, sample, y))
    offsets = sample.mean(0) - sample
    expected = []
    for d, (values, slopes) in enumerate(by_kernel):
        along = (slopes * offsets).sum(1).mean()
        expected.append((first[d] + second[d] @ c) * values.mean() + first[d] * along)
    np.testing.assert_allclose(functional_gradient(g, sample, y), expected, atol=1e-12)


@given(random=generators, distance=st.floats(1e-3, 1))
def test_cylindrical_function_is_lipschitz_in_wasserstein_distance(random, distance):
    """Lemma B.3, with its constant L_h |L_g| worked out for Gaussian kernels and h = sum tanh."""
    gamma, weights = 0.7, random.normal(size=(1, 2, 3))
    g = KernelFunctions((Gaussian(gamma),), random.uniform(-1, 1, (2, 3)), weights)
    a = random.uniform(-1, 1, (6, 3))
    b = random.permutation(a + distance * random.normal(size=a.shape))
    cost = cdist(a, b, "sqeuclidean")
    wasserstein = np.sqrt(cost[linear_sum_assignment(cost)].mean())
    steepest_kernel = np.sqrt(2 * gamma / np.e)
    constant = np.sqrt(3) * np.linalg.norm(steepest_kernel * np.abs(weights[0]).sum(0))
    change = np.tanh(summaries(g, a)[0]).sum() - np.tanh(summaries(g, b)[0]).sum()
    assert abs(change) <= constant * wasserstein


def test_embedding_error_falls_as_one_over_root_n():
    random = np.random.default_rng(0)
    g = functions(random)
    truth = summaries(g, random.uniform(-1, 1, (200_000, 3)))[0]
    sizes = [4, 16, 64, 256]
    errors = [
        np.mean([abs(summaries(g, random.uniform(-1, 1, (n, 3)))[0] - truth) for _ in range(200)])
        for n in sizes
    ]
    assert -0.6 < np.polyfit(np.log(sizes), np.log(errors), 1)[0] < -0.4
