"""Runs each workload once. `pytest tests/benchmarks --benchmark-enable` times them."""

from itertools import product

import numpy as np
import pytest

from .workloads.swarm import SwarmSteps


@pytest.mark.parametrize(("name", "n_agents"), list(product(*SwarmSteps.params)))
def test_swarm_steps(benchmark, name, n_agents):
    workload = SwarmSteps()
    workload.setup(name, n_agents)
    _, reward = benchmark(workload.time_steps, name, n_agents)
    assert reward.size == 100_000
    assert np.isfinite(reward).all()
    assert reward.any()
