"""The base class of the learners for single-agent continuous control."""

from dataclasses import replace

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float
from pydantic import Field, PositiveFloat, PositiveInt

from shiftbench.agents.parts.tuned import TunedLearner
from shiftbench.suite.core.agent import Rollout, State
from shiftbench.suite.core.spaces import Box, Spec


class ControlLearner(TunedLearner[State]):
    """A learner for one agent with continuous actions, with optional reward shaping."""

    envs: PositiveInt = 16
    """The number of parallel environments."""
    rollout: PositiveInt = 250
    """The number of steps that each environment takes in an iteration."""
    gamma: float = Field(0.99, ge=0, lt=1)
    """The discount factor used in training."""
    restart_after: PositiveInt | None = None
    """Training episodes are truncated after this many steps."""
    restart_below: float | None = None
    """A reward below this ends a training episode, for tasks where a poor policy diverges."""
    reward_knee: PositiveFloat | None = None
    """Training rewards become k asinh(reward / k) for this k, which compresses large ones."""

    def misfit(self, spec: Spec) -> str | None:
        if spec.n_agents == 1 and isinstance(spec.actions, Box):
            return None
        return "it needs a single agent with continuous actions"

    def rollout_shape(self, spec: Spec) -> tuple[int, int]:
        return self.rollout, self.envs

    def gives_up(self, time: Array, reward: Array) -> Array:
        return (time >= (self.restart_after or jnp.inf)) | self._diverged(reward)

    def _diverged(self, reward: Float[Array, "*batch N"]) -> Bool[Array, "*batch"]:
        return reward[..., 0] < (-jnp.inf if self.restart_below is None else self.restart_below)

    def shape_rewards(self, rollout: Rollout) -> Rollout:
        """Returns the rollout with `reward_knee` and `restart_below` applied to its rewards.

        Falling below `restart_below` counts as earning the last reward for ever. Bootstrapping
        there instead would let the critic believe that diverging is cheap.
        """
        diverged, knee = self._diverged(rollout.reward), self.reward_knee
        reward = rollout.reward if knee is None else knee * jnp.arcsinh(rollout.reward / knee)
        reward = jnp.where(diverged[..., None], reward / (1 - self.gamma), reward)
        return replace(rollout, reward=reward, terminated=rollout.terminated | diverged)


def bounds(spec: Spec) -> Box:
    """Returns the bounds of a task's continuous actions."""
    assert isinstance(spec.actions, Box)
    return spec.actions
