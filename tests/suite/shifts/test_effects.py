"""Each shift's measured distribution or effect, on tasks that show what reaches them."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from shiftbench import Box, Discrete, Outcome, ScalableTask, Spec, Task, make_task
from shiftbench.agents.references import Script
from shiftbench.suite.engine.applicability import refusal
from shiftbench.suite.engine.backends import compiled
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.engine.environment import Environment
from shiftbench.suite.shifts.selection import ShiftKeys, Shifts, ShiftSetting, in_order
from tests.randomness import KEY

STEPS = 8


class Echo(Task):
    """Observes the time and the action that was carried out, and pays 1 a step."""

    @property
    def spec(self):
        return Spec(1, Box((-9.0,), (9.0,)), own_width=2, horizon=STEPS, test_horizon=STEPS)

    def reset(self, key):
        return jnp.array([1.0, 0.0])

    def step(self, key, state, action):
        return jnp.array([state[0] + 1, action[0, 0]]), Outcome(jnp.ones(1), jnp.array(False))


def play(task, choose, episodes, **shifts):
    """Every episode after each step, indexed (episode, step), and the rewards."""
    env = Environment(task, Shifts.parse(shifts), STEPS)

    def episode(key):
        def step(now, key):
            after, outcome = compiled.step(env, key, now, choose(now))
            return after, (after, outcome.reward)

        keys = jax.random.split(key, STEPS + 2)
        return jax.lax.scan(step, env.begin(keys[0], task.reset(keys[1])), keys[2:])[1]

    return jax.device_get(jax.jit(jax.vmap(episode))(jax.random.split(KEY, episodes)))


def echo(episodes=4000, push=1.0, **shifts):
    """The action at step t is `push` x t, from 1."""
    return play(Echo(), lambda now: push * (now.time + 1.0)[None, None], episodes, **shifts)


def sensor_errors(**shifts):
    seen, _ = echo(**shifts)
    return seen.obs.own[:, :, 0] - seen.state


def test_a_strength_in_spreads_scales_each_reading_and_spares_a_constant_one():
    errors = sensor_errors(obs_bias=0.5, obs_bias_spreads=[4, 0])
    np.testing.assert_allclose(errors, np.broadcast_to([2, 0], errors.shape), atol=1e-5)


def test_uniform_noise_fills_its_interval():
    errors = sensor_errors(obs_uniform_noise=0.5)
    quantiles = np.linspace(0, 1, 5)
    np.testing.assert_allclose(np.quantile(errors, quantiles), quantiles - 0.5, atol=0.01)
    assert abs(np.corrcoef(errors[:, 0].T)[0, 1]) < 0.05


def test_correlated_noise_has_the_covariance_of_an_autoregression():
    errors = sensor_errors(obs_correlated_var=4.0, obs_correlation=0.7)
    lags = np.abs(np.subtract.outer(range(STEPS), range(STEPS)))
    np.testing.assert_allclose(np.cov(errors[..., 0].T), 4 * 0.7**lags, atol=0.3)
    assert abs(np.corrcoef(errors[:, 0].T)[0, 1]) < 0.05


def test_bias():
    np.testing.assert_array_equal(sensor_errors(obs_bias=-0.25), -0.25)


def test_a_dropped_sensor_reads_zero_for_the_whole_episode_whatever_the_noise():
    dead = echo(obs_dropout=0.3, obs_noise_var=1.0)[0].obs.own == 0
    assert (dead == dead[:, :1]).all()
    assert dead.mean() == pytest.approx(0.3, abs=0.02)


def test_delays_add_up():
    seen, _ = echo(1, obs_delay=2, action_delay=3)
    np.testing.assert_array_equal(seen.state[0, :, 1], [0, 0, 0, 1, 2, 3, 4, 5])
    np.testing.assert_array_equal(seen.obs.own[0, :, 0, 0], [1, 1, 2, 3, 4, 5, 6, 7])
    np.testing.assert_array_equal(seen.obs.own[0, :, 0, 1], [0, 0, 0, 0, 0, 1, 2, 3])


def test_adding_a_shift_leaves_the_draws_of_another():
    alone = sensor_errors(obs_noise_var=1.0)
    together = sensor_errors(obs_noise_var=1.0, obs_uniform_noise=1.0)
    np.testing.assert_allclose(together - alone, sensor_errors(obs_uniform_noise=1.0), atol=1e-5)
    assert together.var() == pytest.approx(1 + 1 / 3, rel=0.03)


def test_distractors_are_fresh_standard_noise():
    seen, _ = echo(distractors=2)
    np.testing.assert_array_equal(seen.obs.own[:, :, 0, :2], seen.state)
    extra = seen.obs.own[:, :2, 0, 2:].reshape(-1, 4)
    np.testing.assert_allclose(np.cov(extra.T), np.eye(4), atol=0.08)


def test_action_noise_is_added_within_the_bounds():
    assert echo(push=0.0, action_noise_var=0.25)[0].state[..., 1].var() == pytest.approx(0.25, 0.03)
    overshooting = echo(push=100.0, action_noise_var=0.25)[0].state[..., 1]
    assert overshooting.max() == 9
    assert (overshooting < 9).mean() == pytest.approx(0.5, abs=0.02)


def test_replaced_actions_are_uniform():
    done = echo(push=0.0, action_replace=0.3)[0].state[..., 1]
    assert (done != 0).mean() == pytest.approx(0.3, abs=0.02)
    assert done[done != 0].var() == pytest.approx(18**2 / 12, rel=0.05)


def test_reward_noise_reaches_the_learner_and_not_the_score():
    seen, rewards = echo(reward_noise_var=0.25)
    assert (rewards.mean(), rewards.var()) == pytest.approx((1, 0.25), rel=0.03)
    np.testing.assert_array_equal(seen.score[:, -1], STEPS)


class Weighed(ScalableTask, Echo):
    """Observes the mass and the gravity of its last step."""

    def scaled_step(self, key, state, action, scales):
        return jnp.array([scales.mass, scales.gravity]), Outcome(jnp.ones(1), jnp.array(False))


def dynamics(episodes, **shifts):
    return play(Weighed(), lambda _: jnp.zeros((1, 1)), episodes, **shifts)[0].state


def test_a_range_is_drawn_once_an_episode():
    mass, gravity = np.moveaxis(dynamics(4000, mass_scale=(1.0, 3.0)), -1, 0)
    assert (mass == mass[:, :1]).all()
    assert (gravity == 1).all()
    np.testing.assert_allclose(np.quantile(mass, [0, 0.25, 1]), [1, 1.5, 3], atol=0.05)


def test_a_range_of_whole_numbers_includes_both_ends():
    seen, _ = echo(obs_delay=[1, 3])
    lags = (seen.state[..., 0] - seen.obs.own[:, :, 0, 0])[:, 3:].astype(int)
    assert (lags == lags[:, :1]).all()
    np.testing.assert_allclose(np.bincount(lags[:, 0]) / 4000, [0, *[1 / 3] * 3], atol=0.03)


def test_a_range_of_distractors_has_one_width():
    extra = echo(distractors=[0, 2])[0].obs.own[:, :, 0, 2:]
    counts = (extra != 0).all(1).sum(-1)
    assert extra.shape[-1] == 2
    np.testing.assert_allclose(np.bincount(counts) / 4000, 1 / 3, atol=0.03)


def test_each_signal_is_clean_until_its_shift_begins():
    """Observations are indexed from time 1, and actions and rewards from step 0."""
    late = {"obs_bias": 0.5, "obs_bias_start": 3, "action_delay": 2, "action_delay_start": 4}
    seen, rewards = echo(1, **late, reward_noise_var=1.0, reward_noise_var_start=5)
    np.testing.assert_array_equal((seen.obs.own[0, :, 0] - seen.state[0])[:, 0], [0, 0] + [0.5] * 6)
    np.testing.assert_array_equal(seen.state[0, :, 1], [1, 2, 3, 4, 3, 4, 5, 6])
    np.testing.assert_array_equal(rewards.ravel() != 1, np.arange(STEPS) >= 5)
    mass = dynamics(1, mass_scale=2, mass_scale_start=6)[0, :, 0]
    np.testing.assert_array_equal(mass, [1] * 6 + [2] * 2)


def test_a_stuck_sensor_keeps_the_value_that_it_had_as_the_shift_began():
    clock = echo(obs_stuck=0.3, obs_stuck_start=2)[0].obs.own[:, :, 0, 0]
    stuck = clock[:, -1] != STEPS + 1
    assert stuck.mean() == pytest.approx(0.3, abs=0.02)
    assert (clock[stuck] == [2] + [3] * 7).all()
    assert (clock[~stuck] == np.arange(2, STEPS + 2)).all()


def test_a_repeated_action_is_the_one_that_was_last_carried_out():
    done = echo(action_repeat=0.3)[0].state[..., 1]
    repeated = done != np.arange(1, STEPS + 1)
    assert repeated.mean() == pytest.approx(0.3, abs=0.02)
    np.testing.assert_array_equal(done[repeated], np.pad(done, [(0, 0), (1, 0)])[:, :-1][repeated])


class Resting(Task):
    """Observes the actions of two agents, for whom action 2 does nothing."""

    @property
    def spec(self):
        return Spec(2, Discrete(3, idle_action=2), 1, horizon=STEPS, test_horizon=STEPS)

    def reset(self, key):
        return jnp.zeros((2, 1))

    def step(self, key, state, action):
        return action[:, None].astype(float), Outcome(jnp.zeros(2), jnp.array(False))


def test_delayed_and_failed_agents_take_the_spaces_own_idle_action():
    seen, _ = play(Resting(), lambda _: jnp.ones(2, int), 20, action_delay=1, fail_share=1.0)
    assert (seen.state[:, [0, -1]] == 2).all()
    assert set(seen.state.ravel()) == {1, 2}


def swarm(name="target", episodes=300, **shifts):
    """Ten agents that always push right."""
    return play(make_task(name, n_agents=10), lambda _: jnp.full(10, 2), episodes, **shifts)


def test_failed_agents_stop_for_good_at_any_step():
    idle = swarm(fail_share=0.25)[0].state.bodies.last_action == 0
    assert (np.diff(idle.astype(int), axis=1) >= 0).all()
    assert set(idle[:, -1].sum(1)) == {2, 3}
    np.testing.assert_allclose(idle.mean((0, 2)), 0.25 * np.arange(1, 9) / STEPS, atol=0.02)


def test_the_same_agents_act_at_random_throughout():
    actions = swarm(random_share=0.3)[0].state.bodies.last_action
    wayward = (actions != 2).any(1)
    assert (wayward.sum(1) == 3).all()
    shares = np.bincount(actions.swapaxes(1, 2)[wayward].ravel()) / wayward.sum() / STEPS
    np.testing.assert_allclose(shares, 0.2, atol=0.02)


def test_lost_messages_leave_the_rest_nearest_first():
    seen, _ = swarm(message_loss=0.4)
    mask, nearness = seen.obs.mask, seen.obs.neighbours[..., 4]
    assert mask.mean() == pytest.approx(0.6, abs=0.01)
    assert ((nearness > 0) == mask).all()
    assert (np.diff(nearness) <= 1e-6).all()
    assert seen.obs.broadcast.any(-1).mean() == pytest.approx(0.6, abs=0.01)
    assert seen.obs.own_broadcast.any(-1).all()


@pytest.mark.parametrize("name", ["target", "coverage"])
def test_agents_that_left_are_not_sensed_and_stay_in_the_denominator(name):
    seen, rewards = swarm(name, 50, leave_share=0.7)
    present, nearest = seen.state.bodies.present, seen.state.bodies.surroundings.nearest
    assert (present[:, -1].sum(1) == 3).all()
    np.testing.assert_array_equal(np.isfinite(nearest.squared[:, -1]).sum(1), 2 * present[:, -1])
    assert not rewards[~present].any()
    np.testing.assert_array_equal(seen.obs.broadcast.any(-1), present)
    assert not seen.state.aims.arrived[~present].any()

    task = make_task(name, n_agents=10)
    scores = deploy(
        Script(task.spec.scripted), task, Shifts.parse({"leave_share": 0.7}), 0, 32
    ).episodes
    assert np.mean(scores["success"]) == pytest.approx(0.29, abs=0.011)


def test_density_scales_the_area():
    def spread(density):
        return jax.jit(make_task("line", density=density).reset)(KEY).bodies.position.var()

    assert spread(1.0) / spread(2.0) == pytest.approx(2)


def test_swarm_dynamics_follow_the_closed_form():
    task, scales = make_task("target", n_agents=1), {"mass_scale": 2.0, "motor_scale": 3.0}
    seen, _ = play(task, lambda _: jnp.full(1, 2), 1, damping_scale=2.0, **scales)
    terminal = 0.1 * 2 * 3 / 2 / 0.5
    expected = terminal * (1 - 0.5 ** np.arange(1, STEPS + 1))
    np.testing.assert_allclose(seen.state.bodies.velocity[0, :, 0, 0], expected, rtol=1e-5)


@pytest.mark.parametrize("task", [make_task("lqr"), make_task("target", n_agents=4)], ids=str)
def test_each_shift_compiled_in_at_its_default_strength_leaves_the_result(task):
    """`Shifts.parse` would leave them out, so here their own arithmetic is what is neutral."""
    keys = ShiftKeys.of({}, None)
    neutral = {name: kind() for name, kind in keys.kinds.items() if not refusal(kind(), task)}
    shifts = Shifts(in_order([ShiftSetting(name, each, each) for name, each in neutral.items()]))
    assert len(neutral) > 15
    assert Shifts.parse({name: keys.defaults[name] for name in neutral}) == Shifts()
    policy = Script(task.spec.scripted)
    plain, found = (deploy(policy, task, each, 0, 4).episodes for each in (Shifts(), shifts))
    np.testing.assert_allclose(found["return"], plain["return"], rtol=1e-4)


def test_a_sweep_over_strengths_shares_one_program():
    def structure(size):
        shifts = Shifts.parse(
            {"obs_bias": size, "attack_eps": size, "mass_scale": size, "action_replace": size}
        )
        return eqx.filter(Environment(make_task("lqr"), shifts, 9), eqx.is_array, inverse=True)

    assert eqx.tree_equal(structure(0.1), structure(0.5))
