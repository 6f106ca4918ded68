"""Breaking points against a fine sweep and the closed loop's eigenvalues. `-s` prints them."""

import jax
import numpy as np
import pytest

import shiftbench
from shiftbench import Obs, make_task
from shiftbench.suite.core.task import Scales

pytestmark = pytest.mark.slow


def linear_parts():
    """A, B and the gain K of LQR's optimal controller, by differentiating them at rest."""
    task, key = make_task("lqr"), jax.random.key(0)
    state, push = np.zeros(4, np.float32), np.zeros((1, 1), np.float32)
    a, b = jax.jacobian(lambda s, u: task.scaled_step(key, s, u, Scales())[0], (0, 1))(state, push)
    gain = jax.jacobian(lambda s: task.spec.scripted(Obs.alone(s)))(state)
    return np.array(a), np.array(b).reshape(4, 1), np.array(gain).reshape(1, 4)


def is_stable(delay=0, motor=1.0):
    """The state is the present one and those of the last `delay` steps."""
    a, b, gain = linear_parts()
    loop = np.eye(4 * (delay + 1), k=-4)
    loop[:4, :4] += a
    loop[:4, -4:] += motor * b @ gain
    return np.abs(np.linalg.eigvals(loop)).max() < 1


def test_a_linear_policy_breaks_where_a_fine_sweep_says_and_before_it_is_unstable(tmp_path):
    delays, motors = np.arange(16), np.linspace(1, 0.05, 96)
    deploys = [{"ladders": ["delay", "actuators"]}, {"sweep": {"obs_delay": delays.tolist()}}]
    deploys.append({"sweep": {"motor_scale": motors.tolist()}})
    changes = {"tasks": {"name": "lqr"}, "agents": {"name": "scripted"}, "deploy": deploys}
    results = shiftbench.run("single", tmp_path, overrides=changes | {"seeds": 1})
    points, swept = results.breaking_points.set_index("ladder").strength, results.rows
    swept = swept[swept.rung.isna()]

    def half(key, other):
        rows = swept[~swept.shifted.str.contains(other)].sort_values(
            key, ascending=key != "motor_scale"
        )
        after = np.argmax(rows.normalised <= rows.normalised.iloc[0] / 2)
        around = rows.iloc[[after, after - 1]]
        return np.interp(rows.normalised.iloc[0] / 2, around.normalised, around[key])

    delay, motor = half("obs_delay", "motor"), half("motor_scale", "delay")
    first_unstable = next(each for each in delays if not is_stable(delay=each))
    weakest = min(each for each in motors if is_stable(motor=each))
    print(points.to_dict(), delay, motor, first_unstable, weakest)
    assert points["late_readings"] == pytest.approx(delay, rel=0.15)
    assert points["weak_motor"] == pytest.approx(motor, rel=0.15)
    assert points["late_readings"] < first_unstable
    assert points["weak_motor"] > weakest
