"""The Target task."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from shiftbench.suite.tasks.swarm.arena import CELL, Points, grid_journeys, jitter, scatter
from shiftbench.suite.tasks.swarm.base import SwarmTask


class Target(SwarmTask):
    """Each agent reaches its own goal without touching the others."""

    version: ClassVar[int] = 1

    def place(self, key: PRNGKeyArray) -> tuple[Points, Points]:
        """No agent starts on its goal."""
        if self.arena == "constant-density":
            cell_key, start_key, goal_key = jax.random.split(key, 3)
            starts, goals = grid_journeys(cell_key, self.n_agents)
            return jitter(start_key, starts), jitter(goal_key, goals)
        starts, goals = scatter(key, self.n_agents, self.arena)
        on_goal = self.aim(starts, goals).arrived[:, None]
        inwards = jnp.where(starts > 0, -CELL, CELL)
        return starts, jnp.where(on_goal, starts + inwards, goals)
