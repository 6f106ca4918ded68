"""Shifts of teammates: agents that fail, act at random, leave or go unheard."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from shiftbench.suite.core import streams
from shiftbench.suite.core.options import Share
from shiftbench.suite.core.shift import Shift, ShiftContext
from shiftbench.suite.core.spaces import Obs, Spec
from shiftbench.suite.core.task import BaseTask
from shiftbench.suite.shifts.actions import replaced


class ShareOfSwarm(Shift):
    """A shift that picks a share of the agents for each episode."""

    strength: Share = 0.0

    def misfit(self, task: BaseTask) -> str | None:
        alone = task.spec.n_agents == 1 and not task.spec.neighbours
        return "it has a single agent" if alone else None

    def pick(self, key: PRNGKeyArray, n: int) -> Bool[Array, " N"]:
        """The share of `n` agents, rounded up or down at random so that the mean is exact."""
        order_key, rounding_key = jax.random.split(key)
        count = jnp.floor(self.strength * n + jax.random.uniform(rounding_key))
        return jax.random.permutation(order_key, n) < count

    def last_steps(self, key: PRNGKeyArray, context: ShiftContext) -> Int[Array, " N"]:
        """How many steps each agent takes part in: for those picked, any number short of all."""
        n, (pick_key, time_key) = context.spec.n_agents, jax.random.split(key)
        early = jax.random.randint(time_key, (n,), 0, context.horizon)
        return jnp.where(self.pick(pick_key, n), early, context.horizon)


class RandomAgents(ShareOfSwarm):
    """The share of a swarm that acts at random throughout."""

    acts_on, order = "action", 700

    def initial_memory(self, key: PRNGKeyArray, signal: Array, context: ShiftContext) -> Array:
        return self.pick(key, len(signal))

    def apply(
        self, key: PRNGKeyArray, memory: Array, signal: Array, context: ShiftContext
    ) -> tuple[Array, Array]:
        return memory, replaced(memory, context.spec.actions.sample(key, len(signal)), signal)


class Failures(ShareOfSwarm):
    """The share of a swarm that stops acting in mid-episode."""

    acts_on, order = "action", 710

    def initial_memory(self, key: PRNGKeyArray, signal: Array, context: ShiftContext) -> Array:
        return self.last_steps(key, context)

    def apply(
        self, key: PRNGKeyArray, memory: Array, signal: Array, context: ShiftContext
    ) -> tuple[Array, Array]:
        idle = context.spec.actions.idle(len(signal))
        return memory, replaced(context.time >= memory, idle, signal)


class Departures(ShareOfSwarm):
    """The share of a swarm that vanishes in mid-episode."""

    acts_on = "presence"

    def initial_memory(self, key: PRNGKeyArray, signal: Array, context: ShiftContext) -> Array:
        return self.last_steps(key, context)

    def apply(
        self, key: PRNGKeyArray, memory: Array, signal: Array, context: ShiftContext
    ) -> tuple[Array, Array]:
        return memory, signal & (context.time < memory)


class MessageLoss(Shift):
    """The chance that a neighbour, or an announcement to the swarm, goes unheard at a step.

    The nearest neighbour that is heard still comes first.
    """

    acts_on, order = "observation", 300

    strength: Share = 0.0

    def misfit(self, task: BaseTask) -> str | None:
        heard = "message_loss" in task.own_shifts and task.spec.n_agents > 1
        return None if heard else "its agents hear no neighbours"

    def change_spec(self, spec: Spec) -> Spec:
        return replace(spec, lossy_broadcast=True)

    def apply(
        self, key: PRNGKeyArray, memory: None, signal: Obs, context: ShiftContext
    ) -> tuple[None, Obs]:
        heard = signal.mask & (jax.random.uniform(key, signal.mask.shape) >= self.strength)
        order = jnp.arange(len(heard))[:, None], jnp.argsort(~heard, stable=True)
        neighbours = jnp.where(heard[..., None], signal.neighbours, 0)
        lost = jax.random.uniform(streams.named(key, "broadcast"), (len(heard),)) < self.strength
        return None, replace(signal, neighbours=neighbours[order], mask=heard[order]).silenced(lost)
