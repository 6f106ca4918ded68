"""What the learners of swarms share."""

from pydantic import PositiveInt

from shiftbench.agents.parts.tuned import TunedLearner
from shiftbench.suite.core.agent import State
from shiftbench.suite.core.spaces import Spec


class SwarmLearner(TunedLearner[State]):
    envs: PositiveInt = 16
    """Episodes collected in an iteration."""

    def misfit(self, spec: Spec) -> str | None:
        return None if spec.discrete else "it needs discrete actions"

    def rollout_shape(self, spec: Spec) -> tuple[int, int]:
        return spec.horizon, self.envs
