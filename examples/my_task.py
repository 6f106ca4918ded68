"""A whole task: bring a sliding block to rest at the origin."""

import jax
import jax.numpy as jnp
from jax import Array
from pydantic import Field

from shiftbench import Box, Outcome, ScalableTask, Scales, Spec


class Block(ScalableTask[Array]):
    reach: float = Field(1.0, gt=0)
    """The farthest start."""

    @property
    def spec(self) -> Spec:
        force = Box((-1.0,), (1.0,))
        return Spec(1, force, own_width=2, horizon=50, test_horizon=50, names=("x", "speed"))

    @property
    def own_shifts(self) -> set[str]:
        return {"mass_scale"}

    def reset(self, key: Array) -> Array:
        return jnp.array([self.reach * jax.random.uniform(key, minval=-1), 0])

    def scaled_step(
        self, key: Array, state: Array, action: Array, scales: Scales
    ) -> tuple[Array, Outcome]:
        speed = state[1] + 0.1 * action[0, 0] / scales.mass
        x = state[0] + 0.1 * speed
        return jnp.array([x, speed]), Outcome(reward=-(x[None] ** 2), terminated=jnp.array(False))
