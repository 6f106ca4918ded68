"""The learning rate schedule and the parameter update that the gradient-based learners share.

An agent is told the fraction of its budget that is spent, not a number of steps, so the learning
rate is applied here and is no part of the optimiser.
"""

import optax
from jaxtyping import Array, Float, PyTree


def linear_decay(initial: float, final_fraction: float, progress: Float[Array, ""]) -> Array:
    """Returns a learning rate that falls linearly to `final_fraction` of `initial` in training."""
    return optax.linear_schedule(initial, final_fraction * initial, transition_steps=1)(progress)


def descend(parameters: PyTree, direction: PyTree, learning_rate: Array) -> PyTree:
    """Returns parameters - learning_rate * direction."""
    return optax.apply_updates(parameters, optax.tree.scale(-learning_rate, direction))
