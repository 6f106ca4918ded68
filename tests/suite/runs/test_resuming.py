"""Interruptions of every kind lose nothing, and change no result."""

import errno
import os
import random
import shutil
import signal
import time

import equinox as eqx
import numpy as np
import pytest

import shiftbench
from shiftbench import InputError, make_task
from shiftbench.agents.sac import Sac
from shiftbench.suite.engine.training import train, train_together
from shiftbench.suite.runs.checkpoints import Checkpoints
from shiftbench.suite.runs.worker import RunExecutor
from shiftbench.suite.scenario.planning import plan
from shiftbench.suite.shifts.selection import Shifts
from shiftbench.suite.store.folder import Folder
from tests.suite.runs.sweeping import same, start, table

pytestmark = [pytest.mark.xdist_group("running"), pytest.mark.usefixtures("without_figures")]


@pytest.mark.parametrize(("kills", "seeds"), [(3, 3), pytest.param(20, 16, marks=pytest.mark.slow)])
def test_a_sweep_that_is_killed_at_random_moments_ends_the_same(
    sweep, pause, tmp_path, without_workers, kills, seeds
):
    scenario, calm = sweep
    numbers = [*range(100, 100 + seeds)]
    options = "--checkpoint-every", "0", "--set", f"seeds={numbers}"
    chance, out = random.Random(0), tmp_path / "out"
    if seeds > 3:
        start(scenario, tmp_path / "calm", *options).communicate()
        calm = table(tmp_path / "calm")
    for number in range(kills):
        pause.arm()
        process = start(scenario, out, *options)
        if number % 5 < 4:
            pause.wait(process)
        time.sleep(chance.uniform(0, 0.3 if number % 5 < 4 else 4))
        kill, sent = [
            (os.killpg, signal.SIGKILL),
            (os.kill, signal.SIGKILL),
            (os.killpg, signal.SIGINT),
        ][number % 3]
        kill(process.pid, sent)
        process.communicate()
        assert process.returncode in (-sent, 130)
        pause.release()
    shiftbench.run(scenario, out, overrides={"seeds": numbers})
    same(table(out), calm)
    assert not [*out.glob("runs/*/checkpoint*")]


def test_sigterm_saves_a_checkpoint_and_the_same_command_resumes(sweep, pause, tmp_path, caplog):
    scenario, calm = sweep
    pause.arm()
    process = start(scenario, tmp_path, "--jobs", "1", "--checkpoint-every", "9999")
    pause.wait(process)
    os.killpg(process.pid, signal.SIGTERM)
    pause.release()
    process.communicate()
    assert process.returncode == -signal.SIGTERM
    assert not [*tmp_path.glob("runs/*/failures/*")]
    with caplog.at_level("INFO"):
        shiftbench.run(scenario, tmp_path, jobs=1)
    assert "on pendulum, seed 100 resumes from its checkpoint" in caplog.text
    same(table(tmp_path), calm)


def test_a_full_disk_fails_no_run_and_the_same_command_carries_on(
    sweep, tmp_path, monkeypatch, without_workers
):
    scenario, calm = sweep

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    executor, (_, reference, *_) = RunExecutor(Folder(tmp_path), tmp_path, 0), plan(scenario)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(InputError, match=r"cannot write to .*No space left"):
            executor.complete([reference], True, lambda *_: None)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == [".lock"]
    same(
        shiftbench.run(scenario, tmp_path)
        .rows[calm.columns]
        .sort_values(["label", "seed"], kind="stable", ignore_index=True),
        calm,
    )


def test_damaged_files_are_named_and_made_again(sweep, tmp_path, caplog, without_workers):
    scenario, calm = sweep
    out = shutil.copytree(scenario.parent / "calm", tmp_path / "out")
    patterns = [
        "entries/*",
        "runs/*ppo*100/policy*",
        "runs/*ppo*101/deployments/*",
        "runs/*random*/run.json",
    ]
    damaged = [next(out.glob(pattern)) for pattern in patterns]
    for path in damaged:
        path.write_bytes(path.read_bytes()[:-9])
    shiftbench.run(scenario, out)
    assert all(f"{path} is damaged" in caplog.text for path in damaged)
    same(table(out), calm)


class StopError(Exception):
    pass


def interrupted_halfway(*job, path):
    def stop(share):
        if share >= 0.5:
            raise StopError

    class Eager(Checkpoints):
        def offer(self, snapshot):
            Checkpoints(path, 0).offer(snapshot)

    with pytest.raises(StopError):
        train_together(*job, Eager(path, 0), stop)
    shares = []
    (resumed,) = train_together(*job, Checkpoints(path, 99), shares.append)
    assert shares == [0.75, 1]
    return resumed


SMALL = Sac(envs=2, rollout=10, hidden=4, batch=4, buffer=100, warmup=0, updates_per_step=0.1)


def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path):
    job = make_task("pendulum"), Shifts.parse({"obs_delay": 2}), SMALL
    resumed, whole = interrupted_halfway(*job, [7], 80, path=tmp_path / "c"), train(*job, 7, 80)
    assert eqx.tree_equal(resumed.policy, whole.policy)
    np.testing.assert_equal(resumed.curve, whole.curve)


def test_a_hosted_run_resumes_with_what_it_had_learned(tmp_path):
    job = make_task("gymnasium:Pendulum-v1"), Shifts(), SMALL
    resumed, whole = interrupted_halfway(*job, [7], 80, path=tmp_path / "c"), train(*job, 7, 80)
    np.testing.assert_equal(resumed.curve["temperature"][:2], whole.curve["temperature"][:2])
    np.testing.assert_allclose(resumed.curve["temperature"], whole.curve["temperature"], rtol=2e-4)
    assert resumed.curve["steps"].tolist() == [20, 40, 60, 80]
