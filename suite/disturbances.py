"""Each shift of a signal, written once for both tracks, for training and for deployment."""

import zlib
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from shiftbench.suite.interfaces import Box, Obs, Spec

Strength = Float[Array, ""]
Time = Int[Array, ""]


class Disturbance(eqx.Module):
    """Changes a signal at each step, and may remember something through an episode."""

    def begin(self, key: PRNGKeyArray, signal: PyTree) -> PyTree:
        """The memory at the start of an episode."""
        return None

    @abstractmethod
    def __call__(self, key: PRNGKeyArray, memory: Any, time: Time, signal: Any) -> tuple[Any, Any]:
        """The next memory, and the disturbed signal."""


class Chain(eqx.Module):
    """The disturbances of one signal, in order. Each draws from a stream of its own name."""

    names: tuple[str, ...] = eqx.field(static=True)
    links: tuple[Disturbance, ...]

    def begin(self, key: PRNGKeyArray, signal: PyTree) -> tuple[PyTree, ...]:
        pairs = zip(self.names, self.links, strict=True)
        return tuple(link.begin(stream(key, f"{name} begins"), signal) for name, link in pairs)

    def __call__(self, key: PRNGKeyArray, memory: Any, time: Time, signal: Any) -> tuple[Any, Any]:
        kept = []
        for name, link, own in zip(self.names, self.links, memory, strict=True):
            own, signal = link(stream(key, name), own, time, signal)
            kept.append(own)
        return tuple(kept), signal


def stream(key: PRNGKeyArray, name: str) -> PRNGKeyArray:
    """So that adding a shift changes no other's draws. Stored results fix obs_noise_var's."""
    return key if name == "obs_noise_var" else jax.random.fold_in(key, zlib.crc32(name.encode()))


def floats(signal: PyTree) -> tuple[Float[Array, " F"], Callable[[Array], PyTree]]:
    """The signal's floats as a vector, and the way back. Masks and discrete parts stay clean."""
    physical, discrete = eqx.partition(signal, eqx.is_inexact_array)
    vector, restore = ravel_pytree(physical)
    return vector, lambda changed: eqx.combine(restore(changed), discrete)


class GaussianNoise(Disturbance):
    variance: Strength

    def __call__(self, key: PRNGKeyArray, memory: None, time: Time, signal: Any) -> tuple[Any, Any]:
        def noisy() -> PyTree:
            vector, restore = floats(signal)
            noise = jax.random.normal(key, vector.shape, vector.dtype)
            return restore(vector + jnp.sqrt(self.variance) * noise)

        return None, jax.lax.cond(self.variance > 0, noisy, lambda: signal)


class UniformNoise(Disturbance):
    half_width: Strength

    def __call__(self, key: PRNGKeyArray, memory: None, time: Time, signal: Any) -> tuple[Any, Any]:
        vector, restore = floats(signal)
        noise = jax.random.uniform(key, vector.shape, minval=-1)
        return None, restore(vector + self.half_width * noise)


class CorrelatedNoise(Disturbance):
    """A stationary Gaussian AR(1) process on each sensor."""

    variance: Strength
    correlation: Strength

    def begin(self, key: PRNGKeyArray, signal: PyTree) -> Array:
        return jax.random.normal(key, floats(signal)[0].shape)

    def __call__(self, key: PRNGKeyArray, memory: Any, time: Time, signal: Any) -> tuple[Any, Any]:
        vector, restore = floats(signal)
        fresh = jnp.sqrt(1 - self.correlation**2) * jax.random.normal(key, vector.shape)
        noise = self.correlation * memory + fresh
        return noise, restore(vector + jnp.sqrt(self.variance) * noise)


class Bias(Disturbance):
    offset: Strength

    def __call__(self, key: PRNGKeyArray, memory: None, time: Time, signal: Any) -> tuple[Any, Any]:
        vector, restore = floats(signal)
        return None, restore(vector + self.offset)


class Dropout(Disturbance):
    chance: Strength

    def begin(self, key: PRNGKeyArray, signal: PyTree) -> Array:
        return jax.random.uniform(key, floats(signal)[0].shape) < self.chance

    def __call__(self, key: PRNGKeyArray, memory: Any, time: Time, signal: Any) -> tuple[Any, Any]:
        vector, restore = floats(signal)
        return memory, restore(jnp.where(memory, 0, vector))


