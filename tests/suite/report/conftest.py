import numpy as np
import pandas as pd
import pytest

from shiftbench import Results
from shiftbench.suite.report.rows import arranged

SHARED = {
    "task": "target",
    "task_version": 1,
    "variant": "",
    "split": "test",
    "shift": "",
    "config": "aaaaaa",
    "train_n": 4,
    "deploy_n": 4,
    "episodes": 8,
    "budget": 100,
    "zero_return": 0.5,
    "random_return": 0.0,
    "top_return": 10.0,
    "top_is": "scripted",
}


@pytest.fixture
def made_up():
    """Results from (label, each seed's return, other columns). A NaN return is a failed seed."""

    def make(*lines):
        rows = []
        for label, returns, *more in lines:
            for seed, value in enumerate(returns):
                row = SHARED | {"label": label, "agent": label, "seed": seed, "return": value}
                row |= {"status": "failed" if np.isnan(value) else "ok", "normalised": value / 10}
                for key, given in (more[0] if more else {}).items():
                    row[key] = given[seed] if np.ndim(given) else given
                row["run"] = f"{row['task']}-{label}-{row['train_n']}-{seed}"
                rows.append(row | {"shifted": row["shift"].partition("=")[0]} | row)
        return Results([], [arranged(pd.DataFrame(rows))])

    return make
