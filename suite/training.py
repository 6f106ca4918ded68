"""The one training loop: chunks of iterations, called from Python."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import jax
import numpy as np

from shiftbench.suite import iteration, streams
from shiftbench.suite.checkpoints import Checkpoints, Snapshot
from shiftbench.suite.collection import Finished
from shiftbench.suite.compilation import Compiler
from shiftbench.suite.cost import iteration_flops
from shiftbench.suite.environment import Environment
from shiftbench.suite.finite import DivergedError, require_finite
from shiftbench.suite.hosting import HostCollector
from shiftbench.suite.interfaces import Agent, BaseTask, Learner, Policy, Task
from shiftbench.suite.iteration import Carry, Job, Report
from shiftbench.suite.records import TrainingCost
from shiftbench.suite.shifts import Shifts

CURVE_POINTS = 50


@dataclass(frozen=True)
class Trained:
    policy: Policy
    curve: dict[str, np.ndarray]
    """For each chunk: the steps so far, the mean training return and the last update's metrics."""
    cost: TrainingCost | None


Advance = Callable[[Carry, int, int], tuple[Carry, Report]]
"""Runs the iterations from one index up to another."""


def train(task: BaseTask, shifts: Shifts, agent: Agent, seed: int, steps: int) -> Trained:
    (result,) = train_together(task, shifts, agent, [seed], steps)
    if isinstance(result, DivergedError):
        raise result
    return result


def train_together(
    task: BaseTask,
    shifts: Shifts,
    agent: Agent,
    seeds: Sequence[int],
    steps: int,
    checkpoints: Checkpoints | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
) -> list[Trained | DivergedError]:
    """Trains for as many whole iterations as fit in `steps`, and at least one.

    Several seeds, which need a compiled task, run as one vmapped program and share its time.
    """
    env = Environment(task, shifts, task.spec.horizon)
    if not isinstance(agent, Learner):
        keys = (streams.key(seed, streams.Role.AGENT_INIT) for seed in seeds)
        return [Trained(agent.policy(agent.init(key, env.spec)), {}, None) for key in keys]

    job, compiler = Job.of(env, agent, seeds, steps), Compiler()
    iterations, size = int(job.iterations), np.prod(agent.rollout_shape(env.spec)).item()
    edges = np.linspace(0, iterations, min(iterations, CURVE_POINTS) + 1).round().astype(int)
    carry, track = compiler.bind(iteration.start, job)(), compiler.bind(iteration.track, job)
    curves: list[list[dict[str, Any]]] = [[] for _ in seeds]
    if checkpoints and (saved := checkpoints.load(carry)):
        # A simulator on the host cannot be saved, so its episodes start afresh.
        carry = saved.carry if isinstance(task, Task) else Carry(saved.carry.state, carry.actors)
        curves, (compiler.run_seconds, compiler.compile_seconds) = saved.curves, saved.clocks

    diverged: dict[int, DivergedError] = {}
    chunks = list(pairwise(edges[len(curves[0]) :].tolist()))
    with _advancing(compiler, job, chunks[0][0]) as advance:
        for first, last in chunks:
            with compiler.running():
                carry, report = jax.block_until_ready(advance(carry, first, last))
            policies, tracked = track(carry.state)
            watched = job.by_seed(jax.device_get((policies, tracked, report)))
            for index, (policy, tracked, (finished, metrics)) in enumerate(watched):
                mean = finished.score / finished.count if finished.count else np.float32("nan")
                curves[index].append({**metrics, **tracked, "steps": last * size, "return": mean})
                try:
                    checked = {**metrics, "policy": policy, "return": finished.score}
                    require_finite(checked, f"after {last * size:,} training steps")
                except DivergedError as error:
                    diverged.setdefault(index, error)
            if len(diverged) == len(seeds):
                break
            if checkpoints and last < iterations and not diverged:
                clocks = compiler.run_seconds, compiler.compile_seconds
                checkpoints.offer(Snapshot(carry, curves, clocks))
            on_progress(last / iterations)

    learner_flops, simulator_flops = iteration_flops(task, agent, shifts.distractors)
    cost = TrainingCost(
        steps=iterations * size,
        seconds=compiler.run_seconds / len(seeds),
        compile_seconds=compiler.compile_seconds / len(seeds),
        flops=iterations * learner_flops,
        simulator_flops=simulator_flops and iterations * simulator_flops,
        seeds_together=len(seeds),
    )
    return [
        diverged.get(index)
        or Trained(
            agent.policy(job.whole(state)),
            {name: np.stack([point[name] for point in curve]) for name in curve[0]},
            cost,
        )
        for index, (state, curve) in enumerate(zip(job.by_seed(carry.state), curves, strict=True))
    ]


@contextmanager
def _advancing(compiler: Compiler, job: Job, start: int) -> Iterator[Advance]:
    """Only the collection of a rollout has two forms."""
    if isinstance(job.env.task, Task):
        yield lambda carry, first, last: compiler.bind(
            iteration.chunk, (job, np.int32(first), np.int32(last)), donate=True
        )(carry)
        return

    entropy = [int(job.seed), start] if start else int(job.seed)
    collector = HostCollector(compiler, job.env, job.agent, entropy)
    collection_key = compiler.bind(iteration.collection_key, job)

    def advance(carry: Carry, first: int, last: int) -> tuple[Carry, Report]:
        (state, actors), total = carry, Finished.none()
        for index in np.arange(first, last, dtype=np.int32):
            actors, rollout, finished = collector(collection_key(index), job.whole(state), actors)
            update = compiler.bind(iteration.update, (job, index, rollout), donate=True)
            state, metrics = update(state)
            total += finished
        return Carry(state, actors), Report(total, metrics)

    with closing(collector.simulators):
        yield advance
