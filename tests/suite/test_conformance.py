"""Our agents and tasks pass the exported checks, and faulty ones do not."""

import jax.numpy as jnp
import pytest

from shiftbench import make_task
from shiftbench.agents.ppo import Ppo
from shiftbench.agents.references import Idle, Zero
from shiftbench.suite.plugins.catalogue import agent_class, installed
from shiftbench.suite.tasks.jaxmarl_tasks import SUPPORTED
from shiftbench.suite.tasks.lqr import Lqr
from shiftbench.testing import check_agent, check_task

SPREAD = "jaxmarl:MPE_simple_spread_v3"
WHOLE = [pytest.param(False, id="traced"), pytest.param(True, id="run", marks=pytest.mark.slow)]


@pytest.mark.parametrize("run", WHOLE)
@pytest.mark.parametrize("name", installed("agent"))
def test_agents(name, run):
    agent = agent_class(name)()
    tasks = [make_task("coverage", n_agents=2), make_task("lqr"), make_task(SPREAD)]
    fitting = [task for task in tasks if not agent.misfit(task.spec)]
    assert fitting
    for task in fitting:
        check_agent(agent, task, run=run)


@pytest.mark.parametrize(
    "name",
    [
        *["move", "pendulum", "lqr", "walker", SPREAD],
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ["target", "coverage", "line", "ant", *(f"jaxmarl:{i}" for i in SUPPORTED)]
            if name != SPREAD
        ),
    ],
)
def test_tasks(name):
    check_task(name)


class FixedTeam(Idle):
    def act(self, key, memory, obs):
        return None, jnp.zeros(16, int)


class Sized(Zero):
    def init(self, key, spec):
        return FixedTeam(spec.actions)


class Forgetful(Ppo):
    def update(self, key, state, rollout, progress):
        return state.policy, {}


class Scalar(Lqr):
    def scaled_step(self, key, state, action, scales):
        state, outcome = super().scaled_step(key, state, action, scales)
        return state, type(outcome)(outcome.reward[0], outcome.terminated)


class Boastful(Lqr):
    own_shifts = property(lambda self: {"friction_scale"})


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda: check_agent(Sized(), "target"), r"1 agents must be int32\[1\], not int32\[16\]"),
        (lambda: check_agent(Forgetful(), "lqr"), "the state that `update` returns at"),
        (lambda: check_agent(Ppo(), "target"), "does not fit"),
        (lambda: check_task(Scalar()), r"reward must be float32\[1\], not float32\[\]"),
        (lambda: check_task(Boastful()), "friction_scale .* changes nothing"),
    ],
)
def test_faults_are_named(check, message):
    with pytest.raises(AssertionError, match=message):
        check()
