"""Simulators that are stepped from Python."""

import sys
from contextlib import closing
from types import SimpleNamespace

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from shiftbench import Box, HostTask, InputError, Spec, make_task
from shiftbench.agents.ppo import Ppo
from shiftbench.agents.references import Script
from shiftbench.suite.engine.backends import backend_for
from shiftbench.suite.engine.collection import idle_actors
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.engine.environment import Environment
from shiftbench.suite.shifts.selection import Shifts
from shiftbench.testing import check_task


def collected(key, env, agent, state):
    with closing(backend_for(env.task)) as backend:
        backend.open_for_training(agent.envs, np.random.default_rng(0))
        return backend.collect(key, env, agent, state, idle_actors(key, env, agent, state))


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
    _, rollout, finished = collected(key, env, agent, state)
    time = np.arange(7) % length
    np.testing.assert_array_equal(rollout.obs.own.ravel(), time)
    np.testing.assert_array_equal(rollout.next_obs.own.ravel(), time + 1)
    np.testing.assert_array_equal(rollout.done.ravel(), time + 1 == length)
    assert rollout.terminated.any() == (ends_at == 2)
    assert (finished.count, finished.score) == (7 // length, 7 // length * length)


class PoolOfGymnasiums:
    """The part of EnvPool's interface that training uses, over Gymnasium's own simulators."""

    def __init__(self, identifier, num_envs, num_threads, seed):
        self.envs = [gymnasium.make(identifier) for _ in range(num_envs)]
        for index, env in enumerate(self.envs):
            env.reset(seed=seed + index)

    def reset(self, indices=None):
        chosen = self.envs if indices is None else [self.envs[index] for index in indices]
        return np.array([env.reset()[0] for env in chosen]), {}

    def step(self, actions):
        answers = [env.step(action) for env, action in zip(self.envs, actions, strict=True)]
        return tuple(map(np.array, zip(*answers, strict=True)))

    def close(self):
        pass


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_envpool_gives_walkers_steps_and_restarts_each_fallen_one_alone(real, monkeypatch):
    """EnvPool itself takes about 1 GB, so `make learning` installs it and `make test` does not."""
    if not real:
        monkeypatch.setitem(
            sys.modules, "envpool", SimpleNamespace(make_gymnasium=PoolOfGymnasiums)
        )
    task, key = make_task("walker", train_in="envpool"), jax.random.key(0)
    agent, env = Ppo(envs=4, rollout=400, hidden=2), Environment(task, Shifts(), task.spec.horizon)
    state = eqx.filter_jit(agent.init)(key, task.spec)
    rollout, again = (collected(key, env, agent, state)[1] for _ in range(2))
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


class Paid(gymnasium.Env):
    """Each of three agents observes its number, and earns its action over the mass."""

    observation_space = gymnasium.spaces.Box(0, 2, (3, 1))
    action_space = gymnasium.spaces.Box(-9, 9, (3, 1))
    mass = 1.0

    def reset(self, *, seed=None, options=None):
        return np.arange(3.0)[:, None], {}

    def step(self, action):
        return np.arange(3.0)[:, None], action[:, 0] / self.mass, False, False, {}


class Team(HostTask):
    own_shifts = property(lambda self: {"mass_scale"})

    @property
    def spec(self):
        return Spec(3, Box((-9.0,), (9.0,)), own_width=1, horizon=4, test_horizon=4)

    def make(self):
        return gymnasium.wrappers.TimeLimit(Paid(), 4)

    def restart(self, env, seed, scales):
        env.unwrapped.mass = scales.mass if scales else 1.0
        return env.reset(seed=seed)[0]


class RescalableTeam(Team):
    def rescale(self, env, scales):
        env.unwrapped.mass = scales.mass


def square(obs):
    return jnp.square(obs.own)


@pytest.mark.parametrize(
    ("shifts", "steps_worth"),
    [
        ({}, 4),
        ({"action_delay": 1}, 3),
        ({"mass_scale": 2}, 2),
        ({"mass_scale": 2, "mass_scale_start": 1}, 2.5),
    ],
)
def test_several_agents_each_have_their_action_and_reward(shifts, steps_worth):
    """A step pays 0, 1 and 4."""
    found = deploy(Script(square), RescalableTeam(), Shifts.parse(shifts), 0, 2).episodes
    assert found["return"] == pytest.approx([steps_worth * 5 / 3] * 2)


def test_a_task_that_cannot_rescale_takes_a_range_and_refuses_a_late_start():
    check_task(Team())
    drawn = deploy(Script(square), Team(), Shifts.parse({"mass_scale": [1, 2]}), 0, 3).episodes
    assert len({score for score in drawn["return"] if 10 / 3 < score < 20 / 3}) == 3
    late = Shifts.parse({"mass_scale": 2, "mass_scale_start": 1})
    with pytest.raises(InputError, match="cannot begin late"):
        backend_for(Team()).require_support(late, training=False)
