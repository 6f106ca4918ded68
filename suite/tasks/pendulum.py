"""Gymnasium's Pendulum-v1, step for step."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from shiftbench.suite.core.spaces import Box, Spec
from shiftbench.suite.core.task import Outcome, ScalableTask, Scales, Sketch

DT = 0.05
GRAVITY = 10.0
MAX_SPEED = 8.0
MAX_TORQUE = 2.0
START_BOUND = np.array([np.pi, 1.0])


class Swing(eqx.Module):
    angle: Float[Array, ""]
    """Zero is upright."""
    speed: Float[Array, ""]


class Pendulum(ScalableTask[Swing]):
    """Swing a pendulum up and hold it, with a weak motor (Gymnasium's Pendulum-v1)."""

    version: ClassVar[int] = 1
    default_steps: ClassVar[int] = 100_000
    default_episodes: ClassVar[int] = 100

    @property
    def spec(self) -> Spec:
        return Spec(
            n_agents=1,
            actions=Box((-MAX_TORQUE,), (MAX_TORQUE,)),
            own_width=3,
            horizon=200,
            test_horizon=200,
            names=("cos angle", "sin angle", "angular speed"),
        )

    @property
    def target_return(self) -> float:
        """Near the best possible on the test episodes: value iteration on a 600 x 601 grid."""
        return -132.9

    @property
    def own_shifts(self) -> set[str]:
        return {"mass_scale", "gravity_scale", "length_scale", "motor_scale"}

    def reset(self, key: PRNGKeyArray) -> Swing:
        return self.start(START_BOUND * jax.random.uniform(key, (2,), minval=-1))

    def draw_starts(self, episodes: np.ndarray) -> np.ndarray:
        """Episode i starts as Gymnasium's `reset(seed=i)` does."""
        return np.stack(
            [np.random.default_rng(i).uniform(-START_BOUND, START_BOUND) for i in episodes]
        )

    def start(self, drawn: Float[Array, "2"]) -> Swing:
        return Swing(*jnp.asarray(drawn))

    def scaled_step(
        self, key: PRNGKeyArray, state: Swing, action: Array, scales: Scales
    ) -> tuple[Swing, Outcome]:
        torque = jnp.clip(action[0, 0], -MAX_TORQUE, MAX_TORQUE)
        from_upright = (state.angle + jnp.pi) % (2 * jnp.pi) - jnp.pi
        cost = from_upright**2 + 0.1 * state.speed**2 + 0.001 * torque**2
        falling = 1.5 * GRAVITY * scales.gravity / scales.length
        driving = 3 * scales.motor / (scales.mass * scales.length**2)
        acceleration = falling * jnp.sin(state.angle) + driving * torque
        speed = jnp.clip(state.speed + DT * acceleration, -MAX_SPEED, MAX_SPEED)
        return Swing(state.angle + DT * speed, speed), Outcome(-cost[None], jnp.array(False))

    def sense(self, state: Swing) -> Float[Array, "3"]:
        return jnp.stack([jnp.cos(state.angle), jnp.sin(state.angle), state.speed])

    def sketch(self, state: Swing) -> Sketch:
        tip = jnp.stack([-jnp.sin(state.angle), jnp.cos(state.angle)])
        return Sketch(jnp.stack([0 * tip, tip]), jnp.array([0.05, 0.12]), jnp.arange(2), True)
