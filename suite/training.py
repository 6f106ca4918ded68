"""The one training loop: chunks of iterations, called from Python."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from shiftbench.suite import streams
from shiftbench.suite.collection import Actors, Finished, collect, idle_actors
from shiftbench.suite.compilation import Compiler
from shiftbench.suite.cost import iteration_flops
from shiftbench.suite.environment import Environment
from shiftbench.suite.finite import require_finite
from shiftbench.suite.hosting import HostCollector
from shiftbench.suite.interfaces import Agent, BaseTask, Learner, Metrics, Policy, Rollout, Task
from shiftbench.suite.records import TrainingCost
from shiftbench.suite.shifts import Shifts
from shiftbench.suite.streams import Role

CURVE_POINTS = 50


@dataclass(frozen=True)
class Trained:
    policy: Policy
    curve: dict[str, np.ndarray]
    """For each chunk: the steps so far, the mean training return and the last update's metrics."""
    cost: TrainingCost | None


class Job(eqx.Module):
    """What stays the same through a run. Seed and budget are arrays, so they cost no compiling."""

    env: Environment
    agent: Learner = eqx.field(static=True)
    seed: Int[Array, ""]
    iterations: Int[Array, ""]
    skeleton: PyTree
    """The parts of the agent's state that are not arrays."""

    def whole(self, arrays: PyTree) -> PyTree:
        return eqx.combine(arrays, self.skeleton)

    def keys(self, index: Int[Array, ""]) -> PRNGKeyArray:
        """They depend on the iteration alone, so where the chunks end changes nothing."""
        return jax.random.split(jax.random.fold_in(streams.key(self.seed, Role.TRAINING), index))


class Carry(NamedTuple):
    """What changes through a run."""

    state: PyTree
    """The arrays of the agent's state."""
    actors: Actors


class Report(NamedTuple):
    finished: Finished
    metrics: Metrics


Advance = Callable[[Carry, int, int], tuple[Carry, Report]]
"""Runs the iterations from one index up to another."""


def train(
    task: BaseTask,
    shifts: Shifts,
    agent: Agent,
    seed: int,
    steps: int,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Trained:
    """Trains for as many whole iterations as fit in `steps`, and at least one."""
    key, env = streams.key(seed, Role.AGENT_INIT), Environment(task, shifts, task.spec.horizon)
    if not isinstance(agent, Learner):
        return Trained(agent.policy(agent.init(key, env.spec)), {}, None)

    length, batch = agent.rollout_shape(env.spec)
    iterations = max(steps // (length * batch), 1)
    shapes = eqx.filter_eval_shape(agent.init, key, env.spec)
    skeleton = eqx.filter(shapes, lambda leaf: not isinstance(leaf, jax.ShapeDtypeStruct))
    job = Job(env, agent, jnp.asarray(seed, jnp.uint32), jnp.asarray(iterations), skeleton)

    compiler, points = Compiler(), []
    edges = np.linspace(0, iterations, min(iterations, CURVE_POINTS) + 1).round().astype(int)
    carry, track = compiler.bind(_start, job)(), compiler.bind(_track, job)
    with _advancing(compiler, job) as advance:
        for first, last in pairwise(edges.tolist()):
            with compiler.running():
                carry, report = jax.block_until_ready(advance(carry, first, last))
            policy, done = agent.policy(job.whole(carry.state)), last * length * batch
            finished, metrics = jax.device_get(report)
            watched = {**metrics, "policy": policy, "return": finished.score}
            require_finite(watched, f"after {done:,} training steps")
            mean = finished.score / finished.count if finished.count else np.nan
            points.append({**metrics, **track(carry.state), "steps": done, "return": mean})
            on_progress(last / iterations)

    learner_flops, simulator_flops = iteration_flops(task, agent, shifts.distractors)
    cost = TrainingCost(
        steps=done,
        seconds=compiler.run_seconds,
        compile_seconds=compiler.compile_seconds,
        flops=iterations * learner_flops,
        simulator_flops=simulator_flops and iterations * simulator_flops,
    )
    curve = {name: np.stack([point[name] for point in points]) for name in points[0]}
    return Trained(policy, curve, cost)


@contextmanager
def _advancing(compiler: Compiler, job: Job) -> Iterator[Advance]:
    """Only the collection of a rollout has two forms."""
    if isinstance(job.env.task, Task):
        yield lambda carry, first, last: compiler.bind(
            _chunk, (job, np.int32(first), np.int32(last)), donate=True
        )(carry)
        return

    collector = HostCollector(compiler, job.env, job.agent, int(job.seed))
    collection_key = compiler.bind(_collection_key, job)

    def advance(carry: Carry, first: int, last: int) -> tuple[Carry, Report]:
        (state, actors), total = carry, Finished.none()
        for index in np.arange(first, last, dtype=np.int32):
            actors, rollout, finished = collector(collection_key(index), job.whole(state), actors)
            state, metrics = compiler.bind(_update, (job, index, rollout), donate=True)(state)
            total += finished
        return Carry(state, actors), Report(total, metrics)

    with closing(collector.simulators):
        yield advance


def _start(job: Job) -> Carry:
    key = streams.key(job.seed, Role.AGENT_INIT)
    state = job.agent.init(key, job.env.spec)
    return Carry(eqx.filter(state, eqx.is_array), idle_actors(key, job.env, job.agent, state))


def _track(job: Job, state: PyTree) -> Metrics:
    return job.env.track(job.agent.policy(job.whole(state)))


def _collection_key(job: Job, index: Array) -> PRNGKeyArray:
    return job.keys(index)[0]


def _update(given: tuple[Job, Array, Rollout], state: PyTree) -> tuple[PyTree, Metrics]:
    job, index, rollout = given
    progress = index / job.iterations
    state, metrics = job.agent.update(job.keys(index)[1], job.whole(state), rollout, progress)
    return eqx.filter(state, eqx.is_array), metrics


def _chunk(given: tuple[Job, Array, Array], carry: Carry) -> tuple[Carry, Report]:
    job, first, last = given

    @jax.jit
    def iterate(index: Array, carry: Carry) -> tuple[Carry, Report]:
        key, state = _collection_key(job, index), job.whole(carry.state)
        actors, rollout, finished = collect(key, job.env, job.agent, state, carry.actors)
        state, metrics = _update((job, index, rollout), carry.state)
        return Carry(state, actors), Report(finished, metrics)

    def body(index: Array, so_far: Any) -> tuple[Carry, Report]:
        carry, report = iterate(index, so_far[0])
        return carry, Report(so_far[1].finished + report.finished, report.metrics)

    nothing = jax.tree.map(jnp.zeros_like, iterate.eval_shape(first, carry)[1])
    return jax.lax.fori_loop(first, last, body, (carry, nothing))
