"""Scaled dynamics, against simulators that were built with the other values."""

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

import shiftbench
from shiftbench import Scales, make_task


def trajectory(env, steps=30, seed=3, push=0.5):
    seen = [env.reset(seed=seed)[0]]
    return np.array(seen + [env.step(push * env.action_space.high)[0] for _ in range(steps)])


@pytest.mark.parametrize("name", ["pendulum", "gymnasium:Pendulum-v1"])
def test_pendulum(name):
    oracle = gymnasium.make("Pendulum-v1", g=5.0)
    oracle.unwrapped.m, oracle.unwrapped.l = 2.0, 1.5
    ours = shiftbench.make_gymnasium(name, gravity_scale=0.5, mass_scale=2, length_scale=1.5)
    np.testing.assert_allclose(trajectory(ours), trajectory(oracle), atol=1e-4)


def test_lqr():
    oracle, state = CartPoleEnv(), 1e-3 * np.array([1.0, -2, 3, 1])
    oracle.reset(seed=0)
    oracle.state, oracle.force_mag, oracle.gravity = state, 0.03, 4.9
    oracle.masspole, oracle.total_mass, oracle.length, oracle.polemass_length = 0.2, 2.2, 1.0, 0.2
    scales = Scales(mass=2.0, gravity=0.5, length=2.0, motor=3.0)
    found, _ = make_task("lqr").scaled_step(None, jnp.array(state), jnp.array([[0.01]]), scales)
    np.testing.assert_allclose(found, oracle.step(1)[0], atol=1e-8)


def test_an_ant_falls_with_the_scaled_gravity():
    def falling_speed(**shifts):
        return trajectory(shiftbench.make_gymnasium("ant", **shifts), 1, push=0)[1, 15]

    assert falling_speed(gravity_scale=0.5) - falling_speed() == pytest.approx(9.81 / 40, rel=0.05)


@pytest.mark.parametrize("name", ["walker", "ant"])
def test_each_factor_acts_and_a_factor_of_one_does_not(name):
    task = make_task(name)

    def play(scales):
        with task.make() as env:
            task.restart(env, 3, scales)
            return np.array([env.step(0.5 * env.action_space.high)[0] for _ in range(30)])

    plain = play(None)
    np.testing.assert_allclose(play(Scales()), plain, atol=1e-4)
    for shift in task.own_shifts:
        assert np.abs(play(Scales(**{shift.removesuffix("_scale"): 0.3})) - plain).max() > 0.01


@pytest.mark.parametrize(
    ("name", "measure"),
    [
        ("walker", lambda sim: (sim.hull.mass, sim.world.gravity[1])),
        ("ant", lambda sim: (sim.model.body_mass.sum(), sim.model.opt.gravity[2])),
    ],
)
def test_factors_never_compound(name, measure):
    task = make_task(name)
    with task.make() as env:
        task.restart(env, 0, None)
        nominal = np.array(measure(env.unwrapped))
        for _ in range(2):
            task.restart(env, 0, Scales(mass=2.0, gravity=3.0))
            np.testing.assert_allclose(measure(env.unwrapped), nominal * [2, 3], rtol=1e-5)


def test_an_ant_with_all_masses_and_forces_doubled_moves_as_before():
    """In flight, since contacts are soft. It fails if an inertia, as the armature, is left."""
    doubled = {"mass_scale": 2, "motor_scale": 2, "damping_scale": 2}
    plain, heavy = (
        trajectory(shiftbench.make_gymnasium("ant", **shifts), 1, push=0.1)[:, :27]
        for shifts in ({}, doubled)
    )
    np.testing.assert_allclose(heavy, plain, atol=1e-4)


@pytest.mark.parametrize("name", ["walker", "ant", "gymnasium:Pendulum-v1"])
def test_dynamics_that_change_in_mid_episode_leave_the_steps_before(name):
    late = shiftbench.make_gymnasium(name, gravity_scale=3, gravity_scale_start=4)
    plain = trajectory(make_task(name).make(), 5)
    for _ in range(2):
        gaps = np.abs(trajectory(late, 5) - plain).max(1)
        assert gaps[:5].max() < 1e-4 < 0.005 < gaps[5] < 30
