import sys

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest

from shiftbench import InputError, make_gymnasium, make_task
from shiftbench.agents.references import Script
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.scenario.planning import plan
from shiftbench.suite.shifts.selection import Shifts
from shiftbench.suite.tasks import gymnasium_tasks


@pytest.mark.parametrize(
    ("options", "message"),
    [({"mass_scale": 2}, "cannot train with mass_scale"), ({}, "pip install envpool")],
)
def test_training_in_envpool_is_refused_before_it_starts(options, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    with pytest.raises(InputError, match=message):
        plan("single", {"tasks": {"name": "walker", "train_in": "envpool", **options}})


def bang_bang(obs):
    return jnp.sign(obs.own[:, 2:3]) * jnp.ones(4)


def test_walker_scores_what_a_plain_gymnasium_loop_does():
    oracle, expected = gymnasium.make("BipedalWalker-v3"), []
    for episode in range(3):
        (seen, _), total, over = oracle.reset(seed=episode), 0.0, False
        while not over:
            seen, reward, *ends, _ = oracle.step(np.sign(seen[2]) * np.ones(4, np.float32))
            total, over = total + reward, any(ends)
        expected.append(total)
    found = deploy(Script(bang_bang), make_task("walker"), Shifts(), 0, 3).episodes["return"]
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize(("name", "width"), [("walker", 24), ("ant", 105)])
def test_every_coordinate_has_its_own_name(name, width):
    spec = make_task(name).spec
    assert len(set(spec.names)) == spec.own_width == width


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gymnasium:CartPole-v1", "bounded continuous actions, not Discrete"),
        ("gymnasium:FrozenLake-v1", "must observe a vector"),
        ("gymnasium:Pendulum", "did you mean 'Pendulum-v1'"),
        ("gymnasium:os:Pendulum-v1", "unknown Gymnasium task"),
        ("gymnasium", "gymnasium:ID"),
        ("pendulum:v1", "write 'pendulum'"),
    ],
)
def test_what_cannot_run_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        make_task(name)


def test_a_missing_extra_gets_its_install_command(monkeypatch):
    gymnasium_tasks._inspect.cache_clear()  # another test may have made `hopper`
    monkeypatch.setitem(sys.modules, "gymnasium.envs.mujoco.hopper_v5", None)
    with pytest.raises(InputError, match=r"pip install 'gymnasium\[mujoco\]'"):
        make_task("gymnasium:Hopper-v5")


def test_walkers_contact_flags_get_no_noise():
    noisy, clean = make_gymnasium("walker", obs_noise_var=1.0), gymnasium.make("BipedalWalker-v3")
    noisy.reset(seed=0), clean.reset(seed=0)
    seen = np.array([[env.step(np.zeros(4))[0] for env in (noisy, clean)] for _ in range(20)])
    assert np.flatnonzero((seen[:, 0] == seen[:, 1]).all(0)).tolist() == [8, 13]
    assert seen[:, 0, 8].any()
