"""Whole runs through the command line, in worker processes, as a user makes them."""

import csv
import io
import json
import multiprocessing
import os
import shlex
import shutil
import signal
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

import shiftbench
from shiftbench.suite.cli import app
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.runs.progress import Progress
from shiftbench.suite.shifts.selection import Shifts

pytestmark = pytest.mark.xdist_group("command line")

COLUMNS = """task agent label seed status train_n deploy_n obs_noise_var episodes return success
collisions train_steps train_seconds compile_seconds train_flops act_flops act_seconds"""
LABEL = "=<b>né</b> [red] $x^$"
STUDY = f"""
seeds = [100]
steps = 4000

[[tasks]]
name = "pendulum"

[[agents]]
name = "ppo"
label = "{LABEL}"
hidden = 8

[[agents]]
name = "zero"

[deploy]
episodes = 3
sweep.obs_noise_var = [0.5]
"""


def command(*args):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


def exported(*folders):
    result = command("export", *folders, "--format", "csv")
    assert result.exit_code == 0
    return list(csv.DictReader(io.StringIO(result.stdout)))


def run_files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("runs/**/*.*") if path.is_file()}


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    out = tmp_path_factory.mktemp("smoke")
    return out, command("run", "smoke", "--out", out)


@pytest.fixture(scope="module")
def finished_study(tmp_path_factory):
    home = tmp_path_factory.mktemp("study")
    (home / "study.toml").write_text(STUDY, encoding="utf-8")
    return home, command("run", home / "study.toml", "--out", home / "out", "--jobs", 1)


@pytest.fixture
def study(finished_study, tmp_path, without_figures):
    """A copy of the finished study's folder, and a function that runs the study into it."""
    home, _ = finished_study
    out = shutil.copytree(home / "out", tmp_path / "out")

    def again(*assignments, out=out, jobs=1):
        options = [part for text in assignments for part in ("--set", text)]
        return command("run", home / "study.toml", "--out", out, "--jobs", jobs, *options)

    return out, again


def test_smoke_prints_the_leaderboard_and_writes_the_page(smoke):
    out, result = smoke
    assert result.exit_code == 0
    assert all(word in result.stdout for word in ["skarl", "rsa2c-kme", "Collisions"])
    assert result.stdout.endswith(f"{out / 'report' / 'index.html'}\n")
    assert " left" in result.stderr
    page = (out / "report" / "index.html").read_text(encoding="utf-8")
    assert all(
        part in page for part in ["target v1", "pendulum v1", "M = 8", "against obs_noise_var"]
    )


def test_export_has_a_row_for_each_condition_and_blanks_for_what_does_not_apply(smoke):
    rows = exported(smoke[0])
    assert list(rows[0])[:18] == COLUMNS.split()
    assert len(rows) == 2 * 3 + 2 * 2
    for row in rows:
        assert row["status"] == "ok"
        assert row["device"].startswith(jax.default_backend())
        assert (row["success"] == "") == (row["collisions"] == "") == (row["task"] == "pendulum")
        costs = [row[key] for key in ("train_seconds", "train_flops", "compile_seconds")]
        if row["agent"] == "zero":
            assert [row["train_steps"], *costs] == [""] * 4
        else:
            # Whole iterations: 5 of 16 x 50 steps, or 4 of 12 x 80.
            assert row["train_steps"] == {"target": "4000", "pendulum": "3840"}[row["task"]]
            assert min(map(float, [*costs, row["act_flops"], row["act_seconds"]])) > 0
    skarl = {
        (r["train_n"], r["deploy_n"], r["obs_noise_var"]) for r in rows if r["agent"] == "skarl"
    }
    assert skarl == {("4", "4", "0.0"), ("4", "8", "0.0"), ("4", "4", "0.01")}


def test_running_again_trains_nothing(smoke):
    out, first = smoke
    before = run_files(out)
    again = command("run", "smoke", "--out", out)
    assert "4 already done, 0 to train" in again.stderr
    assert again.stdout == first.stdout
    assert run_files(out) == before


