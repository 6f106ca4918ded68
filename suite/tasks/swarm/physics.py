"""The dynamics of the Multi-agent Particle Environment, in the order that JaxMARL integrates."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from shiftbench.suite.core.task import NOMINAL, Scales
from shiftbench.suite.tasks.swarm.neighbours import Nearest, Pairs, fold, nearest, reduce_rows

DT = 0.1
DAMPING = 0.25
CONTACT_FORCE = 100.0
CONTACT_MARGIN = 1e-3
RADIUS = 0.15
NEIGHBOURS = 4
MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]], np.float32)

# Beyond this distance the contact force rounds to zero.
_FORCE_RANGE = 2 * RADIUS + 17 * CONTACT_MARGIN


class Touches(eqx.Module):
    force: Float[Array, "2 N"]
    contacts: Float[Array, " N"]

    def including(self, pairs: Pairs) -> "Touches":
        distance = jnp.sqrt(pairs.squared)
        depth = 2 * RADIUS - distance
        # Softplus, written out: a CPU vectorises log, but not the log1p in `jax.nn.softplus`.
        rounding = jnp.log(1 + jnp.exp(-jnp.abs(depth) / CONTACT_MARGIN))
        overlap = jnp.maximum(depth, 0) + CONTACT_MARGIN * rounding
        # Agents at the same point have no direction to push in, and feel no force.
        push = CONTACT_FORCE * overlap / jnp.maximum(distance, 1e-12)
        terms = push * pairs.dx, push * pairs.dy, (depth > 0).astype(float)
        x, y, contacts = reduce_rows(partial(jax.tree.map, jnp.add), (0.0,) * 3, terms)
        return Touches(self.force - jnp.stack([x, y]), self.contacts + contacts)


class Surroundings(eqx.Module):
    """All that depends on pairs of agents."""

    nearest: Nearest
    force: Float[Array, "2 N"]
    contacts: Float[Array, " N"]


def survey(position: Float[Array, "N 2"], present: Bool[Array, " N"] | None = None) -> Surroundings:
    """Only in a crowd can more than the nearest few touch an agent, and need another search."""
    near = nearest(position, None, NEIGHBOURS, present)
    untouched = Touches(jnp.zeros_like(position.T), jnp.zeros(len(position)))
    dx, dy = (axis[near.points.T] - axis for axis in position.T)
    touches = untouched.including(Pairs(dx, dy, near.squared, near.index, whole=True))

    def search(state: tuple[Array, Touches]) -> tuple[Array, Touches]:
        # The barrier keeps the compiler from moving the work out of the loop.
        points, _ = jax.lax.optimization_barrier((position, state))
        found = fold(Touches.including, lambda _: _FORCE_RANGE**2, untouched, points, None, present)
        return jnp.array(False), found

    if len(position) - 1 > NEIGHBOURS:
        # Under vmap, `cond` would always search. A loop runs only if some swarm is crowded.
        crowded = (near.squared[-1] < _FORCE_RANGE**2).any()
        _, touches = jax.lax.while_loop(lambda state: state[0], search, (crowded, touches))
    return Surroundings(near, touches.force, touches.contacts)


class Bodies(eqx.Module):
    """N discs of unit mass."""

    position: Float[Array, "N 2"]
    velocity: Float[Array, "N 2"]
    last_action: Int[Array, " N"]
    surroundings: Surroundings
    present: Bool[Array, " N"]
    """A disc that has left is at rest, and neither touches nor is sensed by any other."""

    @staticmethod
    def at_rest(position: Float[Array, "N 2"]) -> "Bodies":
        still = jnp.zeros(len(position), int)
        return Bodies(position, jnp.zeros_like(position), still, survey(position), still == 0)

    def step(
        self,
        action: Int[Array, " N"],
        acceleration: float,
        max_speed: float | None,
        scales: Scales = NOMINAL,
    ) -> "Bodies":
        """The position advances with the old velocity."""
        force = acceleration * scales.motor * jnp.asarray(MOVES)[action] + self.surroundings.force.T
        position = self.position + DT * self.velocity
        kept = jnp.maximum(1 - DAMPING * scales.damping, 0)
        velocity = (kept * self.velocity + DT / scales.mass * force) * self.present[:, None]
        if max_speed is not None:
            velocity *= max_speed / jnp.maximum(length(velocity), max_speed)[:, None]
        return Bodies(
            position, velocity, action.astype(int), survey(position, self.present), self.present
        )


def length(vectors: Float[Array, "*batch 2"]) -> Float[Array, "*batch"]:
    """Never quite zero, so that dividing by it and differentiating it are safe."""
    return jnp.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2 + 1e-12)
