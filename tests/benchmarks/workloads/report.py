"""The report and the gate, on 2,000 made-up rows."""

import shutil
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import shiftbench


class Report:
    number, repeat, rounds, warmup_time, timeout = 1, 4, 1, 0, 300

    def setup(self):
        shifts = ["", *(f"obs_delay={steps}" for steps in range(1, 10))]
        lines = product(["target", "line"], [f"agent {n}" for n in range(20)], shifts, range(5))
        rows = pd.DataFrame(lines, columns=["task", "label", "shift", "seed"])
        rows["return"] = rows["normalised"] = np.random.default_rng(0).normal(size=len(rows)) + 5
        shared = {"status": "ok", "train_n": 4, "episodes": 8, "split": "test", "task_version": 1}
        self.folder = TemporaryDirectory()
        self.table = Path(self.folder.name, "rows.csv")
        rows.assign(**shared, budget=1000, variant="").to_csv(self.table, index=False)
        self.baseline = shutil.copy(self.table, self.table.with_name("baseline.csv"))

    def time_page(self):
        shiftbench.write_report(shiftbench.load(self.table), self.folder.name)
        return Path(self.folder.name, "index.html").stat().st_size

    def time_gate(self):
        return shiftbench.check(
            shiftbench.load(self.table), shiftbench.load(self.baseline)
        ).compared

    def teardown(self):
        self.folder.cleanup()
