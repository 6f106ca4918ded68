"""The dynamics of the Multi-agent Particle Environment, in the order that JaxMARL integrates."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from shiftbench.suite.interfaces import NOMINAL, Scales
from shiftbench.suite.tasks.swarm.neighbours import Nearest, Pairs, fold

DT = 0.1
DAMPING = 0.25
CONTACT_FORCE = 100.0
CONTACT_MARGIN = 1e-3
RADIUS = 0.15
NEIGHBOURS = 4
MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]], np.float32)

# Beyond this distance the contact force is below 1e-14.
_FORCE_RANGE = 2 * RADIUS + 30 * CONTACT_MARGIN


class Surroundings(eqx.Module):
    """All that depends on pairs of agents, found in one pass over them."""

    nearest: Nearest
    force: Float[Array, "2 N"]
    contacts: Float[Array, " N"]

    def including(self, pairs: Pairs) -> "Surroundings":
        distance = jnp.sqrt(pairs.squared)
        overlap = CONTACT_MARGIN * jax.nn.softplus((2 * RADIUS - distance) / CONTACT_MARGIN)
        # Agents at the same point have no direction to push in, and feel no force.
        push = CONTACT_FORCE * overlap / jnp.maximum(distance, 1e-12)
        force = jnp.stack([(push * pairs.dx).sum(0), (push * pairs.dy).sum(0)])
        contacts = (distance < 2 * RADIUS).sum(0)
        return Surroundings(
            self.nearest.including(pairs), self.force - force, self.contacts + contacts
        )

    def reach(self) -> Float[Array, " N"]:
        return jnp.maximum(self.nearest.squared[-1], _FORCE_RANGE**2)


def survey(position: Float[Array, "N 2"], present: Bool[Array, " N"] | None = None) -> Surroundings:
    n = len(position)
    empty = Surroundings(Nearest.none(NEIGHBOURS, n), jnp.zeros((2, n)), jnp.zeros(n))
    return fold(Surroundings.including, Surroundings.reach, empty, position, among=present)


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
