"""Runs entries in worker processes.

Each worker computes on one thread, so the number of workers never changes a result, and a
worker that crashes or is killed takes only its own run with it.
"""

import signal
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import cast

import jax
import loky
from loky.backend import get_context

from shiftbench.suite.compilation import configure_jax
from shiftbench.suite.folder import Folder
from shiftbench.suite.progress import Progress
from shiftbench.suite.records import Entry, Failure
from shiftbench.suite.worker import complete

MOST_DEFAULT_JOBS = 8

# Libraries read these as they load. Unlike the standard library's, loky's processes take an
# environment, and do not import the caller's script again.
_WORKER_ENVIRONMENT = {
    "PJRT_NPROC": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "JAX_ENABLE_X64": "0",
}


def default_jobs() -> int:
    """One worker a core; one in all on an accelerator, whose memory a process takes whole."""
    return min(loky.cpu_count(), MOST_DEFAULT_JOBS) if jax.default_backend() == "cpu" else 1


class Worker:
    def __init__(self, folder: Folder, home: Path) -> None:
        context = get_context("loky")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(
            target=_serve, args=(theirs, folder, home), env=_WORKER_ENVIRONMENT, daemon=True
        )
        self.process.start()
        theirs.close()

    def stop(self) -> int:
        """Ends the process, and gives its exit code."""
        self.process.terminate()
        self.process.join()
        self.connection.close()
        return self.process.exitcode


def run_all(
    folder: Folder,
    home: Path,
    entries: list[Entry],
    jobs: int,
    progress: Progress,
    on_done: Callable[[Entry], None],
) -> None:
    waiting = deque(entries)
    busy: dict[Connection, tuple[Worker, Entry]] = {}

    def assign(worker: Worker) -> None:
        entry = waiting.popleft()
        busy[worker.connection] = worker, entry
        progress.start(entry)
        worker.connection.send(entry)

    try:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                assign(Worker(folder, home))
            for connection in cast(list[Connection], wait(list(busy))):
                worker, entry = busy[connection]
                try:
                    if (report := connection.recv()) is not None:
                        progress.update(entry, *report)
                        continue
                except (EOFError, ConnectionError):
                    folder.run(entry).fail(entry.conditions, _death(worker.stop()))
                on_done(entry)
                del busy[connection]
                if waiting and not connection.closed:
                    assign(worker)
                else:
                    worker.stop()
    finally:
        for worker, _ in busy.values():
            worker.stop()


def _death(code: int) -> Failure:
    hint = ", as happens when memory runs out" if code == -9 else ""
    how = f"was killed by signal {-code}{hint}" if code < 0 else f"exited with status {code}"
    return Failure(cause=f"the worker process {how}")


def _serve(connection: Connection, folder: Folder, home: Path) -> None:
    """Sends progress as it goes and None after each entry, until the other end is gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr  # whatever an agent prints stays out of the results
    configure_jax()

    def report(*message: object) -> None:
        try:
            connection.send(message or None)
        except ConnectionError:
            sys.exit()

    with suppress(EOFError, ConnectionError):
        while entry := connection.recv():
            complete(folder.run(entry), entry, home, report)
            report()
