"""The learned adversary, on a task where the worst attack is known and a myopic one misses it."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from shiftbench import Box, Discrete, InputError, Outcome, Policy, Spec, Task
from shiftbench.suite.engine.adversary_training import learn_adversary
from shiftbench.suite.engine.compilation import Compiler
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.runs.checkpoints import Checkpoints
from shiftbench.suite.scenario.planning import plan
from shiftbench.suite.shifts.selection import Shifts

STEPS = 4


class Echoed(Task):
    """Two agents each read 0, and are paid a step later what they did, from -1 to 1."""

    discrete: bool = False

    @property
    def spec(self):
        return Spec(2, Discrete(3) if self.discrete else Box((-1.0,), (1.0,)), 2, STEPS, STEPS)

    def reset(self, key):
        return jnp.zeros((2, 2))

    def step(self, key, state, action):
        done = action - 1.0 if self.discrete else action[:, 0]
        return state.at[:, 1].set(done), Outcome(state[:, 1], jnp.array(False))


class Follower(Policy):
    def act(self, key, memory, obs):
        return None, obs.own[:, :1]


class Chooser(Policy):
    """It has no gradient."""

    def act(self, key, memory, obs):
        return None, jnp.sign(obs.own[:, 0]).astype(int) + 1


class Deaf(Policy):
    def act(self, key, memory, obs):
        return None, jnp.zeros((2, 1))


def attack(method):
    return Shifts.parse({"attack_eps": 1, "attack": method, "attack_budget": 4000})


@pytest.mark.parametrize(("policy", "discrete"), [(Follower(), False), (Chooser(), True)])
def test_it_finds_harm_that_comes_a_step_later(policy, discrete):
    """Either way of moving the action is as far, so a myopic attack takes each half of the time."""
    task = Echoed(discrete=discrete)
    myopic, worst = (deploy(policy, task, attack(each), 0, 32) for each in ("pgd", "worst"))
    assert abs(np.mean(myopic.episodes["return"])) < 1
    assert (worst.attack, np.mean(worst.episodes["return"])) == ("learned", -(STEPS - 1))


def test_no_adversary_is_trained_against_a_policy_that_ignores_its_readings():
    found = deploy(Deaf(), Echoed(), attack("worst"), 0, 2, on_progress=pytest.fail)
    assert found.attack == "none"


def test_an_interrupted_adversary_resumes_and_ends_the_same(tmp_path):
    given = Compiler(), Follower(), Echoed(), attack("learned"), 0

    def stop(share):
        if share >= 0.75:
            raise KeyboardInterrupt

    class Eager(Checkpoints):
        def offer(self, snapshot):
            Checkpoints(self.path, 0).offer(snapshot)

    with pytest.raises(KeyboardInterrupt):
        learn_adversary(*given, Eager(tmp_path / "c", 0), stop)
    shares = []
    resumed = learn_adversary(*given, Checkpoints(tmp_path / "c", 99), shares.append)
    assert len(shares) == 4
    assert eqx.tree_equal(jax.device_get(resumed), jax.device_get(learn_adversary(*given)))


def test_worst_is_the_default_in_deployment_alone():
    changes = {"tasks": {"name": "lqr", "attack_eps": 0.1}, "agents": {"name": "zero"}}
    deploys = [{"attack_eps": 0.2}, {"attack_eps": 0.3, "attack": "pgd"}]
    entry, *_ = plan("single", changes | {"deploy": deploys})
    assert [each.shifts.get("attack") for each in entry.conditions] == [None, "worst", None]
    with pytest.raises(InputError, match="needs a trained policy"):
        plan("single", {"tasks": {"name": "lqr", "attack_eps": 0.1, "attack": "learned"}})
