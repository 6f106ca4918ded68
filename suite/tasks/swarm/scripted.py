"""Hand-written controllers. They see what the learners see, and ignore their neighbours."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from shiftbench.suite.core.spaces import Obs
from shiftbench.suite.tasks.swarm.physics import DAMPING, DT, MOVES, length
from shiftbench.suite.tasks.swarm.sensors import velocity_and_goal

_CLOSE_ENOUGH = 0.08
_ORBIT = 0.4


def go_to_goal(obs: Obs) -> Int[Array, " N"]:
    """Pushes along the axis on which coasting to a stop would miss the goal by most."""
    velocity, goal = velocity_and_goal(obs)
    miss = goal - velocity * DT / DAMPING
    return jnp.where(length(miss) < _CLOSE_ENOUGH, 0, _best_push(miss))


def circle_goal(obs: Obs) -> Int[Array, " N"]:
    """Circles the goal at full thrust."""
    _, goal = velocity_and_goal(obs)
    distance = length(goal)[:, None]
    tangent = jnp.stack([goal[:, 1], -goal[:, 0]], -1)
    return _best_push(tangent + goal * (distance / _ORBIT - 1))


def _best_push(direction: Float[Array, "N 2"]) -> Int[Array, " N"]:
    return 1 + (direction @ MOVES[1:].T).argmax(-1)
