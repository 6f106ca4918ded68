"""Shifts, time limits and the collection of rollouts."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from shiftbench import make_task
from shiftbench.agents.references import Uniform
from shiftbench.suite.core.agent import Learner, Policy
from shiftbench.suite.core.spaces import Discrete, Spec
from shiftbench.suite.core.task import Outcome, Task
from shiftbench.suite.engine.collection import collect, idle_actors
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.engine.environment import Environment
from shiftbench.suite.shifts.selection import Shifts
from shiftbench.suite.shifts.sensors import GaussianNoise
from tests.randomness import KEY


class Count(Task):
    """Observes the number of steps so far, and pays 1 for each."""

    version: ClassVar[int] = 1
    ends_at: int = 99

    @property
    def spec(self):
        return Spec(n_agents=1, actions=Discrete(99), own_width=1, horizon=3, test_horizon=5)

    def reset(self, key):
        return jnp.zeros(1)

    def step(self, key, state, action):
        return state + 1, Outcome(jnp.ones(1), state[0] + 1 >= self.ends_at)

    def sense(self, state):
        return state


class Remembering(Policy):
    """Its action is the number of times it has acted."""

    def initial_memory(self, n_agents):
        return jnp.zeros(n_agents, int)

    def act(self, key, memory, obs):
        return memory + 1, memory


class Watcher(Learner):
    def rollout_shape(self, spec):
        return 7, 1

    def init(self, key, spec):
        return None

    def policy(self, state):
        return Remembering()

    def explore(self, key, state, memory, obs):
        return *Remembering().act(key, memory, obs), None

    def update(self, key, state, rollout, progress):
        return state, {}


@pytest.mark.parametrize(("ends_at", "length"), [(99, 3), (3, 3), (2, 2)])
def test_episodes_restart_with_a_fresh_memory_and_keep_their_last_observation(ends_at, length):
    env, agent = Environment(Count(ends_at=ends_at), Shifts(), horizon=3), Watcher()
    actors = idle_actors(KEY, env, agent, None)
    _, rollout, finished = eqx.filter_jit(collect)(KEY, env, agent, None, actors)
    time = np.arange(7) % length
    np.testing.assert_array_equal(rollout.obs.own.ravel(), time)
    np.testing.assert_array_equal(rollout.action.ravel(), time)
    np.testing.assert_array_equal(rollout.next_obs.own.ravel(), time + 1)
    np.testing.assert_array_equal(rollout.terminated.ravel(), time + 1 == ends_at)
    np.testing.assert_array_equal(rollout.truncated.ravel(), (time == 2) & (ends_at > 3))
    assert (finished.count, finished.score) == (7 // length, 7 // length * length)


@pytest.mark.parametrize(("ends_at", "score"), [(99, 5), (2, 2)])
def test_a_deployed_episode_lasts_until_it_ends_or_the_test_horizon(ends_at, score):
    result = deploy(Remembering(), Count(ends_at=ends_at), Shifts(), 0, 2)
    assert result.episodes == {"return": [score, score]}


def test_noise_has_the_stated_variance_from_the_first_observation_on():
    env = Environment(make_task("pendulum"), Shifts(obs_noise_var=0.04), 200)

    def errors(key):
        first = env.begin(jax.random.fold_in(key, 8), env.task.reset(key))
        second, _ = env.step(jax.random.fold_in(key, 9), first, jnp.zeros((1, 1)))
        return jnp.hstack([e.obs.own[0] - env.task.sense(e.state) for e in (first, second)])

    noise = jax.jit(jax.vmap(errors))(jax.random.split(KEY, 20_000))
    np.testing.assert_allclose(np.cov(noise.T), 0.04 * np.eye(6), atol=0.0015)
    np.testing.assert_allclose(noise.mean(0), 0, atol=0.005)


def test_swarm_noise_is_in_physical_units_and_spares_masks_and_actions():
    task = make_task("coverage", n_agents=3)
    clean = jax.jit(lambda: task.sense(task.reset(KEY)))()
    noisy = jax.jit(jax.vmap(lambda key: GaussianNoise(0.01)(key, None, 0, clean)[1]))(
        jax.random.split(KEY, 4000)
    )
    assert (noisy.goal_offset - clean.goal_offset).var() == pytest.approx(0.01, rel=0.05)
    assert (noisy.neighbour_offset - clean.neighbour_offset).var() == pytest.approx(0.01, rel=0.05)
    assert (noisy.mask == clean.mask).all()
    assert (noisy.neighbour_action == clean.neighbour_action).all()
    assert (noisy.landmarks.taken == clean.landmarks.taken).all()
    assert not jax.jit(jax.vmap(task.present))(noisy).neighbours[:, ~clean.mask].any()


@pytest.mark.parametrize("task", [make_task("pendulum"), make_task("target", n_agents=4)], ids=str)
def test_evaluation_streams(task):
    """With a policy that ignores what it observes."""

    def play(noise=0.0, seed=0, episodes=3, split="test"):
        shifts = Shifts(obs_noise_var=noise)
        return deploy(Uniform(task.spec.actions), task, shifts, seed, episodes, split)

    plain, noisy = play(), play(noise=5.0)
    assert noisy.episodes == plain.episodes
    assert noisy.compile_seconds == 0
    assert play(episodes=70).episodes["return"][:3] == plain.episodes["return"]
    assert play(seed=1).episodes != plain.episodes
    assert not set(play(split="validation").episodes["return"]) & set(plain.episodes["return"])
