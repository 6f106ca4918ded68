"""The state of a training run, and the programs on it that both back ends share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from shiftbench.suite.core import streams
from shiftbench.suite.core.agent import Learner, Rollout
from shiftbench.suite.core.spaces import Metrics
from shiftbench.suite.core.streams import Role
from shiftbench.suite.engine.actors import Actors
from shiftbench.suite.engine.collection import EpisodeTally, idle_actors
from shiftbench.suite.engine.environment import Environment


class TrainingSetup(eqx.Module):
    """What stays the same through a run. Seed and budget are arrays, so they cost no compiling."""

    env: Environment
    agent: Learner = eqx.field(static=True)
    seed: Int[Array, "*seeds"]
    """One seed, or several to vmap over."""
    iterations: Int[Array, ""]
    skeleton: PyTree
    """The parts of the agent's state that are not arrays."""

    @staticmethod
    def of(env: Environment, agent: Learner, seeds: Sequence[int], steps: int) -> "TrainingSetup":
        shapes = eqx.filter_eval_shape(agent.init, streams.key(0, Role.AGENT_INIT), env.spec)
        return TrainingSetup(
            env,
            agent,
            seed=jnp.asarray(seeds if len(seeds) > 1 else seeds[0], jnp.uint32),
            iterations=jnp.asarray(max(steps // prod(agent.rollout_shape(env.spec)), 1)),
            skeleton=eqx.filter(shapes, lambda leaf: not isinstance(leaf, jax.ShapeDtypeStruct)),
        )

    def whole(self, arrays: PyTree) -> PyTree:
        """The agent's state, from its arrays."""
        return eqx.combine(arrays, self.skeleton)

    def keys(self, index: Int[Array, ""]) -> PRNGKeyArray:
        """The keys to collect and to update with. They depend on the seed and iteration alone."""
        return jax.random.split(jax.random.fold_in(streams.key(self.seed, Role.TRAINING), index))

    def for_each_seed(self, function: Callable[..., Any], *args: PyTree) -> Any:
        def one(seed: Array, *args: PyTree) -> Any:
            return function(replace(self, seed=seed), *args)

        return (jax.vmap(one) if self.seed.ndim else one)(self.seed, *args)

    def by_seed(self, tree: PyTree) -> Iterator[PyTree]:
        """Takes apart what `for_each_seed` gave."""
        if not self.seed.ndim:
            yield tree
            return
        for index in range(len(self.seed)):
            yield jax.tree.map(lambda field, index=index: field[index], tree)


class Carry(NamedTuple):
    """What changes through a run."""

    state: PyTree
    """The arrays of the agent's state."""
    actors: Actors


class IterationStats(NamedTuple):
    """The episodes that ended in some iterations, and the metrics of the last update."""

    finished: EpisodeTally
    metrics: Metrics


def start(setup: TrainingSetup) -> Carry:
    def one(setup: TrainingSetup) -> Carry:
        key = streams.key(setup.seed, Role.AGENT_INIT)
        state = setup.agent.init(key, setup.env.spec)
        return Carry(
            eqx.filter(state, eqx.is_array), idle_actors(key, setup.env, setup.agent, state)
        )

    return setup.for_each_seed(one)


def track(setup: TrainingSetup, state: PyTree) -> tuple[PyTree, Metrics]:
    """The policy's floats, and the task's measures of it."""

    def one(setup: TrainingSetup, state: PyTree) -> tuple[PyTree, Metrics]:
        policy = setup.agent.policy(setup.whole(state))
        return eqx.filter(policy, eqx.is_inexact_array), setup.env.track(policy)

    return setup.for_each_seed(one, state)


def collection_key(setup: TrainingSetup, index: Array) -> PRNGKeyArray:
    return setup.keys(index)[0]


def update(given: tuple[TrainingSetup, Array, Rollout], state: PyTree) -> tuple[PyTree, Metrics]:
    setup, index, rollout = given
    progress = index / setup.iterations
    state, metrics = setup.agent.update(setup.keys(index)[1], setup.whole(state), rollout, progress)
    return eqx.filter(state, eqx.is_array), metrics
