"""A task under shifts and a time limit: what training and deployment both step."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from shiftbench.suite.interfaces import BaseTask, Obs, Outcome, Task
from shiftbench.suite.shifts import Shifts


class Episode(eqx.Module):
    """An episode in progress, and what its agents see now."""

    state: Any
    obs: Obs
    time: Int[Array, ""]
    score: Float[Array, ""]
    """The return so far, for each agent on average."""


class Environment(eqx.Module):
    """Shift strengths are arrays, so one compiled program serves a whole sweep over them."""

    task: BaseTask = eqx.field(static=True)
    horizon: int = eqx.field(static=True)
    obs_noise_var: Float[Array, ""]

    def __init__(self, task: BaseTask, shifts: Shifts, horizon: int) -> None:
        self.task = task
        self.horizon = horizon
        self.obs_noise_var = jnp.asarray(shifts.obs_noise_var, jnp.float32)

    def begin(self, key: PRNGKeyArray, state: Any) -> Episode:
        return Episode(state, self._observe(key, state), jnp.zeros((), int), jnp.zeros(()))

    def step(self, key: PRNGKeyArray, episode: Episode, action: Array) -> tuple[Episode, Outcome]:
        assert isinstance(self.task, Task)
        task_key, sensor_key = jax.random.split(key)
        state, outcome = self.task.step(task_key, episode.state, action)
        return self.arrive(sensor_key, episode, state, outcome), outcome

    def arrive(self, key: PRNGKeyArray, episode: Episode, state: Any, outcome: Outcome) -> Episode:
        """The half of a step that follows the simulator, whether compiled or on the host."""
        score = episode.score + self.task.discount**episode.time * outcome.reward.mean()
        return Episode(state, self._observe(key, state), episode.time + 1, score)

    def out_of_time(self, episode: Episode) -> Bool[Array, "*batch"]:
        return episode.time >= self.horizon

    def _observe(self, key: PRNGKeyArray, state: Any) -> Obs:
        readings = jax.lax.cond(
            self.obs_noise_var > 0,
            lambda clean: add_noise(key, clean, self.obs_noise_var),
            lambda clean: clean,
            self.task.sense(state),
        )
        return self.task.present(readings)


def add_noise(key: PRNGKeyArray, readings: PyTree, variance: Float[Array, ""]) -> PyTree:
    """Independent Gaussian noise on every float. Masks and discrete readings stay clean."""
    physical, discrete = eqx.partition(readings, eqx.is_inexact_array)
    vector, restore = ravel_pytree(physical)
    noise = jnp.sqrt(variance) * jax.random.normal(key, vector.shape, vector.dtype)
    return eqx.combine(restore(vector + noise), discrete)


def where(condition: Bool[Array, "*batch"], chosen: PyTree, other: PyTree) -> PyTree:
    """`jnp.where` over pytrees whose leading axes are those of `condition`."""

    def select(a: Array, b: Array) -> Array:
        return jnp.where(jnp.expand_dims(condition, range(condition.ndim, a.ndim)), a, b)

    return jax.tree.map(select, chosen, other)
