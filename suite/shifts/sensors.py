"""Shifts of what agents observe."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from pydantic import Field

from shiftbench.suite.core.options import Share
from shiftbench.suite.core.shift import Count, Shift, ShiftContext, Size
from shiftbench.suite.core.spaces import Obs, Spec
from shiftbench.suite.shifts.common import Delay, GaussianNoise


class SensorDelay(Delay):
    """Steps by which observations arrive late."""

    acts_on = "readings"


class SensorNoise(GaussianNoise):
    """Variance of Gaussian noise on every sensor."""

    acts_on, order, always_compiled = "sensors", 200, True


class UniformNoise(Shift):
    """Half-width of uniform noise on every sensor."""

    acts_on, order = "sensors", 210

    strength: Size = 0.0

    def apply(
        self, key: PRNGKeyArray, memory: None, signal: Array, context: ShiftContext
    ) -> tuple[None, Array]:
        return None, signal + self.strength * jax.random.uniform(key, signal.shape, minval=-1)


class CorrelatedNoise(Shift):
    """Variance of sensor noise that drifts over time.

    It is a stationary Gaussian AR(1) process on each sensor.
    """

    acts_on, order = "sensors", 220

    strength: Size = 0.0
    obs_correlation: Share = 0.9
    """The correlation of the drifting noise from one step to the next."""

    def initial_memory(self, key: PRNGKeyArray, signal: Array, context: ShiftContext) -> Array:
        return jax.random.normal(key, signal.shape)

    def apply(
        self, key: PRNGKeyArray, memory: Array, signal: Array, context: ShiftContext
    ) -> tuple[Array, Array]:
        fresh = jnp.sqrt(1 - self.obs_correlation**2) * jax.random.normal(key, signal.shape)
        noise = self.obs_correlation * memory + fresh
        return noise, signal + jnp.sqrt(self.strength) * noise


class Bias(Shift):
    """A constant added to every sensor."""

    acts_on, order = "sensors", 230

    strength: float = Field(0.0, ge=-1e12, le=1e12)

    def apply(
        self, key: PRNGKeyArray, memory: None, signal: Array, context: ShiftContext
    ) -> tuple[None, Array]:
        return None, signal + self.strength


class Stuck(Shift):
    """The chance that a sensor sticks at the value that it has when the shift begins."""

    acts_on, order = "sensors", 700

    strength: Share = 0.0

    def initial_memory(
        self, key: PRNGKeyArray, signal: Array, context: ShiftContext
    ) -> tuple[Array, Array]:
        return jax.random.uniform(key, signal.shape) < self.strength, signal

    def apply(
        self, key: PRNGKeyArray, memory: tuple[Array, Array], signal: Array, context: ShiftContext
    ) -> tuple[tuple[Array, Array], Array]:
        stuck, last = memory
        read = jnp.where(stuck & (context.time > 0), last, signal)
        return (stuck, read), read


class Dropout(Shift):
    """The chance that a sensor reads 0 for a whole episode."""

    acts_on, order = "sensors", 710

    strength: Share = 0.0

    def initial_memory(self, key: PRNGKeyArray, signal: Array, context: ShiftContext) -> Array:
        return jax.random.uniform(key, signal.shape) < self.strength

    def apply(
        self, key: PRNGKeyArray, memory: Array, signal: Array, context: ShiftContext
    ) -> tuple[Array, Array]:
        return memory, jnp.where(memory, 0, signal)


class Distractors(Shift):
    """Coordinates of pure noise appended to the observation.

    A range appends as many as its upper end, of which those beyond the episode's draw are 0.
    """

    acts_on, order = "observation", 900

    strength: Count = 0

    def change_spec(self, spec: Spec) -> Spec:
        names = (f"distractor {number + 1}" for number in range(self.strength))
        return replace(
            spec,
            own_width=spec.own_width + self.strength,
            names=(*spec.coordinates, *names),
            scripted=spec.scripted and _WithoutDistractors(spec.scripted, spec.own_width),
        )

    def apply(
        self, key: PRNGKeyArray, memory: None, signal: Obs, context: ShiftContext
    ) -> tuple[None, Obs]:
        noise = jax.random.normal(key, (len(signal.own), context.largest))
        noise = jnp.where(jnp.arange(context.largest) < self.strength, noise, 0)
        return None, replace(signal, own=jnp.concatenate([signal.own, noise], -1))


@dataclass(frozen=True)
class _WithoutDistractors:
    controller: Callable[[Obs], Array]
    width: int

    def __call__(self, obs: Obs) -> Array:
        return self.controller(replace(obs, own=obs.own[:, : self.width]))
