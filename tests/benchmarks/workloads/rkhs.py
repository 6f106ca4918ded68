"""The kernel mathematics, at the sizes that the agents use."""

from functools import partial

import numpy as np

from shiftbench import rkhs_shap
from shiftbench.agents.rkhs.ald import sparsify
from shiftbench.agents.rkhs.expansion import Expansion
from shiftbench.agents.rkhs.kernels import Gaussian, mahalanobis_gram
from shiftbench.agents.rkhs.nystrom import project
from shiftbench.agents.skarl.kernel_names import named_kernel

from .programs import Program, normal


def _applied(function, *args):
    return lambda args, _: (None, function(*args)), args, None


class KernelValuesAndSlopes(Program):
    params = (["gaussian", "polynomial:3", "laplacian"],)
    param_names = ("kernel",)

    def build(self, name):
        points = np.tanh(normal(2, 4, 5120))
        return _applied(named_kernel(name).expand, np.tanh(normal(36, 4)), normal(36, 2), *points)


class GramMatrix(Program):
    params = ([24, 105],)
    param_names = ("d",)

    def build(self, d):
        return _applied(mahalanobis_gram, normal(4000, d), normal(1024, d), np.full(d, 1 / d))


class Projection(Program):
    params = ([32, 256],)
    param_names = ("anchors",)

    def build(self, anchors):
        points = np.tanh(normal(anchors + 4, 4))
        gram, values = Gaussian().gram(points, points), normal(anchors + 4, 2)
        return _applied(partial(project, tikhonov=1e-7), gram, np.arange(anchors), values)


class Dictionary(Program):
    def build(self):
        f = Expansion(normal(1024, 24), normal(1024, 4), np.full(24, 0.1), np.ones(1024, bool))
        return _applied(partial(sparsify, tolerance=0.01), f, normal(512, 24), f.precision)


class ShapleyValues(Program):
    params = (["kme", "cme"], [8, 24])
    param_names = ("method", "d")

    def build(self, method, d):
        explain = partial(rkhs_shap, method=method, nodes=4)
        return _applied(explain, normal(1024, d), normal(1024), 1 / d, normal(32, d), normal(16, d))
