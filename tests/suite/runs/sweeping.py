"""Starts a sweep as a process, and compares what it leaves."""

import subprocess
import sys
import time

import jax
import pandas as pd

import shiftbench

COMMAND = [sys.executable, "-c", "from shiftbench.suite.cli import app; app()"]


def table(*folders):
    rows = shiftbench.load(*folders).rows
    return rows.drop(columns=[name for name in rows if name.endswith("seconds")])


def same(first, second):
    """Exactly on a CPU. A GPU trains seeds together, so there only the rows are the same."""
    keys = slice(None) if jax.default_backend() == "cpu" else ["run", "shift", "status"]
    pd.testing.assert_frame_equal(first[keys], second[keys], check_exact=True)


def start(scenario, out, *options):
    command = [*COMMAND, "run", scenario, "--out", out, *options]
    return subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


class Pause:
    """Holds one worker in the middle of a run, so that a signal finds it there on any machine."""

    def __init__(self, folder):
        self.folder = folder

    def arm(self):
        (self.folder / "armed").touch()

    def wait(self, *processes):
        """The process ID of the worker that has paused."""
        while not (paused := [*self.folder.glob("paused-*")]):
            assert all(process.poll() is None for process in processes)
            time.sleep(0.02)
        return int(paused[0].name.partition("-")[2])

    def release(self):
        for path in self.folder.glob("paused-*"):
            path.unlink()
