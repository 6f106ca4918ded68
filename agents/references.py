"""Agents that do not train: the fixed points that scores are read against."""

from collections.abc import Callable

import equinox as eqx
from jaxtyping import Array, PRNGKeyArray

from shiftbench.suite.core.agent import Agent, Policy
from shiftbench.suite.core.spaces import Box, Discrete, Obs, Spec


class Idle(Policy):
    actions: Discrete | Box = eqx.field(static=True)

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> tuple[None, Array]:
        return None, self.actions.idle(len(obs.own))


class Uniform(Policy):
    actions: Discrete | Box = eqx.field(static=True)

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> tuple[None, Array]:
        return None, self.actions.sample(key, len(obs.own))


class Script(Policy):
    controller: Callable[[Obs], Array] = eqx.field(static=True)

    def act(self, key: PRNGKeyArray, memory: None, obs: Obs) -> tuple[None, Array]:
        return None, self.controller(obs)


class Reference(Agent[Policy]):
    """Its whole state is its policy."""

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
