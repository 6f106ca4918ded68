import sys

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from shiftbench import InputError, make_task
from shiftbench.agents.ppo import Ppo
from shiftbench.agents.references import Script
from shiftbench.suite.engine.backends.host import HostCollector
from shiftbench.suite.engine.collection import idle_actors
from shiftbench.suite.engine.compilation import Compiler
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.engine.environment import Environment
from shiftbench.suite.scenario.planning import plan
from shiftbench.suite.shifts.selection import Shifts


class Countdown(gymnasium.Env):
    """Observes its step, and terminates at `ends_at`."""

    observation_space = gymnasium.spaces.Box(0, 99, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, ends_at):
        self.ends_at = ends_at

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        return np.full(1, self.time), 1.0, self.time == self.ends_at, False, {}


for ends_at in (2, 9):
    gymnasium.register(
        f"Ends{ends_at}-v0", Countdown, max_episode_steps=3, kwargs={"ends_at": ends_at}
    )


@pytest.mark.parametrize(
    ("ends_at", "restart", "length"), [(2, None, 2), (9, None, 3), (9, 5.0, 1)]
)
def test_rollouts_keep_the_last_observation_and_tell_time_limits_apart(ends_at, restart, length):
    task, key = make_task(f"gymnasium:Ends{ends_at}-v0"), jax.random.key(0)
    agent = Ppo(envs=1, rollout=7, hidden=2, first_deviation=9.0, restart_below=restart)
    env = Environment(task, Shifts(), task.spec.horizon)
    state = eqx.filter_jit(agent.init)(key, task.spec)
    collect = HostCollector(Compiler(), env, agent, seed=0)
    _, rollout, finished = collect(key, state, idle_actors(key, env, agent, state))
    time = np.arange(7) % length
    np.testing.assert_array_equal(rollout.obs.own.ravel(), time)
    np.testing.assert_array_equal(rollout.next_obs.own.ravel(), time + 1)
    np.testing.assert_array_equal(rollout.done.ravel(), time + 1 == length)
    assert rollout.terminated.any() == (ends_at == 2)
    assert (finished.count, finished.score) == (7 // length, 7 // length * length)


def test_envpool_gives_walkers_steps_and_restarts_each_fallen_one_alone():
    pytest.importorskip("envpool")
    task, key = make_task("walker", train_in="envpool"), jax.random.key(0)
    agent, env = Ppo(envs=4, rollout=400, hidden=2), Environment(task, Shifts(), task.spec.horizon)
    state = eqx.filter_jit(agent.init)(key, task.spec)
    given = key, state, idle_actors(key, env, agent, state)
    rollout, again = (HostCollector(Compiler(), env, agent, seed=0)(*given)[1] for _ in range(2))
    assert eqx.tree_equal(rollout, again)

    fell, now, after = (
        rollout.terminated,
        rollout.obs.own[1:, :, 0],
        rollout.next_obs.own[:-1, :, 0],
    )
    assert fell.any() and not fell.all(1).any()
    np.testing.assert_array_equal(rollout.reward[..., 0] == -100, fell)
    np.testing.assert_array_equal(now[~fell[:-1]], after[~fell[:-1]])
    start = gymnasium.make("BipedalWalker-v3").reset(seed=0)[0]
    assert np.abs(now[fell[:-1]] - start).max() < 0.2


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
    monkeypatch.setitem(sys.modules, "gymnasium.envs.mujoco.hopper_v5", None)
    with pytest.raises(InputError, match=r"pip install 'gymnasium\[mujoco\]'"):
        make_task("gymnasium:Hopper-v5")
