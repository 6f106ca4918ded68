"""On linear policies, the worst change in the ball is known: a corner, by the weights' signs."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from shiftbench import Box, Discrete, Obs, Policy, ShiftContext, Spec, make_task
from shiftbench.agents.ppo import Ppo
from shiftbench.suite.core.shift import Victim
from shiftbench.suite.engine.backends.compiled import collect
from shiftbench.suite.engine.collection import idle_actors
from shiftbench.suite.engine.environment import Environment
from shiftbench.suite.shifts.attacks import Attack
from shiftbench.suite.shifts.selection import Shifts
from tests.randomness import KEY

N, WIDTH, RADIUS = 200, 6, 0.1
WEIGHTS = np.array([1.0, -2, 3, -1, 0.5, 2])
READINGS = 0.3 * np.random.default_rng(0).normal(size=(N, WIDTH)).astype(np.float32)
REACH = RADIUS * np.abs(WEIGHTS).sum()


class Linear(Policy):
    def act(self, key, memory, obs):
        return None, obs.own @ WEIGHTS[:, None]


class Opaque(Linear):
    differentiable = False

    def act(self, key, memory, obs):
        return jax.lax.stop_gradient(super().act(key, memory, obs))


class Threshold(Policy):
    def act(self, key, memory, obs):
        return None, (obs.own @ WEIGHTS > 0).astype(int)


class Valued(Threshold):
    def action_values(self, key, memory, obs):
        return jnp.outer(obs.own @ WEIGHTS, jnp.arange(2))


def attacked(policy, actions, by_gradient, steps=10):
    def present(readings):
        return Obs.alone(readings["x"])

    attack = Attack(strength=RADIUS, attack="pgd" if by_gradient else "search", attack_steps=steps)
    context = ShiftContext(Spec(N, actions, WIDTH, 1, 1), 0, 1, 0, Victim(policy, None), present)
    readings = {"x": jnp.array(READINGS), "flag": jnp.ones(N, bool)}
    _, found = jax.jit(lambda: attack.apply(KEY, None, readings, context))()
    assert found["flag"].all()
    assert np.abs(found["x"] - READINGS).max() <= RADIUS + 1e-6
    return np.asarray(found["x"]) @ WEIGHTS


@pytest.mark.parametrize(
    ("policy", "by_gradient", "share"),
    [(Linear(), True, 0.9999), (Linear(), False, 0.9), (Opaque(), True, 0.9)],
)
def test_continuous_actions_move_as_far_as_the_ball_allows(policy, by_gradient, share):
    moved = attacked(policy, Box((-99.0,), (99.0,)), by_gradient) - READINGS @ WEIGHTS
    assert np.abs(moved).mean() > share * REACH


def test_a_saturated_action_is_pushed_back_inside_its_bounds():
    clean, moved = READINGS @ WEIGHTS, attacked(Linear(), Box((-0.1,), (0.1,)), True)
    within_reach = (np.abs(clean) > 0.1) & (np.abs(clean) < REACH)
    assert within_reach.sum() > 20
    assert (np.sign(clean) * moved < 0.1)[within_reach].all()


@pytest.mark.parametrize(
    ("policy", "by_gradient", "share"),
    [(Valued(), True, 1), (Valued(), False, 0.9), (Threshold(), True, 0.7)],
)
def test_discrete_choices_within_reach_are_flipped(policy, by_gradient, share):
    clean = READINGS @ WEIGHTS
    flipped = attacked(policy, Discrete(2), by_gradient) * clean < 0
    assert flipped[np.abs(clean) < REACH].mean() >= share


def test_training_sees_attacked_observations():
    task, agent = make_task("pendulum"), Ppo(envs=2, rollout=3, hidden=4)

    @eqx.filter_jit
    def first_observations(env):
        state = agent.init(KEY, task.spec)
        rollout = collect(KEY, env, agent, state, idle_actors(KEY, env, agent, state))[1]
        return rollout.obs.own[0], rollout.obs.own[1:] - rollout.next_obs.own[:-1]

    envs = (Environment(task, Shifts.parse({"attack_eps": eps}), 200) for eps in (0, 0.25))
    (clean, _), (seen, gaps) = map(first_observations, envs)
    assert np.abs(seen - clean).max() == pytest.approx(0.25, abs=1e-5)
    assert not gaps.any()


@pytest.mark.parametrize(
    ("policy", "actions", "used"),
    [
        (Linear(), Box((-1.0,), (1.0,)), "pgd"),
        (Opaque(), Box((-1.0,), (1.0,)), "search"),
        (Valued(), Discrete(2), "pgd"),
        (Threshold(), Discrete(2), "search"),
    ],
)
def test_the_method_that_is_recorded_is_the_one_that_can_reach_the_policy(policy, actions, used):
    spec = Spec(N, actions, WIDTH, 1, 1)
    assert Shifts.parse({"attack_eps": 0.1}).attack_used(policy, spec) == used
    assert Shifts.parse({"obs_bias": 0.1}).attack_used(policy, spec) is None
