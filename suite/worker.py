"""Does whatever a batch of entries still lacks: training, then each deployment."""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from shiftbench.suite import catalogue, measure_references
from shiftbench.suite.checkpoints import Checkpoints
from shiftbench.suite.environment import shifted_spec
from shiftbench.suite.errors import InputError
from shiftbench.suite.evaluation import deploy
from shiftbench.suite.file_reads import file_digests
from shiftbench.suite.finite import DivergedError
from shiftbench.suite.folder import Folder, StorageError, write_arrays, write_record
from shiftbench.suite.interfaces import Agent, BaseTask, Policy
from shiftbench.suite.machine import this_machine
from shiftbench.suite.policies import read_policy, rebuild, save_policy
from shiftbench.suite.progress import RESUMED
from shiftbench.suite.records import Condition, Entry, Failure, Planned, Run, digest
from shiftbench.suite.shifts import Shifts
from shiftbench.suite.sources import TRAINING, fingerprint
from shiftbench.suite.training import train_together

OnProgress = Callable[[str, float], None]
"""Takes the stage and the share of it that is done."""

TERMINATION = threading.Event()
"""Is set when the process has had SIGTERM, as Slurm sends before it pre-empts a job."""


@dataclass(frozen=True)
class Workshop:
    """What all workers on a scenario share."""

    folder: Folder
    home: Path
    """The folder that users' files are named from."""
    checkpoint_every: float

    def complete(self, batch: list[Entry], wait: bool, on_progress: OnProgress) -> bool:
        """Leaves a deployment or a failure for every condition of each seed of a configuration.

        False if another process is at work on one of them, and `wait` is not set.
        """
        with ExitStack() as held:
            try:
                for entry in sorted(batch, key=lambda entry: entry.run):
                    held.enter_context(self.folder.run(entry).lock().acquire(blocking=wait))
            except Timeout:
                return False
            with self._recording_failure(batch):
                self._complete(batch, on_progress)
        return True

    def _complete(self, batch: list[Entry], on_progress: OnProgress) -> None:
        task, shifts, agent = parts = rebuild(batch[0].config, self.home)
        planned = batch[0].planned_from or Planned(code=batch[0].config.source, files={})
        code = fingerprint(*TRAINING, type(agent), type(task))
        if Planned(code=code, files=file_digests(planned.files)) != planned:
            raise InputError(
                "its code, or a file that it reads, was edited after the scenario was read; "
                "run it again"
            )
        if untrained := [entry for entry in batch if not self.folder.run(entry).trained]:
            with self._recording_failure(untrained):
                self._train(untrained, *parts, on_progress)
        for entry in batch:
            (run := self.folder.run(entry)).tidy()
            if run.trained:
                with self._recording_failure([entry]):
                    policy = read_policy(run, agent, shifted_spec(task, shifts))
                    self._deploy(entry, policy, on_progress)

    def _train(
        self,
        batch: list[Entry],
        task: BaseTask,
        shifts: Shifts,
        agent: Agent,
        on_progress: OnProgress,
    ) -> None:
        config, seeds = batch[0].config, [entry.seed for entry in batch]
        for entry in batch:
            self.folder.run(entry).forget_deployments()
        path = self.folder.run(batch[0]).checkpoint(digest(seeds))
        results = train_together(
            *(task, shifts, agent, seeds, config.steps or 0),
            Checkpoints(path, self.checkpoint_every, TERMINATION.is_set),
            lambda share: on_progress("training", share),
            lambda share: on_progress(RESUMED, share),
        )
        for entry, trained in zip(batch, results, strict=True):
            run = self.folder.run(entry)
            if isinstance(trained, DivergedError):
                run.fail(entry.conditions, Failure.of(trained))
                continue
            record = Run(
                config=config,
                seed=entry.seed,
                machine=this_machine(),
                cost=trained.cost,
                observation_names=list(shifted_spec(task, shifts).names),
                attack=trained.attack,
            )
            run.record.unlink(missing_ok=True)
            save_policy(run, trained.policy)
            write_arrays(run.curve, trained.curve)
            write_record(run.record, record)
        path.unlink(missing_ok=True)

    def _deploy(self, entry: Entry, policy: Policy, on_progress: OnProgress) -> None:
        run, config = self.folder.run(entry), entry.config
        missing = run.missing(entry.conditions)
        measure_references.store_missing(self.folder, config, self.home)
        costs: dict[int, tuple[float, float]] = {}
        for done, condition in enumerate(missing):
            on_progress("deploying", done / len(missing))
            with self._recording_failure([entry], [condition]):
                task = catalogue.build_task(config.task, condition.task_options, self.home)
                shifts = Shifts.parse(condition.shifts)
                result = deploy(
                    policy, task, shifts, entry.seed, condition.episodes, condition.split, costs
                )
                run.store(condition, result)

    @contextmanager
    def _recording_failure(
        self, batch: list[Entry], conditions: list[Condition] | None = None
    ) -> Iterator[None]:
        try:
            yield
        except StorageError:
            raise
        except Exception as error:
            for entry in batch:
                self.folder.run(entry).fail(conditions or entry.conditions, Failure.of(error))
            if not isinstance(error, DivergedError | InputError):
                traceback.print_exc()
