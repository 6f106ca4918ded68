import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

from shiftbench import make_task
from shiftbench.agents.references import Idle, Script
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.shifts.selection import Shifts
from shiftbench.suite.tasks import lqr

TASK = make_task("lqr")


def test_dynamics_are_gymnasiums_cart_pole_near_the_upright():
    oracle, state = CartPoleEnv(), 1e-3 * np.array([1.0, -2, 3, 1])
    oracle.reset(seed=0)
    oracle.state, oracle.force_mag = state, 0.01
    expected = oracle.step(1)[0]
    found, outcome = jax.jit(TASK.step)(None, jnp.array(state), jnp.array([[0.01]]))
    np.testing.assert_allclose(found, expected, atol=1e-8)
    assert outcome.reward[0] == pytest.approx(-1e-6 * (1 + 0.4 + 90 + 0.1 + 1), rel=1e-5)


def test_riccati_solution_is_the_limit_of_value_iteration():
    (a, b), cost = lqr.dynamics(), np.zeros((4, 4))
    for _ in range(3000):
        gain = np.linalg.solve(0.01 + 0.99 * b.T @ cost @ b, 0.99 * b.T @ cost @ a)
        closed = a - b @ gain
        cost = np.diag(lqr.STATE_COST) + 0.01 * gain.T @ gain + 0.99 * closed.T @ cost @ closed
    np.testing.assert_allclose(lqr.riccati()[0], cost, rtol=1e-6)
    np.testing.assert_allclose(lqr.riccati()[1], gain, rtol=1e-6)


def test_the_scripts_discounted_return_is_the_riccati_cost():
    starts = np.asarray(jax.jit(jax.vmap(TASK.start))(np.arange(32)))
    least = np.einsum("ni,ij,nj->n", starts, lqr.riccati()[0], starts)
    returns = deploy(Script(TASK.spec.scripted), TASK, Shifts(), 0, 32).episodes["return"]
    np.testing.assert_allclose(np.negative(returns), least, rtol=0.05)
    assert -np.mean(returns) == pytest.approx(least.mean(), rel=0.01)


def test_the_tracked_gap_is_zero_only_for_the_optimum():
    def gap(policy):
        return jax.jit(TASK.track)(policy)["optimality_gap"]

    assert gap(Script(TASK.spec.scripted)) == 0
    assert gap(Idle(TASK.spec.actions)) > 1e6
