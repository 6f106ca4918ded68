"""What an agent and its policy must provide.

Everything is pure and unbatched: one episode with N agents. The harness adds the batch axes.
"""

from abc import abstractmethod
from inspect import isfunction
from typing import Any, ClassVar, Generic, TypeVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from shiftbench.suite.core.jax_settings import full_precision
from shiftbench.suite.core.options import Options
from shiftbench.suite.core.spaces import Metrics, Obs, Spec

State = TypeVar("State")


class Rollout(eqx.Module):
    """T consecutive steps of B environments. An episode may end anywhere in it."""

    obs: Obs
    action: Array
    reward: Float[Array, "T B N"]
    next_obs: Obs
    """What followed the action, before any reset."""
    terminated: Bool[Array, "T B"]
    truncated: Bool[Array, "T B"]
    extras: PyTree
    """Whatever `explore` returned."""

    @property
    def done(self) -> Bool[Array, "T B"]:
        return self.terminated | self.truncated


class Policy(eqx.Module):
    """What is saved and deployed. No parameter may depend on N."""

    differentiable: ClassVar[bool] = True
    """Whether an attack may take gradients of its continuous actions or its action values."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        """Makes a policy multiply in full float32 wherever it is called, as when it was scored."""
        super().__init_subclass__(**keywords)
        for name in {"act", "action_values", "__call__"} & vars(cls).keys():
            if isfunction(method := vars(cls)[name]):
                setattr(cls, name, full_precision()(method))

    def initial_memory(self, n_agents: int) -> PyTree:
        """The memory at the start of each episode; None unless the policy is recurrent."""
        return None

    @abstractmethod
    def act(self, key: PRNGKeyArray, memory: PyTree, obs: Obs) -> tuple[PyTree, Array]: ...

    def action_values(self, key: PRNGKeyArray, memory: PyTree, obs: Obs) -> Array | None:
        """For discrete actions, the Q-values or logits [N, A] that `act` chooses by, if any."""
        return None


class Agent(Options, Generic[State]):
    """Frozen hyperparameters and pure functions of a state. Never holds an environment."""

    @classmethod
    def tuned(cls, task: str) -> dict[str, Any]:
        """Options whose tuned default on `task` is not the field's."""
        return {}

    @classmethod
    def presets(cls, task: str) -> dict[str, dict[str, Any]]:
        """Named sets of options, chosen with `preset`."""
        return {}

    def misfit(self, spec: Spec) -> str | None:
        """Why the agent cannot run on such a task, or None if it can."""
        return None

    @abstractmethod
    def init(self, key: PRNGKeyArray, spec: Spec) -> State: ...

    @abstractmethod
    def policy(self, state: State) -> Policy: ...


class Learner(Agent[State]):
    """An agent that trains. Each iteration collects one rollout and calls `update` once."""

    @abstractmethod
    def rollout_shape(self, spec: Spec) -> tuple[int, int]:
        """(T, B): the steps in a rollout, and the environments that run side by side."""

    def gives_up(self, time: Int[Array, ""], reward: Float[Array, " N"]) -> Bool[Array, ""]:
        """Whether to cut a training episode short after this step, as a time limit would."""
        return jnp.array(False)

    @abstractmethod
    def explore(
        self, key: PRNGKeyArray, state: State, memory: PyTree, obs: Obs
    ) -> tuple[PyTree, Array, PyTree]:
        """The next memory, the action, and extras to keep in the rollout."""

    @abstractmethod
    def update(
        self, key: PRNGKeyArray, state: State, rollout: Rollout, progress: Float[Array, ""]
    ) -> tuple[State, Metrics]:
        """Learns from a rollout. `progress` is the share of the budget spent before it."""
