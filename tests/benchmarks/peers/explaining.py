"""Shapley values of one kernel expansion, from `rkhs_shap` and from `shap.KernelExplainer`."""

import time
from functools import partial

import jax
import numpy as np

from shiftbench import rkhs_shap

STATES, BACKGROUND, NODES = 8, 16, 4


def problem(seed, d, centres):
    """As in RSA2C, the kernel's variance is d times the data's."""
    random = np.random.default_rng(seed)
    sizes = {"centres": centres, "states": STATES, "background": BACKGROUND}
    points = {name: random.normal(size=(size, d)) for name, size in sizes.items()}
    given = {**points, "weights": random.normal(size=centres), "precision": np.full(d, 1 / d)}
    return {name: value.astype(np.float32) for name, value in given.items()}


def _timed(explain, given):
    """The second of two calls, and its largest error as a share of the largest exact value."""
    times = []
    for _ in range(2):
        began = time.perf_counter()
        values = np.asarray(explain())
        times.append(time.perf_counter() - began)
    with jax.enable_x64():
        exact = np.asarray(rkhs_shap(**given).values)
    error = np.abs(values - exact).max() / np.abs(exact).max()
    return {"starting": max(times[0] - times[1], 0), "running": times[1], "error": float(error)}


def ours(seed, d, centres):
    given = problem(seed, d, centres)
    result = _timed(lambda: rkhs_shap(**given, nodes=NODES).values, given)
    return result | {"reached": result["error"] < 1e-4}


def kernel_explainer(seed, d, centres):
    """With its default number of samples, whatever error that leaves."""
    import shap

    given = problem(seed, d, centres)
    scale = np.sqrt(given["precision"])
    scaled = given["centres"] * scale
    weights = given["weights"] * np.exp(-0.5 * (scaled**2).sum(1))

    def function(states):
        points = states.astype(np.float32) * scale
        return np.exp(points @ scaled.T) @ weights * np.exp(-0.5 * (points**2).sum(1))

    explainer = shap.KernelExplainer(function, given["background"])
    explain = partial(explainer.shap_values, given["states"], l1_reg=False, silent=True)
    return _timed(explain, given) | {"reached": True}
