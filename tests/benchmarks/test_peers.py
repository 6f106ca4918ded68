"""The races run only on request, so these tests keep their use of the harness up to date."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest

from shiftbench import make_task
from shiftbench.agents.references import Idle

from .peers.finish import PENDULUM


@pytest.mark.parametrize(
    "name", ["gpu", "rates", "peers.ours", "peers.stepping", "peers.explaining"]
)
def test_a_script_imports(name):
    import_module(f".{name}", __package__)


@pytest.mark.slow
def test_a_peers_function_scores_as_the_same_policy_of_ours():
    goal = replace(PENDULUM, episodes=2)
    theirs = goal.scores(lambda obs: np.zeros((len(obs), 1)))
    assert theirs == pytest.approx(goal.scores(Idle(make_task("pendulum").spec.actions)), rel=1e-4)
