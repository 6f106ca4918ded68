"""The real-valued part of a task's readings, as one vector or as a row for each agent."""

from collections.abc import Callable
from itertools import accumulate

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PyTree

from shiftbench.suite.core.task import BaseTask


def as_vector(readings: PyTree) -> tuple[Float[Array, " R"], Callable[[Array], PyTree]]:
    """The floats as one vector, and the way back. Masks and discrete readings are left out."""
    physical, discrete = eqx.partition(readings, eqx.is_inexact_array)
    vector, restore = ravel_pytree(physical)
    return vector, lambda changed: eqx.combine(restore(changed), discrete)


def by_agent(readings: PyTree, n: int) -> tuple[Float[Array, "N F"], Callable[[Array], PyTree]]:
    """The floats with one row an agent, and the way back."""
    physical, discrete = eqx.partition(readings, eqx.is_inexact_array)
    fields, structure = jax.tree.flatten(physical)
    ends = list(accumulate(field.size // n for field in fields))

    def restore(rows: Array) -> PyTree:
        parts = zip(jnp.split(rows, ends[:-1], 1), fields, strict=True)
        shaped = [part.reshape(field.shape).astype(field.dtype) for part, field in parts]
        return eqx.combine(jax.tree.unflatten(structure, shaped), discrete)

    return jnp.concatenate([field.reshape(n, -1) for field in fields], 1), restore


def count_readings(task: BaseTask) -> int:
    """The number of real-valued readings that each agent has."""
    fields = jax.tree.leaves(jax.eval_shape(task.sense, task.blank_state()))
    real = (each.size for each in fields if jnp.issubdtype(each.dtype, jnp.inexact))
    return sum(real) // task.spec.n_agents
