"""The service that trains an agent, in chunks of iterations that are called from Python."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import Any

import jax
import numpy as np

from shiftbench.suite.core import streams
from shiftbench.suite.core.agent import Agent, Learner, Policy
from shiftbench.suite.core.spaces import Metrics
from shiftbench.suite.core.task import BaseTask
from shiftbench.suite.engine import iteration
from shiftbench.suite.engine.backends import backend_for
from shiftbench.suite.engine.compilation import Compiler
from shiftbench.suite.engine.divergence import DivergedError, InvalidActionError, require_finite
from shiftbench.suite.engine.environment import Environment
from shiftbench.suite.engine.iteration import Carry, IterationStats, TrainingSetup
from shiftbench.suite.engine.iteration_cost import iteration_flops
from shiftbench.suite.engine.snapshots import Checkpointer, Snapshot
from shiftbench.suite.shifts.selection import Shifts
from shiftbench.suite.store.records import TrainingCost

CURVE_POINTS = 50


@dataclass(frozen=True)
class Trained:
    policy: Policy
    curve: dict[str, np.ndarray]
    """For each chunk: the steps so far, the mean training return and the last update's metrics."""
    cost: TrainingCost | None
    attack: str | None = None
    """The method that an attack in training used."""


def train(task: BaseTask, shifts: Shifts, agent: Agent, seed: int, steps: int) -> Trained:
    """Trains one seed, and raises a DivergedError if it diverges."""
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
    checkpoints: Checkpointer | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
    on_resume: Callable[[float], None] = lambda share: None,
) -> list[Trained | DivergedError]:
    """Trains for as many whole iterations as fit in `steps`, and at least one.

    Several seeds, which need a compiled task, run as one vmapped program and share its time.
    """
    if not isinstance(agent, Learner):
        keys = (streams.key(seed, streams.Role.AGENT_INIT) for seed in seeds)
        spec = shifts.change_spec(task.spec)
        return [Trained(agent.policy(agent.init(key, spec)), {}, None) for key in keys]
    training = TrainingLoop(task, shifts, agent, seeds, steps)
    if checkpoints and (saved := checkpoints.load(training.carry)):
        training.resume(saved)
        on_resume(int(saved.curves[0][-1]["steps"]) / training.steps)
    for taken in training.chunks():
        if checkpoints and taken < training.steps and not training.diverged:
            checkpoints.offer(training.snapshot())
        on_progress(taken / training.steps)
    return training.results()


class TrainingLoop:
    """Seeds of one learner, part of the way through their budget."""

    def __init__(
        self, task: BaseTask, shifts: Shifts, agent: Learner, seeds: Sequence[int], steps: int
    ) -> None:
        env = Environment(task, shifts, task.spec.horizon)
        self._setup, self._shifts = TrainingSetup.of(env, agent, seeds, steps), shifts
        self._iterations = int(self._setup.iterations)
        self._size = prod(agent.rollout_shape(env.spec))
        self._curves: list[list[dict[str, Any]]] = [[] for _ in seeds]
        self.steps, self.compiler = self._iterations * self._size, Compiler()
        self._backend = backend_for(task, self.compiler)
        self.carry = self.compiler.bind(iteration.start, self._setup)()
        self.diverged: dict[int, DivergedError] = {}

    def snapshot(self) -> Snapshot:
        clocks = self.compiler.run_seconds, self.compiler.compile_seconds
        return Snapshot(self.carry, self._curves, clocks)

    def resume(self, saved: Snapshot) -> None:
        """A simulator on the host cannot be saved, so its episodes start afresh."""
        actors = (saved.carry if self._backend.compiled else self.carry).actors
        self.carry, self._curves = Carry(saved.carry.state, actors), saved.curves
        self.compiler.run_seconds, self.compiler.compile_seconds = saved.clocks

    def chunks(self) -> Iterator[int]:
        """Runs to the end, or until all seeds diverge. Yields the steps taken after each chunk."""
        edges = np.linspace(0, self._iterations, min(self._iterations, CURVE_POINTS) + 1)
        left = edges.round().astype(int)[len(self._curves[0]) :].tolist()
        track = self.compiler.bind(iteration.track, self._setup)
        with closing(self._backend):
            advance = self._backend.trainer(self._setup, left[0])
            for first, last in pairwise(left):
                with self.compiler.running():
                    self.carry, stats = jax.block_until_ready(advance(self.carry, first, last))
                watched = jax.device_get((*track(self.carry.state), stats))
                for index, parts in enumerate(self._setup.by_seed(watched)):
                    self._note(index, last * self._size, *parts)
                if len(self.diverged) == len(self._curves):
                    return
                yield last * self._size

    def _note(
        self, index: int, steps: int, policy: Any, tracked: Metrics, stats: IterationStats
    ) -> None:
        finished, metrics = stats
        mean = finished.score / finished.count if finished.count else np.float32("nan")
        self._curves[index].append({**metrics, **tracked, "steps": steps, "return": mean})
        try:
            checked = {**metrics, "policy": policy, "return": finished.score}
            require_finite(checked, f"after {steps:,} training steps")
            if finished.invalid:
                raise InvalidActionError(self._setup.env.spec.actions.rule, "in training")
        except DivergedError as error:
            self.diverged.setdefault(index, error)

    def policies(self) -> list[Policy]:
        """Each seed's policy so far. The next chunk overwrites their arrays."""
        setup = self._setup
        return [setup.agent.policy(setup.whole(state)) for state in setup.by_seed(self.carry.state)]

    def results(self) -> list[Trained | DivergedError]:
        count, setup = len(self._curves), self._setup
        given = setup.env.task, setup.agent, self._shifts.changing_spec
        learner_flops, simulator_flops = iteration_flops(*given)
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
                self._shifts.attack_used(policy, setup.env.spec),
            )
            for index, (policy, curve) in enumerate(zip(self.policies(), self._curves, strict=True))
        ]
