"""The one training loop: chunks of iterations, called from Python."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import Any

import jax
import numpy as np

from shiftbench.suite import iteration, streams
from shiftbench.suite.checkpoints import Checkpoints, Snapshot
from shiftbench.suite.collection import Finished
from shiftbench.suite.compilation import Compiler
from shiftbench.suite.cost import iteration_flops
from shiftbench.suite.environment import Environment, shifted_spec
from shiftbench.suite.finite import DivergedError, InvalidActionError, require_finite
from shiftbench.suite.hosting import HostCollector
from shiftbench.suite.interfaces import Agent, BaseTask, Learner, Metrics, Policy, Task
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
    attack: str | None = None
    """The method that an attack in training used."""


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
    on_resume: Callable[[float], None] = lambda share: None,
) -> list[Trained | DivergedError]:
    """Trains for as many whole iterations as fit in `steps`, and at least one.

    Several seeds, which need a compiled task, run as one vmapped program and share its time.
    """
    if not isinstance(agent, Learner):
        keys = (streams.key(seed, streams.Role.AGENT_INIT) for seed in seeds)
        spec = shifted_spec(task, shifts)
        return [Trained(agent.policy(agent.init(key, spec)), {}, None) for key in keys]
    training = Training(task, shifts, agent, seeds, steps)
    if checkpoints and (saved := checkpoints.load(training.carry)):
        training.resume(saved)
        on_resume(int(saved.curves[0][-1]["steps"]) / training.steps)
    for taken in training.chunks():
        if checkpoints and taken < training.steps and not training.diverged:
            checkpoints.offer(training.snapshot())
        on_progress(taken / training.steps)
    return training.results()


class Training:
    """Seeds of one learner, part of the way through their budget."""

    def __init__(
        self, task: BaseTask, shifts: Shifts, agent: Learner, seeds: Sequence[int], steps: int
    ) -> None:
        env = Environment(task, shifts, task.spec.horizon)
        self._job, self._distractors = Job.of(env, agent, seeds, steps), shifts.distractors
        self._iterations, self._size = (
            int(self._job.iterations),
            prod(agent.rollout_shape(env.spec)),
        )
        self._curves: list[list[dict[str, Any]]] = [[] for _ in seeds]
        self.steps, self.compiler = self._iterations * self._size, Compiler()
        self.carry = self.compiler.bind(iteration.start, self._job)()
        self.diverged: dict[int, DivergedError] = {}

    def snapshot(self) -> Snapshot:
        clocks = self.compiler.run_seconds, self.compiler.compile_seconds
        return Snapshot(self.carry, self._curves, clocks)

    def resume(self, saved: Snapshot) -> None:
        """A simulator on the host cannot be saved, so its episodes start afresh."""
        actors = (saved.carry if isinstance(self._job.env.task, Task) else self.carry).actors
        self.carry, self._curves = Carry(saved.carry.state, actors), saved.curves
        self.compiler.run_seconds, self.compiler.compile_seconds = saved.clocks

    def chunks(self) -> Iterator[int]:
        """Runs to the end, or until all seeds diverge. Yields the steps taken after each chunk."""
        edges = np.linspace(0, self._iterations, min(self._iterations, CURVE_POINTS) + 1)
        left = edges.round().astype(int)[len(self._curves[0]) :].tolist()
        track = self.compiler.bind(iteration.track, self._job)
        with _advancing(self.compiler, self._job, left[0]) as advance:
            for first, last in pairwise(left):
                with self.compiler.running():
                    self.carry, report = jax.block_until_ready(advance(self.carry, first, last))
                watched = jax.device_get((*track(self.carry.state), report))
                for index, parts in enumerate(self._job.by_seed(watched)):
                    self._note(index, last * self._size, *parts)
                if len(self.diverged) == len(self._curves):
                    return
                yield last * self._size

    def _note(self, index: int, steps: int, policy: Any, tracked: Metrics, report: Report) -> None:
        finished, metrics = report
        mean = finished.score / finished.count if finished.count else np.float32("nan")
        self._curves[index].append({**metrics, **tracked, "steps": steps, "return": mean})
        try:
            checked = {**metrics, "policy": policy, "return": finished.score}
            require_finite(checked, f"after {steps:,} training steps")
            if finished.invalid:
                raise InvalidActionError(self._job.env.spec.actions.rule, "in training")
        except DivergedError as error:
            self.diverged.setdefault(index, error)

    def policies(self) -> list[Policy]:
        """The next chunk overwrites their arrays."""
        job = self._job
        return [job.agent.policy(job.whole(state)) for state in job.by_seed(self.carry.state)]

    def results(self) -> list[Trained | DivergedError]:
        count, job = len(self._curves), self._job
        learner_flops, simulator_flops = iteration_flops(job.env.task, job.agent, self._distractors)
        cost = TrainingCost(
            steps=self.steps,
            seconds=self.compiler.run_seconds / count,
            compile_seconds=self.compiler.compile_seconds / count,
            flops=self._iterations * learner_flops,
            simulator_flops=simulator_flops and self._iterations * simulator_flops,
            seeds_together=count,
        )
        return [
            self.diverged.get(index)
            or Trained(
                policy,
                {key: np.stack([at[key] for at in curve]) for key in curve[0]},
                cost,
                job.env.attack.method(policy) if job.env.attack else None,
            )
            for index, (policy, curve) in enumerate(zip(self.policies(), self._curves, strict=True))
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
