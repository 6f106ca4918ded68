"""Does whatever one entry still lacks: training, then each deployment."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from shiftbench.suite import catalogue
from shiftbench.suite.environment import shifted_spec
from shiftbench.suite.errors import InputError
from shiftbench.suite.evaluation import deploy
from shiftbench.suite.finite import DivergedError
from shiftbench.suite.folder import RunFolder, write_arrays, write_record
from shiftbench.suite.machine import this_machine
from shiftbench.suite.policies import rebuild, restore_policy, save_policy
from shiftbench.suite.records import Condition, Entry, Failure, Run
from shiftbench.suite.shifts import Shifts
from shiftbench.suite.sources import fingerprint
from shiftbench.suite.training import train

OnProgress = Callable[[str, float], None]
"""Takes the stage and the share of it that is done."""


def complete(run: RunFolder, entry: Entry, home: Path, on_progress: OnProgress) -> None:
    """Leaves a deployment or a failure for every condition of the entry."""
    config = entry.config
    with run.lock(), _recording_failure(run, entry.conditions):
        task, _, agent = rebuild(config, home)
        if fingerprint(type(agent), type(task)) != config.source:
            raise InputError("its source code was edited after the scenario was read; run it again")
        if not run.trained:
            _train(run, entry, home, on_progress)
        policy = restore_policy(run, config, home)
        missing = run.missing(entry.conditions)
        for done, condition in enumerate(missing):
            on_progress("deploying", done / len(missing))
            with _recording_failure(run, [condition]):
                task = catalogue.build_task(config.task, condition.task_options, home)
                shifts = Shifts.parse(condition.shifts)
                result = deploy(
                    policy, task, shifts, entry.seed, condition.episodes, condition.split
                )
                write_record(run.deployment(condition), result)
                run.failure(condition).unlink(missing_ok=True)


def _train(run: RunFolder, entry: Entry, home: Path, on_progress: OnProgress) -> None:
    config = entry.config
    task, shifts, agent = rebuild(config, home)
    trained = train(
        task,
        shifts,
        agent,
        entry.seed,
        config.steps or 0,
        lambda share: on_progress("training", share),
    )
    save_policy(run, trained.policy)
    write_arrays(run.curve, trained.curve)
    record = Run(
        config=config,
        seed=entry.seed,
        machine=this_machine(),
        cost=trained.cost,
        observation_names=list(shifted_spec(task, shifts).names),
    )
    write_record(run.record, record)


@contextmanager
def _recording_failure(run: RunFolder, conditions: list[Condition]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        run.fail(conditions, Failure(cause=cause))
        if not isinstance(error, DivergedError | InputError):
            traceback.print_exc()
