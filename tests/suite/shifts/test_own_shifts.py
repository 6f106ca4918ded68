"""A user's shift goes wherever ours do."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import shiftbench
from shiftbench import InputError
from shiftbench.suite.cli import app
from shiftbench.suite.plugins.catalogue import shift_class
from shiftbench.suite.report.spreadsheets import to_csv
from shiftbench.suite.scenario.planning import plan
from shiftbench.testing import check_shift

EXAMPLE = Path(__file__).parents[3] / "examples" / "my_shift.py"
DRIFT = {"drift": "my_shift.py:Drift"}
STUDY = """
seeds = 1
shifts.drift = "my_shift.py:Drift"
tasks = {name = "lqr"}
agents = {name = "scripted"}
deploy = {episodes = 2, sweep.drift = [0.001, 0.01]}
"""


@pytest.fixture(autouse=True)
def beside_the_example(tmp_path, monkeypatch):
    shutil.copy(EXAMPLE, tmp_path)
    monkeypatch.chdir(tmp_path)


def test_the_tutorials_shift_passes_the_check():
    check_shift(shift_class(DRIFT["drift"], Path())(strength=0.1), "pendulum")


@pytest.mark.parametrize("task", ["pendulum", "gymnasium:Pendulum-v1"])
def test_it_acts_on_compiled_and_host_tasks_from_its_start(task):
    def seen(**settings):
        env = shiftbench.make_gymnasium(task, shifts=DRIFT, **settings)
        return np.array([env.reset(seed=0)[0], *(env.step([0.0])[0] for _ in range(4))])

    errors = np.abs(seen(drift=0.5, drift_start=2) - seen())
    np.testing.assert_allclose(errors, np.outer([0, 0, 0, 0.5, 1], np.ones(3)), atol=1e-5)


def test_it_is_swept_exported_reproduced_and_gated(scenario, without_workers):
    results = shiftbench.run(scenario(STUDY), "out")
    rows = results.rows
    assert rows.drift.tolist() == [0, 0.001, 0.01]
    assert rows["return"].is_monotonic_decreasing and rows["return"].is_unique
    assert "drift=0.01" in Path("out/report/index.html").read_text("utf-8")

    Path("base.csv").write_bytes(to_csv(rows))
    baseline = shiftbench.load("base.csv")
    assert CliRunner().invoke(app, shlex.split(rows.command[2])[1:]).exit_code == 0
    again = shiftbench.load("again")
    assert again.rows["return"].tolist() == rows["return"][[0, 2]].tolist()
    assert shiftbench.check(again, baseline, partial=True).passed

    weaker = EXAMPLE.read_text().replace("self.strength *", "0.1 * self.strength *")
    Path("my_shift.py").write_text(weaker)
    edited = shiftbench.run(scenario(STUDY), "out")
    assert edited.rows.run.tolist() == rows.run.tolist()
    assert (edited.rows["return"] > rows["return"]).tolist() == [False, True, True]
    assert not shiftbench.check(edited, baseline).passed


def test_a_policy_that_trained_under_it_needs_its_code(scenario, without_workers):
    changes = {"tasks": {"name": "pendulum", "drift": [0, 0.01]}, "steps": 8}
    changes["agents"] = {"name": "ppo", "envs": 1, "rollout": 8, "hidden": 2, "epochs": 1}
    rows = shiftbench.run(scenario(STUDY), "out", overrides=changes).rows
    assert (set(rows.status), set(rows.train_drift)) == ({"ok"}, {"0..0.01"})
    with pytest.raises(InputError, match="never run code unasked"):
        shiftbench.load_policy("out")
    assert isinstance(shiftbench.load_policy("out", code="my_shift.py"), shiftbench.Policy)


def test_a_package_registers_it_by_an_entry_point(scenario):
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    Path("mine-1.dist-info/entry_points.txt").write_text(
        "[shiftbench.shifts]\nsag = my_shift:Drift"
    )
    code = (
        "from shiftbench.suite.cli import app; app(['list'], standalone_mode=False);"
        "from shiftbench.suite.scenario.planning import plan;"
        "print(plan('single', {'deploy.sag': 2})[0].conditions[1].shifts)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "How far each sensor drifts" in printed
    assert printed.endswith("{'sag': 2.0}\n")


FAULTY = """
from dataclasses import replace
class Slippery(Drift):
    acts_on = "dynamics"
    def initial_memory(self, key, signal, context): return None
    def apply(self, key, memory, signal, context):
        return None, signal._replace(friction=1 - self.strength)
class Lonely(Drift):
    acts_on = "observation"
    def initial_memory(self, key, signal, context): return None
    def apply(self, key, memory, signal, context):
        return None, replace(signal, neighbours=2 * signal.neighbours)
class Misplaced(Drift):
    acts_on = "sensor"
class Worded(Drift):
    strength: str = ""
class Greedy(Drift):
    attack: int = 0
"""


@pytest.mark.parametrize(
    ("shifts", "message"),
    [
        ({"drift": "my_shift.py:Slippery"}, "drift does not apply to lqr: its simulator offers"),
        ({"drift": "my_shift.py:Lonely"}, "drift does not apply to lqr: it changes nothing"),
        ({"drift": "my_shift.py:Misplaced"}, "must set `acts_on`"),
        ({"drift": "my_shift.py:Worded"}, "`strength`, a float or an int"),
        ({"drift": "my_shift.py:Greedy"}, "attack_eps and drift both have a key 'attack'"),
        ({"drift": "my_shift.py:Drfit"}, "did you mean 'Drift'"),
        ({"drift": "my_shift"}, 'must be "file.py:Class"'),
        (DRIFT | {"obs_bias": "my_shift.py:Drift"}, "obs_bias is an installed shift"),
        (DRIFT | {"episodes": "my_shift.py:Drift"}, "'episodes', which .* for something else"),
        (DRIFT | {"seed": "my_shift.py:Drift"}, "'seed', which .* for something else"),
        ({"My drift": "my_shift.py:Drift"}, "with a-z, 0-9 and _"),
    ],
)
def test_faults_are_named(scenario, shifts, message):
    Path("my_shift.py").write_text(EXAMPLE.read_text() + FAULTY)
    with pytest.raises(InputError, match=message):
        plan(scenario(STUDY), {"shifts": shifts})