class Delay(Disturbance):
    """Until the delay has passed, it repeats the signal that the episode began with."""

    steps: int = eqx.field(static=True)

    def begin(self, key: PRNGKeyArray, signal: PyTree) -> PyTree:
        return jax.tree.map(lambda field: jnp.repeat(field[None], self.steps, 0), signal)

    def __call__(self, key: PRNGKeyArray, memory: Any, time: Time, signal: Any) -> tuple[Any, Any]:
        slot = time % self.steps
        ring = jax.tree.map(lambda ring, field: ring.at[slot].set(field), memory, signal)
        return ring, jax.tree.map(lambda ring: ring[slot], memory)


class Distractors(Disturbance):
    count: int = eqx.field(static=True)

    def __call__(self, key: PRNGKeyArray, memory: None, time: Time, signal: Obs) -> tuple[Any, Obs]:
        noise = jax.random.normal(key, (len(signal.own), self.count))
        return None, replace(signal, own=jnp.concatenate([signal.own, noise], -1))


class MessageLoss(Disturbance):
    """Loses neighbours and announcements. The nearest that is heard still comes first."""

    chance: Strength

    def __call__(self, key: PRNGKeyArray, memory: None, time: Time, signal: Obs) -> tuple[Any, Obs]:
        heard = signal.mask & (jax.random.uniform(key, signal.mask.shape) >= self.chance)
        order = jnp.arange(len(heard))[:, None], jnp.argsort(~heard, stable=True)
        neighbours = jnp.where(heard[..., None], signal.neighbours, 0)
        lost = jax.random.uniform(stream(key, "broadcast"), (len(heard),)) < self.chance
        return None, replace(signal, neighbours=neighbours[order], mask=heard[order]).silenced(lost)


class ActionDisturbance(Disturbance):
    chance: Strength
    spec: Spec = eqx.field(static=True)

    def replaced(self, chosen: Bool[Array, " N"], other: Array, action: Array) -> Array:
        return jnp.where(chosen[:, None] if action.ndim > 1 else chosen, other, action)

    def at_random(self, key: PRNGKeyArray) -> Array:
        return self.spec.actions.sample(key, self.spec.n_agents)


class Replacement(ActionDisturbance):
    def __call__(self, key: PRNGKeyArray, memory: None, time: Time, signal: Any) -> tuple[Any, Any]:
        choice_key, action_key = jax.random.split(key)
        chosen = jax.random.uniform(choice_key, (self.spec.n_agents,)) < self.chance
        return None, self.replaced(chosen, self.at_random(action_key), signal)


class RandomAgents(ActionDisturbance):
    def begin(self, key: PRNGKeyArray, signal: PyTree) -> Array:
        return _pick(key, self.spec.n_agents, self.chance)

    def __call__(self, key: PRNGKeyArray, memory: Any, time: Time, signal: Any) -> tuple[Any, Any]:
        return memory, self.replaced(memory, self.at_random(key), signal)


class Failures(ActionDisturbance):
    horizon: int = eqx.field(static=True)

    def begin(self, key: PRNGKeyArray, signal: PyTree) -> Array:
        return _last_steps(key, self.spec.n_agents, self.chance, self.horizon)

    def __call__(self, key: PRNGKeyArray, memory: Any, time: Time, signal: Any) -> tuple[Any, Any]:
        return memory, self.replaced(time >= memory, jnp.zeros_like(signal), signal)


class Departures(Disturbance):
    """Its signal says which agents are present."""

    share: Strength
    horizon: int = eqx.field(static=True)

    def begin(self, key: PRNGKeyArray, signal: Array) -> Array:
        return _last_steps(key, len(signal), self.share, self.horizon)

    def __call__(self, key: PRNGKeyArray, memory: Any, time: Time, signal: Any) -> tuple[Any, Any]:
        return memory, signal & (time < memory)


def bounded(spec: Spec, action: Array) -> Array:
    """An action as the task would take it, so that overshooting a bound absorbs no noise."""
    if isinstance(spec.actions, Box):
        return jnp.clip(action, jnp.array(spec.actions.low), jnp.array(spec.actions.high))
    return action.astype(int).clip(0, spec.action_count - 1)


def _pick(key: PRNGKeyArray, n: int, share: Strength) -> Bool[Array, " N"]:
    """share x N agents, rounded up or down at random so that the mean is exact."""
    order_key, rounding_key = jax.random.split(key)
    return jax.random.permutation(order_key, n) < jnp.floor(
        share * n + jax.random.uniform(rounding_key)
    )


def _last_steps(key: PRNGKeyArray, n: int, share: Strength, horizon: int) -> Int[Array, " N"]:
    """How many steps each agent takes part in: for those picked, any number short of all."""
    pick_key, time_key = jax.random.split(key)
    early = jax.random.randint(time_key, (n,), 0, horizon)
    return jnp.where(_pick(pick_key, n, share), early, horizon)
