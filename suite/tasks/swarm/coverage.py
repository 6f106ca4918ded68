"""The Coverage task."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from shiftbench.suite.tasks.swarm.arena import CELL, Points, grid_journeys, jitter, scatter
from shiftbench.suite.tasks.swarm.base import LANDMARK_RADIUS, Aims, SwarmTask
from shiftbench.suite.tasks.swarm.neighbours import NOBODY, nearest
from shiftbench.suite.tasks.swarm.sensors import Sighted


class Coverage(SwarmTask):
    """The swarm covers N unassigned landmarks, one agent on each."""

    version: ClassVar[int] = 1
    landmarks_in_sight: ClassVar[int] = 3

    def place(self, key: PRNGKeyArray) -> tuple[Points, Points]:
        if self.arena != "constant-density":
            return scatter(key, self.n_agents, self.arena)
        cell_key, start_key = jax.random.split(key)
        starts, cells = grid_journeys(cell_key, self.n_agents)
        # At the corners of cells, landmarks are out of reach of every start.
        return jitter(start_key, starts), cells + CELL / 2

    def aim(self, position: Points, landmarks: Points, present: Any = True) -> Aims:
        """An agent's goal is the landmark that it holds, or else the nearest that nobody holds.

        An agent on its nearest landmark claims it, and the closest claimant holds it. So each
        holds at most one, and the share of agents that have arrived is the share covered.
        """
        agents = jnp.arange(self.n_agents)
        sight = nearest(position, landmarks, self.landmarks_in_sight)
        # In a swarm with fewer landmarks than can be in sight, the nearest is seen again.
        seen = jnp.where(sight.found, sight.points, sight.points[:, :1])
        claimed, squared = seen[:, 0], jnp.where(present, sight.squared[0], jnp.inf)
        closest = jax.ops.segment_min(squared, claimed, self.n_agents)
        claims = (squared < LANDMARK_RADIUS**2) & (squared == closest[claimed])
        holder = jnp.full(self.n_agents, NOBODY).at[claimed].min(jnp.where(claims, agents, NOBODY))

        holds = holder[claimed] == agents
        free = nearest(position, landmarks, 1, among=holder == NOBODY).points[:, 0]
        taken = (holder[seen] != NOBODY) & (holder[seen] != agents[:, None])
        sighted = Sighted(landmarks[seen] - position[:, None], taken)
        return Aims(landmarks[jnp.where(holds, claimed, free)], holds, sighted)
