"""Does whatever a batch of entries still lacks: training, then each deployment."""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from shiftbench.suite.core.agent import Agent, Policy
from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.settings import digest
from shiftbench.suite.core.task import BaseTask
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.engine.divergence import DivergedError
from shiftbench.suite.engine.machine import this_machine
from shiftbench.suite.engine.training import train_together
from shiftbench.suite.plugins import catalogue
from shiftbench.suite.plugins.fingerprints import fingerprint
from shiftbench.suite.runs import measure_references
from shiftbench.suite.runs.checkpoints import Checkpoints
from shiftbench.suite.runs.file_reads import file_digests
from shiftbench.suite.runs.policies import read_policy, save_policy
from shiftbench.suite.runs.progress import RESUMED
from shiftbench.suite.scenario.building import rebuild, rebuild_task
from shiftbench.suite.shifts.selection import Shifts
from shiftbench.suite.store.folder import Folder, StorageError, write_arrays, write_record
from shiftbench.suite.store.records import Condition, Entry, Failure, Planned, Run

OnProgress = Callable[[str, float], None]
"""Takes the stage and the share of it that is done."""

TERMINATION = threading.Event()
"""Is set when the process has had SIGTERM, as Slurm sends before it pre-empts a job."""


@dataclass(frozen=True)
class RunExecutor:
    """Trains and deploys entries into a result folder. Every worker of a scenario has a copy."""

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
        planned = batch[0].planned_from
        code = {each: fingerprint(catalogue.code_of(*each, self.home)) for each in planned.code}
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
                    policy = read_policy(run, agent, shifts.change_spec(task.spec))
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
                observation_names=list(shifts.change_spec(task.spec).names),
                attack=trained.attack,
            )
            run.record.unlink(missing_ok=True)
            save_policy(run, trained.policy)
            write_arrays(run.curve, trained.curve)
            write_record(run.record, record)
        path.unlink(missing_ok=True)

    def _deploy(self, entry: Entry, policy: Policy, on_progress: OnProgress) -> None:
        run, config = self.folder.run(entry), entry.config
        missing = list({each.id: each for each in run.missing(entry.conditions)}.values())
        measure_references.store_missing(self.folder, entry.config, self.home)
        costs: dict[int, tuple[float, float]] = {}
        for done, condition in enumerate(missing):

            def deploying(share: float, done: int = done) -> None:
                on_progress("deploying", (done + share) / len(missing))

            deploying(0)
            with self._recording_failure([entry], [condition]):
                task, shifts = rebuild_task(config.task, condition, self.home)
                path = run.adversary(condition)
                result = deploy(
                    *(policy, task, shifts, entry.seed, condition.episodes, condition.split, costs),
                    Checkpoints(path, self.checkpoint_every, TERMINATION.is_set),
                    deploying,
                )
                run.store(condition, result)
                path.unlink(missing_ok=True)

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