def test_a_policy_from_another_process_gives_its_recorded_scores_at_another_size(smoke):
    results = shiftbench.load(smoke[0])
    policy = shiftbench.load_policy(smoke[0], agent="skarl", seed=100)
    scores = deploy(policy, shiftbench.make_task("target", n_agents=8), Shifts(), 100, 4)
    (row,) = results.rows.query("agent == 'skarl' and deploy_n == 8").index
    recorded = results.episodes[results.episodes.row == row]["return"]
    np.testing.assert_allclose(scores.episodes["return"], recorded, atol=1e-4)
    assert results.curves.query("agent == 'skarl'").steps.tolist() == [800, 1600, 2400, 3200, 4000]
    assert results.traces(agent="skarl")["anchors"].shape == (5, 32, 4)
    with pytest.raises(shiftbench.InputError, match="choose by task"):
        shiftbench.load_policy(smoke[0], agent="zero")


def test_labels_stay_text(finished_study):
    home, result = finished_study
    assert LABEL in result.stdout
    assert exported(home / "out")[0]["label"] == f"'{LABEL}"
    page = (home / "out/report/index.html").read_text(encoding="utf-8")
    assert "=&lt;b&gt;né&lt;/b&gt;" in page
    assert "<b>" not in page


def test_new_seeds_and_conditions_change_no_other_number(study, tmp_path):
    out, again = study
    before, changes = exported(out), ["seeds=[7, 100]", "deploy.sweep.obs_noise_var=[0.1, 0.5]"]
    assert "1 to train" in again(*changes).stderr
    after = exported(out)
    assert len(after) == 12
    assert all(row in after for row in before)

    again(*changes, out=tmp_path / "fresh", jobs=2)
    fresh = {(r["run"], r["shift"]): r["return"] for r in exported(tmp_path / "fresh")}
    assert fresh == {(r["run"], r["shift"]): r["return"] for r in after}
    assert exported(out, tmp_path / "fresh") == after


def test_a_changed_configuration_replaces_the_old_run_in_tables_and_keeps_it(
    study, without_workers
):
    out, again = study
    before = exported(out)
    assert "its configuration changed" in again("steps=2000").stderr
    assert [row["budget"] for row in exported(out)] == ["2000", "2000", "", ""]
    assert "0 to train" in again().stderr
    assert exported(out) == before


def test_a_new_label_trains_nothing_and_shows_once(study):
    out, again = study
    assert "0 to train" in again("agents.ppo.label=Renamed").stderr
    assert [row["label"] for row in exported(out)] == ["Renamed"] * 2 + ["zero"] * 2


def test_a_diverged_run_is_shown_as_failed_and_the_rest_go_on(study, tmp_path, without_workers):
    out = tmp_path / "diverged"
    result = study[1]("agents.ppo.learning_rate=1e30", out=out)
    assert result.exit_code == 1
    assert "0 (+1 failed)" in result.stdout
    rows = exported(out)
    assert [(row["status"], row["return"] == "") for row in rows] == [
        *[("failed", True)] * 2,
        *[("ok", False)] * 2,
    ]
    assert "not finite" in rows[0]["error"]
    assert "not finite" in (out / "report/index.html").read_text(encoding="utf-8")


def test_a_killed_worker_fails_its_run_alone(study, monkeypatch):
    out, again = study

    def kill_the_learner(self, entry, stage, share):
        if entry.config.agent == "ppo":
            for child in multiprocessing.active_children():
                os.kill(child.pid, signal.SIGKILL)

    with monkeypatch.context() as patch:
        patch.setattr(Progress, "update", kill_the_learner)
        assert again("seeds=[8]", "steps=2e6").exit_code == 1
    rows = [row for row in exported(out) if row["seed"] == "8"]
    assert [row["status"] for row in rows] == ["failed", "failed", "ok", "ok"]
    assert "killed by signal 9" in rows[0]["error"]
    assert again("seeds=[8]").exit_code == 0
    assert {row["status"] for row in exported(out)} == {"ok"}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:20], "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"format": 99}), "upgrade shiftbench"),
    ],
)
def test_an_unreadable_record_is_named(study, edit, message):
    out, _ = study
    path = next(out.glob("runs/*/deployments/*.json"))
    path.write_text(edit(path.read_text()))
    result = command("export", out)
    assert result.exit_code == 2
    assert message in result.stderr
    assert str(path) in result.stderr


