"""The one training loop: compiled chunks of iterations, called from Python."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PyTree

from shiftbench.suite import streams
from shiftbench.suite.collection import Actors, Finished, collect, idle_actors
from shiftbench.suite.compilation import Compiler, timed
from shiftbench.suite.environment import Environment
from shiftbench.suite.finite import require_finite
from shiftbench.suite.flops import count_flops
from shiftbench.suite.interfaces import Agent, Learner, Metrics, Policy, Task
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


def train(
    task: Task,
    shifts: Shifts,
    agent: Agent,
    seed: int,
    steps: int,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Trained:
    """Trains for as many whole iterations as fit in `steps`, and at least one."""
    if not isinstance(agent, Learner):
        state = agent.init(streams.key(seed, Role.AGENT_INIT), task.spec)
        return Trained(agent.policy(state), {}, None)

    length, batch = agent.rollout_shape(task.spec)
    iterations = max(steps // (length * batch), 1)
    env = Environment(task, shifts, task.spec.horizon)
    job = Job(env, agent, jnp.asarray(seed, jnp.uint32), jnp.asarray(iterations))
    compiler = Compiler()
    (state, actors), seconds = timed(compiler(_start, job), job)
    advance = compiler(_advance, (job, np.zeros(2, np.int32)), state, actors, donate=True)

    points = []
    edges = np.linspace(0, iterations, min(iterations, CURVE_POINTS) + 1).round().astype(np.int32)
    for span in pairwise(edges):
        (state, actors, finished, metrics), spent = timed(
            advance, (job, np.array(span)), state, actors
        )
        seconds += spent
        done = int(span[1]) * length * batch
        watched = {**metrics, "policy": agent.policy(state), "return": finished.score}
        require_finite(watched, f"after {done:,} training steps")
        score = float(finished.score) / int(finished.count) if int(finished.count) else np.nan
        points.append({**jax.device_get(metrics), "steps": done, "return": score})
        on_progress(span[1] / iterations)

    learner_flops, simulator_flops = _iteration_flops(task, agent)
    cost = TrainingCost(
        steps=iterations * length * batch,
        seconds=seconds,
        compile_seconds=compiler.seconds,
        flops=iterations * learner_flops,
        simulator_flops=iterations * simulator_flops,
    )
    curve = {name: np.stack([point[name] for point in points]) for name in points[0]}
    return Trained(agent.policy(state), curve, cost)


def _start(job: Job) -> tuple[PyTree, Actors]:
    key = streams.key(job.seed, Role.AGENT_INIT)
    state = job.agent.init(key, job.env.task.spec)
    return state, idle_actors(key, job.env, job.agent, state)


@eqx.filter_jit
def _iterate(
    job: Job, state: PyTree, actors: Actors, index: Int[Array, ""]
) -> tuple[PyTree, Actors, Finished, Metrics]:
    """The key depends on the iteration alone, so where the chunks end changes nothing."""
    key = jax.random.fold_in(streams.key(job.seed, Role.TRAINING), index)
    collect_key, update_key = jax.random.split(key)
    actors, rollout, finished = collect(collect_key, job.env, job.agent, state, actors)
    state, metrics = job.agent.update(update_key, state, rollout, index / job.iterations)
    return state, actors, finished, metrics


def _advance(
    chunk: tuple[Job, Int[Array, "2"]], state: PyTree, actors: Actors
) -> tuple[PyTree, Actors, Finished, Metrics]:
    """Runs a job's iterations from span[0] up to span[1]."""
    job, span = chunk
    arrays, static = eqx.partition(state, eqx.is_array)

    def body(index: Array, carry: Any) -> Any:
        arrays, actors, total, _ = carry
        state, actors, finished, metrics = _iterate(job, eqx.combine(arrays, static), actors, index)
        return eqx.filter(state, eqx.is_array), actors, total + finished, metrics

    *_, metrics = eqx.filter_eval_shape(_iterate, job, state, actors, span[0])
    first = arrays, actors, Finished.none(), jax.tree.map(jnp.zeros_like, metrics)
    arrays, actors, finished, metrics = jax.lax.fori_loop(span[0], span[1], body, first)
    return eqx.combine(arrays, static), actors, finished, metrics


@lru_cache(maxsize=64)
def _iteration_flops(task: Task, agent: Learner) -> tuple[float, float]:
    """The operations of one iteration: the learner's, and the simulator's without resets."""
    length, _ = agent.rollout_shape(task.spec)
    key = streams.key(0, Role.TRAINING)
    env = Environment(task, Shifts(), task.spec.horizon)
    state = eqx.filter_eval_shape(agent.init, key, task.spec)
    actors = eqx.filter_eval_shape(idle_actors, key, env, agent, state)
    _, rollout, _ = eqx.filter_eval_shape(collect, key, env, agent, state, actors)

    def simulate(world: Any, action: Array) -> Any:
        return task.observe(task.step(key, world, action)[0])

    explore = eqx.filter_vmap(agent.explore, in_axes=(None, None, 0, 0))
    action = jax.eval_shape(lambda actions: actions[0], rollout.action)
    exploring = count_flops(explore, key, state, actors.memory, actors.episodes.obs)
    updating = count_flops(agent.update, key, state, rollout, jnp.zeros(()))
    simulating = count_flops(jax.vmap(simulate), actors.episodes.state, action)
    return length * exploring + updating, length * simulating
