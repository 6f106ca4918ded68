import numpy as np
import pandas as pd
import pytest

from shiftbench import Results, load
from shiftbench.suite.report.columns import arranged
from shiftbench.suite.report.spreadsheets import to_csv
from shiftbench.suite.store.folder import Folder
from shiftbench.suite.store.records import Condition, Deployment, Entry, Machine, RunConfig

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
    "task_options": "made_up=true",  # or the package's references would take the place of these
    "ranked_by": "return",
    "normalised_by": "range",
    "floor_score": 0.0,
    "top_score": 10.0,
    "top_is": "stated",
}


@pytest.fixture
def made_up():
    """Results from (label, each seed's return, other columns). A NaN return is a failed seed."""

    def make(*lines):
        rows = []
        for label, returns, *more in lines:
            for seed, value in enumerate(returns):
                row = SHARED | {"label": label, "agent": label, "seed": seed, "return": value}
                row |= {"status": "failed" if np.isnan(value) else "ok"}
                for key, given in (more[0] if more else {}).items():
                    row[key] = given[seed] if np.ndim(given) else given
                row["run"] = f"{row['task']}-{label}-{row['train_n']}-{seed}"
                rows.append(row | {"shifted": row["shift"].partition("=")[0]} | row)
        return Results([], [arranged(pd.DataFrame(rows))])

    return make


@pytest.fixture
def store(tmp_path):
    """Writes a run into the folder `tmp_path / "out"` as a worker would, and gives the folder.

    Each condition is (shifts and task options, each episode's return or a Deployment's fields).
    """

    def write(
        label, *conditions, seed=0, scenario="a", run=None, out="out", shift_source="", **config
    ):
        settings = {"task": "pendulum", "task_version": 1, "task_options": {}, "shifts": {}}
        settings |= {"agent": label, "agent_options": {}, "steps": 100, "source": "code"}
        config, folder = RunConfig(**settings | config), Folder(tmp_path / out)
        machine, deployments = Machine(device="cpu", versions={"jaxlib": "1"}), []
        for changes, outcome in conditions:
            fields = outcome if isinstance(outcome, dict) else {"episodes": {"return": outcome}}
            options = {key: changes.get(key, v) for key, v in config.task_options.items()}
            condition = Condition(
                task_options=options,
                shifts=config.shifts | {k: v for k, v in changes.items() if k not in options},
                n_agents=options.get("n_agents", 1),
                split="test",
                shift_source=shift_source if changes or config.shifts else "",
                episodes=len(fields["episodes"]["return"]),
            )
            costs = {"seconds": 1, "compile_seconds": 0, "act_flops": None, "act_seconds": None}
            deployments.append((condition, Deployment(**fields, **costs, machine=machine)))
        entry = Entry(
            scenario=scenario,
            label=label,
            variant=config.shifts,
            seed=seed,
            config=config,
            run=run or f"{config.id}-seed{seed}",
            train_n=config.task_options.get("n_agents", 1),
            preset=None,
            named_settings=[],
            named_options=[],
            conditions=[condition for condition, _ in deployments],
        )
        folder.create()
        for condition, deployment in deployments:
            folder.run(entry).store(condition, deployment)
        folder.publish(entry)
        return folder

    return write


@pytest.fixture(params=["folder", "csv"])
def read(request, tmp_path):
    """Loads a folder itself, and in a second run of the test its export."""

    def load_either(folder):
        if request.param == "folder":
            return load(folder.path)
        (tmp_path / "export.csv").write_bytes(to_csv(load(folder.path).rows))
        return load(tmp_path / "export.csv")

    return load_either
