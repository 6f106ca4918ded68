from itertools import permutations

import jax
import numpy as np
import pytest
from hypothesis import given, settings

from shiftbench import rkhs_shap
from tests.randomness import generators

jit_shap = jax.jit(rkhs_shap, static_argnames=["method", "nodes", "pairs"])
both = pytest.mark.parametrize("method", ["kme", "cme"])


def explain(**arguments):
    return jax.device_get(jit_shap(**arguments))


def case(random, d=4):
    return {
        "centres": random.normal(size=(6, d)),
        "weights": random.normal(size=6),
        "precision": random.uniform(0.1, 4, d) / d,
        "states": random.normal(size=(2, d)),
        "background": random.normal(size=(5, d)),
    }


def kernel(x, y, precision):
    return np.exp(-0.5 * (x[:, None] - y) ** 2 @ precision)


def function(given):
    return lambda x: kernel(x, given["centres"], given["precision"]) @ given["weights"]


def coalition_value(given, state, present, method):
    background = given["background"]
    shares = np.full(len(background), 1 / len(background))
    if method == "cme":
        seen = given["precision"] * present
        gram = kernel(background, background, seen) + len(background) * 1e-3 * np.eye(5)
        shares = np.linalg.solve(gram, kernel(background, state[None], seen))[:, 0]
        shares += (1 - shares.sum()) / len(background)
    return shares @ function(given)(np.where(present, state, background))


@both
@given(random=generators)
def test_equals_the_mean_contribution_over_every_order(method, random):
    given = case(random)
    state, expected = given["states"][0], np.zeros(4)
    for order in permutations(range(4)):
        joined = [np.isin(range(4), order[:size]) for size in range(5)]
        values = [coalition_value(given, state, present, method) for present in joined]
        expected[list(order)] += np.diff(values) / 24
    np.testing.assert_allclose(explain(**given, method=method).values[0], expected, atol=1e-10)


def test_kme_agrees_with_shaps_exact_explainer(monkeypatch):
    # Numba would take several seconds to compile what Python runs here in milliseconds.
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    import shap

    given = case(np.random.default_rng(0), d=7)
    expected = shap.explainers.Exact(function(given), given["background"])(given["states"])
    found = explain(**given)
    np.testing.assert_allclose(found.values, expected.values, atol=1e-10)
    np.testing.assert_allclose(found.base, expected.base_values[0], atol=1e-10)


@both
@pytest.mark.parametrize("d", [1, 4, 13])
@settings(max_examples=5)
@given(random=generators)
def test_efficiency(method, d, random):
    given = case(random, d)
    found = explain(**given, method=method)
    np.testing.assert_allclose(found.values.sum(1) + found.base, function(given)(given["states"]))


@both
@given(random=generators)
def test_symmetry_and_dummy(method, random):
    given = case(random)
    for name in ("centres", "precision", "states", "background"):
        given[name][..., 1] = given[name][..., 0]
    given["precision"][3] = 0
    values = explain(**given, method=method).values
    np.testing.assert_allclose(values[:, 0], values[:, 1], atol=1e-12)
    np.testing.assert_allclose(values[:, 3], 0, atol=1e-12)


@both
@given(random=generators)
def test_linearity(method, random):
    given, other = case(random), random.normal(size=6)

    def values(weights):
        return explain(**given | {"weights": weights}, method=method).values

    np.testing.assert_allclose(
        values(2 * given["weights"] - other),
        2 * values(given["weights"]) - values(other),
        atol=1e-10,
    )


def test_four_nodes_are_close_to_exact_in_24_dimensions():
    given = case(np.random.default_rng(0), d=24)
    exact = explain(**given).values
    assert np.abs(explain(**given, nodes=4).values - exact).max() < 1e-4 * np.abs(exact).max()


def test_a_sampled_estimates_stated_error_is_its_real_one():
    given = case(np.random.default_rng(0), d=8)
    exact = explain(**given, method="cme")
    assert not exact.standard_error.any()
    keys = jax.random.split(jax.random.key(0), 40)
    estimates = [explain(**given, method="cme", pairs=160, key=key) for key in keys]
    values, _, stated = map(np.array, zip(*estimates, strict=True))
    real = np.sqrt(((values - exact.values) ** 2).mean())
    assert 0.8 < np.sqrt((stated**2).mean()) / real < 1.25


def test_mismatched_shapes_are_named():
    with pytest.raises(ValueError, match=r"weights \(q,\).*\(5,\)"):
        rkhs_shap(**case(np.random.default_rng(0)) | {"weights": np.ones(5)})
