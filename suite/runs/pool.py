"""Runs entries in worker processes.

Each worker computes on one thread, so the number of workers never changes a result, and a
worker that crashes or is killed takes only its own run with it.
"""

import logging
import os
import signal
import sys
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple, cast

from loky.backend import get_context

from shiftbench.suite.core.jax_settings import FLOAT32
from shiftbench.suite.engine.compilation import disk_cache
from shiftbench.suite.runs.devices import Devices
from shiftbench.suite.runs.progress import Progress
from shiftbench.suite.runs.worker import TERMINATION, RunExecutor
from shiftbench.suite.store.folder import StorageError
from shiftbench.suite.store.records import Entry, Failure

log = logging.getLogger(__name__)

GRACE_SECONDS = 25
"""How long workers get to save their runs after SIGTERM. Slurm's default allows 30."""
MOST_TERMINATIONS = 20
"""A run whose worker is terminated more often than this has failed."""


class Assignment(NamedTuple):
    batch: list[Entry]
    wait: bool = False
    """Whether to wait for another process that has the batch, rather than hand it back."""
    terminations: int = 0
    """How often a worker has had SIGTERM while on the batch."""


class WorkQueue:
    """Keeps each worker on one configuration, whose programs it has traced and compiled."""

    def __init__(self, batches: list[list[Entry]]) -> None:
        self._by_config = defaultdict[str, deque[Assignment]](deque)
        for batch in batches:
            self._by_config[batch[0].config.id].append(Assignment(batch))

    def __bool__(self) -> bool:
        return bool(self._by_config)

    def take(self, after: Assignment | None) -> Assignment:
        """Otherwise the configuration that has waited longest, which no other worker is on yet."""
        key = after.batch[0].config.id if after else ""
        key = key if key in self._by_config else next(iter(self._by_config))
        assignments = self._by_config.pop(key)
        assignment = assignments.popleft()
        if assignments:
            self._by_config[key] = assignments
        return assignment

    def postpone(self, assignment: Assignment) -> None:
        self._by_config[assignment.batch[0].run].append(assignment._replace(wait=True))

    def retry(self, assignment: Assignment) -> None:
        """Puts the assignment first, since it has a checkpoint to resume from."""
        again = assignment._replace(terminations=assignment.terminations + 1)
        first = {assignment.batch[0].run: deque([again])}
        self._by_config = defaultdict(deque, first | self._by_config)