@pytest.mark.parametrize(
    ("args", "fragment"),
    [
        (["run", "smoek", "--out", "out"], "did you mean 'smoke'"),
        (["run", "gone.toml", "--out", "out"], "no such file"),
        (["run", "smoke", "--out", "out", "--set", "step=3"], "did you mean 'steps'"),
        (["run", "smoke", "--out", "out", "--set", "steps"], "KEY=VALUE"),
        (["run", "smoke", "--out", "out", "--jobs", "0"], "at least 1"),
        (["run", "smoke", "--out", "file/out"], "cannot write to"),
        (["export", "out"], "is not a folder"),
        (["export", ".", "--format", "parquet"], "--out"),
        (["run", "smoke"], "--out DIR"),
        (["run", "smoke", "--out", "out", "--shard", "0/2"], "from 1 to N"),
        (["run", "smoke", "--out", "out", "--task", "lqr"], "task of this scenario"),
        (["run", "smoke", "--out", "out", "--slurm", "gone.toml"], "gone.toml: cannot be read"),
        (["report", "out", "--out", "out"], "is not a folder"),
        (["check", ".", "--baseline", "file"], "holds no results"),
        (["export", ".", "--format", "cvs"], "did you mean 'csv'"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(args, fragment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    result = command(*args)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert fragment in result.stderr
    assert not (tmp_path / "out").exists()


def test_list_describes_everything_without_importing_jax_or_pandas():
    code = (
        "import sys; from shiftbench.suite.cli import app; app(['list'], standalone_mode=False);"
        "assert not {'jax', 'pandas'} & set(sys.modules)"
    )
    listed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    lines = [line.split() for line in listed.stdout.splitlines() if line.startswith("  ")]
    assert {"skarl", "target", "obs_noise_var", "demo"} <= {line[0] for line in lines}
    assert min(map(len, lines)) > 2


def test_the_gate_passes_a_folder_against_its_export_and_trips_on_a_better_baseline(
    study, tmp_path
):
    out, base = study[0], tmp_path / "base.csv"
    command("export", out, "--out", base)
    assert command("check", out, "--baseline", base).exit_code == 0
    table = pd.read_csv(base, dtype=str)
    table.assign(**{"return": "-150"}).to_csv(base, index=False)
    result = command("check", out, "--baseline", base)
    assert result.exit_code == 1
    assert f"FAIL {LABEL} on pendulum v1, 4,000 steps: as trained" in result.stdout
    assert "<failure" in (out / "report/check.xml").read_text(encoding="utf-8")


def test_a_rows_command_reproduces_it(finished_study, tmp_path, monkeypatch, without_workers):
    monkeypatch.chdir(tmp_path)
    row = shiftbench.load(finished_study[0] / "out").rows.iloc[1]
    assert command(*shlex.split(row.command)[1:]).exit_code == 0
    again = shiftbench.load("again").rows.iloc[1]
    assert again[["label", "run", "shift", "return"]].equals(
        row[["label", "run", "shift", "return"]]
    )


def test_render_draws_a_policy_at_another_size(smoke, tmp_path):
    options = "--where", "label=skarl", "--set", "n_agents=9", "--out", tmp_path / "swarm.gif"
    assert command("render", smoke[0], *options).exit_code == 0
    with Image.open(tmp_path / "swarm.gif") as gif:
        assert gif.n_frames > 20
    assert "choose by task" in command("render", smoke[0]).stderr


def test_a_dry_run_lists_what_is_left_and_writes_nothing(study, finished_study):
    out, scenario = study[0], finished_study[0] / "study.toml"
    before, changes = run_files(out), {"seeds": [100, 101]}
    printed = command("run", scenario, "--out", out, "--dry-run", "--set", "seeds=[100,101]").stdout
    assert "4 runs: 2 already done, 2 to do." in printed
    assert run_files(out) == before
    learner, _ = shiftbench.dry_run(scenario, out, overrides=changes)
    assert (learner.done, learner.train_flops) == ([100], shiftbench.load(out).rows.train_flops[0])
