"""Reference agents, which do not train. Other agents' scores are compared with theirs."""

from collections.abc import Callable

import equinox as eqx
from jaxtyping import Array, PRNGKeyArray

from shiftbench.suite.core.agent import Agent, Policy
from shiftbench.suite.core.spaces import Box, Discrete, Obs, Spec


class Idle(Policy):
    """A policy that always takes the action that does nothing."""

    actions: Discrete | Box = eqx.field(static=True)

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> tuple[None, Array]:
        return None, self.actions.idle(len(obs.own))


class Uniform(Policy):
    """A policy that takes uniformly random actions."""

    actions: Discrete | Box = eqx.field(static=True)

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> tuple[None, Array]:
        return None, self.actions.sample(key, len(obs.own))


class Script(Policy):
    """A policy that follows the task's hand-written controller."""

    controller: Callable[[Obs], Array] = eqx.field(static=True)

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> tuple[None, Array]:
        return None, self.controller(obs)


class Reference(Agent[Policy]):
    """An agent that does not train, so that its whole state is its policy."""

    def policy(self, state: Policy) -> Policy:
        return state


class Zero(Reference):
    """Reference: does nothing."""

    def init(self, key: PRNGKeyArray, spec: Spec) -> Policy:
        return Idle(spec.actions)


class Random(Reference):
    """Reference: acts uniformly at random."""

    def init(self, key: PRNGKeyArray, spec: Spec) -> Policy:
        return Uniform(spec.actions)


class Scripted(Reference):
    """Reference: the task's hand-written controller."""

    def misfit(self, spec: Spec) -> str | None:
        return None if spec.scripted else "the task has no scripted controller"

    def init(self, key: PRNGKeyArray, spec: Spec) -> Policy:
        assert spec.scripted is not None
        return Script(spec.scripted)
