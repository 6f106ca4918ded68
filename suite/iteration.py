"""The compiled programs of a training run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from shiftbench.suite import streams
from shiftbench.suite.collection import Actors, Finished, collect, idle_actors
from shiftbench.suite.environment import Environment
from shiftbench.suite.interfaces import Learner, Metrics, Rollout
from shiftbench.suite.streams import Role


class Job(eqx.Module):
    """What stays the same through a run. Seed and budget are arrays, so they cost no compiling."""

    env: Environment
    agent: Learner = eqx.field(static=True)
    seed: Int[Array, "*seeds"]
    """One seed, or several to vmap over."""
    iterations: Int[Array, ""]
    skeleton: PyTree
    """The parts of the agent's state that are not arrays."""

    @staticmethod
    def of(env: Environment, agent: Learner, seeds: Sequence[int], steps: int) -> "Job":
        shapes = eqx.filter_eval_shape(agent.init, streams.key(0, Role.AGENT_INIT), env.spec)
        return Job(
            env,
            agent,
            seed=jnp.asarray(seeds if len(seeds) > 1 else seeds[0], jnp.uint32),
            iterations=jnp.asarray(max(steps // prod(agent.rollout_shape(env.spec)), 1)),
            skeleton=eqx.filter(shapes, lambda leaf: not isinstance(leaf, jax.ShapeDtypeStruct)),
        )

    def whole(self, arrays: PyTree) -> PyTree:
        return eqx.combine(arrays, self.skeleton)

    def keys(self, index: Int[Array, ""]) -> PRNGKeyArray:
        """They depend on the iteration alone, so where the chunks end changes nothing."""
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


class Report(NamedTuple):
    finished: Finished
    metrics: Metrics


def start(job: Job) -> Carry:
    def one(job: Job) -> Carry:
        key = streams.key(job.seed, Role.AGENT_INIT)
        state = job.agent.init(key, job.env.spec)
        return Carry(eqx.filter(state, eqx.is_array), idle_actors(key, job.env, job.agent, state))

    return job.for_each_seed(one)


def track(job: Job, state: PyTree) -> tuple[PyTree, Metrics]:
    """The policy's floats, and the task's measures of it."""

    def one(job: Job, state: PyTree) -> tuple[PyTree, Metrics]:
        policy = job.agent.policy(job.whole(state))
        return eqx.filter(policy, eqx.is_inexact_array), job.env.track(policy)

    return job.for_each_seed(one, state)


def collection_key(job: Job, index: Array) -> PRNGKeyArray:
    return job.keys(index)[0]


def update(given: tuple[Job, Array, Rollout], state: PyTree) -> tuple[PyTree, Metrics]:
    job, index, rollout = given
    progress = index / job.iterations
    state, metrics = job.agent.update(job.keys(index)[1], job.whole(state), rollout, progress)
    return eqx.filter(state, eqx.is_array), metrics


def iterate(job: Job, index: Array, carry: Carry) -> tuple[Carry, Report]:
    key, state = collection_key(job, index), job.whole(carry.state)
    progress = index / job.iterations
    actors, rollout, finished = collect(key, job.env, job.agent, state, carry.actors, progress)
    state, metrics = update((job, index, rollout), carry.state)
    return Carry(state, actors), Report(finished, metrics)


def chunk(given: tuple[Job, Array, Array], carry: Carry) -> tuple[Carry, Report]:
    job, first, last = given

    @jax.jit
    def once(index: Array, carry: Carry) -> tuple[Carry, Report]:
        return job.for_each_seed(lambda job, carry: iterate(job, index, carry), carry)

    def body(index: Array, so_far: Any) -> tuple[Carry, Report]:
        carry, report = once(index, so_far[0])
        return carry, Report(so_far[1].finished + report.finished, report.metrics)

    nothing = jax.tree.map(jnp.zeros_like, once.eval_shape(first, carry)[1])
    return jax.lax.fori_loop(first, last, body, (carry, nothing))
