"""What the learners of single-agent continuous control share."""

import jax.numpy as jnp
from jaxtyping import Array
from pydantic import Field, PositiveFloat, PositiveInt

from shiftbench.suite.interfaces import Box, Learner, Spec, State


class ControlLearner(Learner[State]):
    envs: PositiveInt = 16
    """Environments that run side by side."""
    rollout: PositiveInt = 250
    """Steps of each environment in an iteration."""
    gamma: float = Field(0.99, ge=0, lt=1)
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

    def gives_up(self, reward: Array) -> Array:
        return reward[0] < (-jnp.inf if self.restart_below is None else self.restart_below)

    def shaped(self, reward: Array) -> Array:
        knee = self.reward_knee
        return reward if knee is None else knee * jnp.arcsinh(reward / knee)


def bounds(spec: Spec) -> Box:
    assert isinstance(spec.actions, Box)
    return spec.actions
