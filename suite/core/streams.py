"""Random streams. Each derives from a number and a role, never from a place in a scenario."""

import zlib
from enum import IntEnum

import jax
from jaxtyping import Array, PRNGKeyArray


class Role(IntEnum):
    """The values are part of every result: add to them, and never renumber."""

    AGENT_INIT = 0
    TRAINING = 1
    EPISODE_START = 2
    EPISODE_STEPS = 3
    POLICY = 4
    TRACKING = 5
    ADVERSARY = 6


def key(number: int | Array, role: Role) -> PRNGKeyArray:
    """The stream of a seed or of an evaluation episode."""
    # On a CPU, each use of the default generator is a loop, and programs compile 1.5 times slower.
    return jax.random.fold_in(jax.random.key(int(role), impl="philox4x32"), number)


def named(parent: PRNGKeyArray, name: str) -> PRNGKeyArray:
    """The stream of a name, so that adding a shift changes no other's draws."""
    return jax.random.fold_in(parent, zlib.crc32(name.encode()))