class Worker:
    def __init__(self, executor: RunExecutor, environment: dict[str, str]) -> None:
        # Unlike the standard library's, loky's processes take an environment, and do not import
        # the caller's script again.
        context, self.environment = get_context("loky"), environment
        self.connection, theirs = context.Pipe()
        self.process = context.Process(
            target=_serve, args=(theirs, executor), env=environment, daemon=True
        )
        self.process.start()
        theirs.close()

    def stop(self, patience: float = 0) -> int:
        """Kills the process unless it ends within so many seconds, and gives its exit code."""
        self.process.join(patience)
        if self.process.exitcode is None:
            os.kill(self.process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        self.process.join()
        self.connection.close()
        return self.process.exitcode


def run_all(executor: RunExecutor, entries: list[Entry], jobs: int | None) -> None:
    """Completes and publishes each entry."""
    devices = Devices.here()
    jobs = jobs or devices.default_jobs
    batches = devices.batches(entries, executor.home, jobs)
    waiting, places = WorkQueue(batches), devices.environments(min(jobs, len(batches)))
    busy: dict[Connection, tuple[Worker, Assignment]] = {}
    progress = Progress([batch[0] for batch in batches], len(places))

    def assign(worker: Worker, after: Assignment | None = None) -> None:
        assignment = waiting.take(after)
        busy[worker.connection] = worker, assignment
        progress.start(assignment.batch[0])
        with suppress(ConnectionError):  # its death is noticed when it is next heard from
            worker.connection.send(assignment)

    with _stopping(busy), progress:
        while waiting or busy:
            while waiting and places:
                assign(Worker(executor, places.pop()))
            for connection in cast(list[Connection], wait(list(busy))):
                worker, assignment = busy[connection]
                message = _hear(executor, worker, assignment)
                if isinstance(message, tuple):
                    progress.update(assignment.batch[0], *message)
                    continue
                if message:
                    progress.finish(assignment.batch[0], _publish(executor, assignment.batch))
                elif connection.closed:
                    log.warning("%s had SIGTERM, and will resume.", assignment.batch[0].title)
                    progress.postpone(assignment.batch[0])
                    waiting.retry(assignment)
                else:
                    log.info("Another process has %s.", assignment.batch[0].title)
                    progress.postpone(assignment.batch[0])
                    waiting.postpone(assignment)
                del busy[connection]
                if waiting and not connection.closed:
                    assign(worker, assignment)
                else:
                    worker.stop()
                    places.append(worker.environment)


class _Terminated(BaseException):
    """This process has had SIGTERM."""


@contextmanager
def _stopping(busy: dict[Connection, tuple[Worker, Assignment]]) -> Iterator[None]:
    """Stops the workers on any exit. If SIGTERM would end this process, they save their runs first.

    In a job of `--slurm` it would not: the job goes on until Slurm kills and requeues it.
    """

    def terminated(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise _Terminated

    fatal = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if handled := fatal and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, terminated)
    try:
        yield
    except _Terminated:
        deadline = time.monotonic() + GRACE_SECONDS
        for worker, _ in busy.values():
            worker.process.terminate()
        for worker, _ in busy.values():
            worker.stop(max(deadline - time.monotonic(), 0))
        log.warning("Terminated. The same command carries on from here.")
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
    finally:
        if handled:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for worker, _ in busy.values():
            worker.stop()


def _hear(
    executor: RunExecutor, worker: Worker, assignment: Assignment
) -> tuple[str, float] | bool:
    """Reads a worker's next message: its progress, or whether its batch is complete."""
    try:
        message = worker.connection.recv()
    except (EOFError, ConnectionError):
        code = worker.stop(GRACE_SECONDS)
        if code == -signal.SIGTERM and assignment.terminations < MOST_TERMINATIONS:
            return False
        for entry in assignment.batch:
            executor.folder.run(entry).fail(entry.conditions, _death(code))
        return True
    if isinstance(message, StorageError):
        raise message
    return message


def _publish(executor: RunExecutor, batch: list[Entry]) -> str | None:
    """Gives the cause of the first failure, if there is one."""
    for entry in batch:
        executor.folder.publish(entry)
    outcomes = (executor.folder.run(e).outcome(each) for e in batch for each in e.conditions)
    return next((outcome.cause for outcome in outcomes if isinstance(outcome, Failure)), None)


def _death(code: int) -> Failure:
    hint = ", as happens when memory runs out" if code == -9 else ""
    how = f"was killed by signal {-code}{hint}" if code < 0 else f"exited with status {code}"
    return Failure(cause=f"the worker process {how}")


def _serve(connection: Connection, executor: RunExecutor) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr  # whatever an agent prints stays out of the results
    threading.Thread(target=_end_with_parent, args=[os.getppid()], daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: TERMINATION.set())

    def report(*message: Any) -> None:
        with suppress(ConnectionError):
            connection.send(message)
        # Progress is reported just after a checkpoint is offered, so no work is lost here.
        if TERMINATION.is_set():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)

    with suppress(EOFError, ConnectionError), FLOAT32.applied(), disk_cache():
        while assignment := connection.recv():
            try:
                connection.send(executor.complete(assignment.batch, assignment.wait, report))
            except StorageError as error:
                connection.send(error)


def _end_with_parent(parent: int) -> None:
    """After `kill -9`, an orphan would keep its run locked against the next command."""
    while os.getppid() == parent:
        threading.Event().wait(0.2)
    os._exit(1)
