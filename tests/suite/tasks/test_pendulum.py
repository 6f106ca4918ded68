import gymnasium
import jax
import numpy as np
import pytest

from shiftbench import make_task
from shiftbench.agents.references import Idle
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.shifts.selection import Shifts

TASK = make_task("pendulum")
step, observe = jax.jit(TASK.step), jax.jit(TASK.observe)


@pytest.mark.parametrize("episode", [0, 1, 99])
def test_equals_gymnasium_step_for_step(episode):
    oracle, random = gymnasium.make("Pendulum-v1"), np.random.default_rng(episode)
    expected, _ = oracle.reset(seed=episode)
    with jax.enable_x64():
        state = TASK.start(TASK.draw_starts(np.array([episode]))[0])
        for _ in range(TASK.spec.horizon):
            np.testing.assert_allclose(observe(state).own[0], expected, atol=1e-5)
            action = random.uniform(-3, 3, 1)
            expected, reward, _, truncated, _ = oracle.step(action)
            state, outcome = step(None, state, action[None])
            assert outcome.reward[0] == pytest.approx(reward, abs=1e-6)
    assert truncated


def test_deployment_scores_what_a_gymnasium_loop_does():
    oracle, expected = gymnasium.make("Pendulum-v1"), []
    for episode in range(5):
        oracle.reset(seed=episode)
        expected.append(sum(oracle.step(np.zeros(1))[1] for _ in range(200)))
    scores = deploy(Idle(TASK.spec.actions), TASK, Shifts(), seed=7, episodes=5)
    np.testing.assert_allclose(scores.episodes["return"], expected, rtol=1e-3)
