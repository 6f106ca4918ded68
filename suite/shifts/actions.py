"""Shifts of the actions that are carried out, and of the rewards that they earn."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from shiftbench.suite.core.options import Share
from shiftbench.suite.core.shift import Shift, ShiftContext
from shiftbench.suite.core.task import BaseTask
from shiftbench.suite.shifts.common import Delay, GaussianNoise


def replaced(chosen: Bool[Array, " N"], other: Array, action: Array) -> Array:
    """The actions, with `other` in place of those of the chosen agents."""
    return jnp.where(chosen[:, None] if action.ndim > 1 else chosen, other, action)


class ActionDelay(Delay):
    """Steps by which actions take effect late."""

    acts_on = "action"


class Repetition(Shift):
    """The chance that an agent's previous action is repeated in place of its new one."""

    acts_on, order = "action", 150

    strength: Share = 0.0

    def initial_memory(self, key: PRNGKeyArray, signal: Array, context: ShiftContext) -> Array:
        return signal

    def apply(
        self, key: PRNGKeyArray, memory: Array, signal: Array, context: ShiftContext
    ) -> tuple[Array, Array]:
        action = replaced(jax.random.uniform(key, (len(signal),)) < self.strength, memory, signal)
        return action, action


class ActionNoise(GaussianNoise):
    """Variance of Gaussian noise on continuous actions."""

    acts_on, order = "action", 200

    def misfit(self, task: BaseTask) -> str | None:
        return "its actions are discrete; use action_replace" if task.spec.discrete else None


class Replacement(Shift):
    """The chance that a random action replaces the chosen one."""

    acts_on, order = "action", 300

    strength: Share = 0.0

    def apply(
        self, key: PRNGKeyArray, memory: None, signal: Array, context: ShiftContext
    ) -> tuple[None, Array]:
        choice_key, action_key = jax.random.split(key)
        chosen = jax.random.uniform(choice_key, (len(signal),)) < self.strength
        return None, replaced(chosen, context.spec.actions.sample(action_key, len(signal)), signal)


class RewardNoise(GaussianNoise):
    """Variance of Gaussian noise on rewards in training."""

    acts_on = "reward"
