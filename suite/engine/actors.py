"""A batch of episodes in progress, each with the policy's memory."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray, PyTree

from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.shift import Victim
from shiftbench.suite.engine.environment import Environment, Episode


class Actors(eqx.Module):
    """B episodes in progress and the policy's memory in each."""

    episodes: Episode
    memory: PyTree
    over: Bool[Array, " B"]


class Decision(NamedTuple):
    """What a policy gave in each episode of a batch."""

    memory: PyTree
    action: Array
    extras: PyTree = None


def fresh_actors(keys: PRNGKeyArray, env: Environment, policy: Policy, starts: PyTree) -> Actors:
    """Episodes that begin in the states `starts`."""
    memory = policy.initial_memory(env.spec.n_agents)

    def begin(key: PRNGKeyArray, start: PyTree) -> Actors:
        return Actors(env.begin(key, start, Victim(policy, memory)), memory, jnp.array(False))

    return jax.vmap(begin)(keys, starts)


def batch_of(shapes: PyTree, size: int) -> PyTree:
    """The shapes and types of `size` such values, stacked."""
    return jax.tree.map(lambda each: each.update(shape=(size, *each.shape)), shapes)


def where(condition: Bool[Array, "*batch"], chosen: PyTree, other: PyTree) -> PyTree:
    """`jnp.where` over pytrees whose leading axes are those of `condition`."""

    def select(a: Array, b: Array) -> Array:
        return jnp.where(jnp.expand_dims(condition, range(condition.ndim, a.ndim)), a, b)

    return jax.tree.map(select, chosen, other)
