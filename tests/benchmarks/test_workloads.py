"""Runs each of asv's workloads once, among the slow tests.

`pytest tests/benchmarks -m slow --benchmark-enable` times them.
"""

import inspect
import pkgutil
from importlib import import_module
from itertools import product

import jax
import numpy as np
import pytest

from shiftbench.suite.core.agent import Learner
from shiftbench.suite.plugins.catalogue import agent_class, installed

from . import workloads
from .workloads.agents import TASKS


def discovered():
    """By asv's rules: the methods with these prefixes, at each combination of `params`."""
    for found in pkgutil.iter_modules(workloads.__path__):
        module = import_module(f"{workloads.__name__}.{found.name}")
        for _, kind in inspect.getmembers(module, inspect.isclass):
            if kind.__module__ != module.__name__ or inspect.isabstract(kind):
                continue
            methods = [
                name for name in dir(kind) if name.startswith(("time_", "track_", "peakmem_"))
            ]
            for method, params in product(methods, product(*getattr(kind, "params", ()))):
                name = "-".join([kind.__name__, method, *map(str, params)])
                yield pytest.param(kind, method, params, id=name)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "method", "params"), list(discovered()))
def test_a_workload_gives_a_result(benchmark, kind, method, params):
    workload = kind()

    def hook(name):
        return lambda: getattr(workload, name, lambda *_: None)(*params)

    try:
        result = benchmark.pedantic(
            hook(method), setup=hook("setup"), rounds=5 if method.startswith("time_") else 1
        )
    finally:
        hook("teardown")()
    values = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(result)])
    assert np.isfinite(values).all()
    assert values.any()


def test_the_workloads_import_and_each_module_has_some():
    modules = {case.values[0].__module__.rpartition(".")[2] for case in discovered()}
    assert modules == {"agents", "harness", "report", "rkhs", "tasks"}


def test_every_learner_has_a_workload():
    learners = {name for name in installed("agent") if issubclass(agent_class(name), Learner)}
    assert learners == set(TASKS)
