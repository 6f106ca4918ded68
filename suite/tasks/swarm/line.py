"""The Line task."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from shiftbench.suite.tasks.swarm.arena import CELL, Points, jitter, scatter
from shiftbench.suite.tasks.swarm.coverage import Coverage

STRETCH = 4
BAND_ROWS = np.array([-2, -1, 1, 2])


class Line(Coverage):
    """The swarm spreads evenly along the line between two landmarks.

    It is Coverage of N evenly spaced slots, the first and last of which are the two landmarks.
    """

    version: ClassVar[int] = 1

    def place(self, key: PRNGKeyArray) -> tuple[Points, Points]:
        n = self.n_agents
        if self.arena != "constant-density":
            starts, ends = scatter(key, n, self.arena)
            return starts, jnp.linspace(ends[0], ends[-1], n)

        # Each stretch of slots has as many starts beside it, so no journey grows with the line.
        cell_key, jitter_key, angle_key = jax.random.split(key, 3)
        lots = jax.random.uniform(cell_key, (math.ceil(n / STRETCH), STRETCH * len(BAND_ROWS)))
        row, column = jnp.divmod(lots.argsort()[:, :STRETCH].ravel()[:n], STRETCH)
        column += jnp.arange(n) // STRETCH * STRETCH
        starts = CELL * jnp.stack([column - (n - 1) / 2, jnp.asarray(BAND_ROWS)[row]], -1)
        slots = CELL * jnp.stack([jnp.arange(n) - (n - 1) / 2, jnp.zeros(n)], -1)

        angle = jax.random.uniform(angle_key, maxval=2 * jnp.pi)
        turn = jnp.array([[jnp.cos(angle), jnp.sin(angle)], [-jnp.sin(angle), jnp.cos(angle)]])
        return jitter(jitter_key, starts) @ turn, slots @ turn
