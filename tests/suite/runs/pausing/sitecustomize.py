"""Lets a test hold a worker in the middle of training. `sweeping.Pause` is the other side."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

if any("popen_loky" in argument for argument in sys.orig_argv):
    from shiftbench.suite.runs.checkpoints import Checkpoints

    offer, folder = Checkpoints.offer, Path(os.environ["PAUSE_FOLDER"])

    def offer_after_a_pause(self, snapshot):
        with suppress(FileNotFoundError):  # of several workers, only one can rename it
            (folder / "armed").rename(paused := folder / f"paused-{os.getpid()}")
            while paused.exists():
                time.sleep(0.01)
        offer(self, snapshot)

    Checkpoints.offer = offer_after_a_pause
