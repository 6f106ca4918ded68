"""The Move task."""

from collections.abc import Callable
from typing import ClassVar

import jax
from jaxtyping import Array, Float, PRNGKeyArray

from shiftbench.suite.core.spaces import Metrics, Obs
from shiftbench.suite.tasks.swarm.arena import Points, grid_journeys, jitter, scatter
from shiftbench.suite.tasks.swarm.base import Aims, Swarm, SwarmTask
from shiftbench.suite.tasks.swarm.physics import Bodies, length
from shiftbench.suite.tasks.swarm.scripted import circle_goal

MAX_SPEED = 0.65
SPEED_REWARD = 0.1
RANGE = 1.0


class Move(SwarmTask):
    """Each agent keeps moving fast near its start without touching the others.

    Speed pays only within RANGE of the start. Without that the swarm could drift apart or in one
    line for ever, and walls would matter less the larger it grew.
    """

    version: ClassVar[int] = 1
    acceleration: ClassVar[float] = 5.0
    max_speed: ClassVar[float | None] = MAX_SPEED
    controller: ClassVar[Callable[[Obs], Array]] = circle_goal

    def place(self, key: PRNGKeyArray) -> tuple[Points, Points]:
        """An agent's landmark is its start."""
        if self.arena == "constant-density":
            cell_key, start_key = jax.random.split(key)
            starts = jitter(start_key, grid_journeys(cell_key, self.n_agents)[0])
        else:
            starts, _ = scatter(key, self.n_agents, self.arena)
        return starts, starts

    def gain(self, before: Swarm, bodies: Bodies, aims: Aims) -> Float[Array, " N"]:
        in_range = length(aims.goal - bodies.position) < RANGE
        return SPEED_REWARD * in_range * length(bodies.velocity) / MAX_SPEED

    def metrics(self, state: Swarm) -> Metrics:
        """There is nowhere to arrive, so success and the arrival metrics do not apply."""
        shared = super().metrics(state)
        return {name: shared[name] for name in ("collisions", "speed")}
