"""What an agent of a swarm senses, and the features that every learner is given."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from shiftbench.suite.core.spaces import Obs
from shiftbench.suite.tasks.swarm.physics import MOVES, RADIUS, Bodies, length

OWN_WIDTH = 5
LANDMARK_WIDTH = 3
NEIGHBOUR_WIDTH = 5 + len(MOVES)
BROADCAST_WIDTH = 4 + len(MOVES)

_NEARNESS_SCALE = 0.2
_FULL_HEADING = 0.5
_FARTHEST = 3.0


class Sighted(eqx.Module):
    """The S landmarks nearest to each agent."""

    offset: Float[Array, "N S 2"]
    taken: Bool[Array, "N S"]
    """Whether another agent holds the landmark."""


class Readings(eqx.Module):
    """Lengths and velocities in physical units; offsets point away from the agent."""

    position: Float[Array, "N 2"]
    velocity: Float[Array, "N 2"]
    last_action: Int[Array, " N"]
    goal_offset: Float[Array, "N 2"]
    landmarks: Sighted | None
    neighbour_offset: Float[Array, "N K 2"]
    neighbour_velocity: Float[Array, "N K 2"]
    neighbour_action: Int[Array, "N K"]
    mask: Bool[Array, "N K"]


def read(bodies: Bodies, goal: Float[Array, "N 2"], landmarks: Sighted | None) -> Readings:
    nearest = bodies.surroundings.nearest
    return Readings(
        position=bodies.position,
        velocity=bodies.velocity,
        last_action=bodies.last_action,
        goal_offset=goal - bodies.position,
        landmarks=landmarks,
        neighbour_offset=bodies.position[nearest.points] - bodies.position[:, None],
        neighbour_velocity=bodies.velocity[nearest.points] - bodies.velocity[:, None],
        neighbour_action=bodies.last_action[nearest.points],
        mask=nearest.found,
    )


def features(readings: Readings) -> Obs:
    """Features of order 1. A neighbour's fade with its distance, so a far one looks like none."""
    distance = length(readings.goal_offset)[:, None]
    own = [2 * readings.velocity, 2 * _heading(readings.goal_offset), distance.clip(max=_FARTHEST)]
    if readings.landmarks is not None:
        sighted = [_heading(readings.landmarks.offset), readings.landmarks.taken[..., None]]
        own.append(jax.lax.collapse(jnp.concatenate(sighted, -1), 1))

    gap = length(readings.neighbour_offset)[..., None]
    # The floor keeps the previous action of a very distant neighbour from rounding to zero.
    fading = ((2 * RADIUS - gap) / _NEARNESS_SCALE).clip(-50, 0)
    nearness = jnp.exp(fading) * readings.mask[..., None]
    neighbours = [
        3 * nearness * readings.neighbour_offset / gap,
        3 * nearness * readings.neighbour_velocity,
        3 * nearness,
        nearness * jax.nn.one_hot(readings.neighbour_action, len(MOVES)),
    ]
    action = jax.nn.one_hot(readings.last_action, len(MOVES))
    broadcast = [readings.position, 2 * readings.velocity, action]
    return Obs(
        own=jnp.concatenate(own, -1),
        neighbours=jnp.concatenate(neighbours, -1),
        mask=readings.mask,
        broadcast=jnp.concatenate(broadcast, -1),
    )


def velocity_and_goal(obs: Obs) -> tuple[Float[Array, "N 2"], Float[Array, "N 2"]]:
    """Undoes the scaling of `features`. The goal's offset is exact within a distance of 3."""
    return obs.own[:, :2] / 2, obs.own[:, 2:4] / 2 * jnp.maximum(obs.own[:, 4:5], _FULL_HEADING)


def _heading(offset: Float[Array, "*batch 2"]) -> Float[Array, "*batch 2"]:
    """A unit vector from afar, which shrinks to zero on arrival."""
    return offset / jnp.maximum(length(offset), _FULL_HEADING)[..., None]
