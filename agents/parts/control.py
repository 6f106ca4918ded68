"""What the learners of single-agent continuous control share."""

from dataclasses import replace

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float
from pydantic import Field, PositiveFloat, PositiveInt

from shiftbench.agents.parts.tuned import TunedLearner
from shiftbench.suite.core.agent import Rollout, State
from shiftbench.suite.core.spaces import Box, Spec


class ControlLearner(TunedLearner[State]):
    envs: PositiveInt = 16
    """Environments that run side by side."""
    rollout: PositiveInt = 250
    """Steps of each environment in an iteration."""
    gamma: float = Field(0.99, ge=0, lt=1)
    """The discount that is learned with."""
    restart_after: PositiveInt | None = None
    """Cuts training episodes short after this many steps."""
    restart_below: float | None = None
    """A lower reward cuts a training episode short, for tasks where a poor policy runs away."""
    reward_knee: PositiveFloat | None = None
    """Rewards are learned as knee asinh(reward / knee), which grows as a logarithm beyond it."""

    def misfit(self, spec: Spec) -> str | None:
        if spec.n_agents == 1 and isinstance(spec.actions, Box):
            return None
        return "it needs a single agent with continuous actions"

    def rollout_shape(self, spec: Spec) -> tuple[int, int]:
        return self.rollout, self.envs

    def gives_up(self, time: Array, reward: Array) -> Array:
        return (time >= (self.restart_after or jnp.inf)) | self._ran_away(reward)

    def _ran_away(self, reward: Float[Array, "*batch N"]) -> Bool[Array, "*batch"]:
        return reward[..., 0] < (-jnp.inf if self.restart_below is None else self.restart_below)

    def shaped(self, rollout: Rollout) -> Rollout:
        """The rollout as it is learned from.

        Falling below `restart_below` counts as earning the last reward for ever. To bootstrap
        there instead would let the critic believe that running away is cheap.
        """
        lost, knee = self._ran_away(rollout.reward), self.reward_knee
        reward = rollout.reward if knee is None else knee * jnp.arcsinh(rollout.reward / knee)
        reward = jnp.where(lost[..., None], reward / (1 - self.gamma), reward)
        return replace(rollout, reward=reward, terminated=rollout.terminated | lost)


def bounds(spec: Spec) -> Box:
    assert isinstance(spec.actions, Box)
    return spec.actions
