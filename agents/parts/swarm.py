"""The base class of the learners for swarms."""

from pydantic import PositiveInt

from shiftbench.agents.parts.tuned import TunedLearner
from shiftbench.suite.core.agent import State
from shiftbench.suite.core.spaces import Spec


class SwarmLearner(TunedLearner[State]):
    """A learner for many agents with discrete actions, which collects whole episodes."""

    envs: PositiveInt = 16
    """The number of parallel environments, each of which plays one episode in an iteration."""

    def misfit(self, spec: Spec) -> str | None:
        return None if spec.discrete else "it needs discrete actions"

    def rollout_shape(self, spec: Spec) -> tuple[int, int]:
        return spec.horizon, self.envs
