"""Starts a sweep as a process, and compares what it leaves."""

import os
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
    command = [*COMMAND, "run", scenario, "--out", out, "--checkpoint-every", "0", *options]
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, start_new_session=True
    )


def wait_for_a_write(out, process, pattern="**/*.safetensors"):
    def files():
        return {(entry.name, entry.inode()) for each in out.glob(pattern) for entry in scan(each)}

    def scan(path):
        return [entry for entry in os.scandir(path.parent) if entry.name == path.name]

    before = files()
    while process.poll() is None and files() <= before:
        time.sleep(0.02)
