"""Interruptions of every kind lose nothing, and change no result."""

import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest

import shiftbench
from shiftbench import InputError, make_task
from shiftbench.agents.ppo import Ppo
from shiftbench.agents.sac import Sac
from shiftbench.suite.checkpoints import Checkpoints
from shiftbench.suite.devices import Devices
from shiftbench.suite.finite import DivergedError
from shiftbench.suite.folder import Folder
from shiftbench.suite.planning import plan
from shiftbench.suite.pool import Backlog
from shiftbench.suite.shifts import Shifts
from shiftbench.suite.slurm import Cluster
from shiftbench.suite.training import train, train_together
from shiftbench.suite.worker import Workshop

pytestmark = pytest.mark.xdist_group("resuming")

SWEEP = """
seeds = [100, 101, 102]
steps = 200_000

[[tasks]]
name = "pendulum"

[[agents]]
name = "ppo"
hidden = 8

[[agents]]
name = "random"

[deploy]
episodes = 3
obs_noise_var = 0.1
"""
COMMAND = [sys.executable, "-c", "from shiftbench.suite.cli import app; app()"]


def table(*folders):
    rows = shiftbench.load(*folders).rows
    return rows.drop(columns=[name for name in rows if name.endswith("seconds")])


def same(first, second):
    """Exactly on a CPU. A GPU trains seeds together, so there only the rows are the same."""
    keys = slice(None) if jax.default_backend() == "cpu" else ["run", "shift", "status"]
    pd.testing.assert_frame_equal(first[keys], second[keys], check_exact=True)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """The scenario, and its table when nothing disturbs it."""
    home = tmp_path_factory.mktemp("sweep")
    (home / "sweep.toml").write_text(SWEEP)
    shiftbench.run(home / "sweep.toml", home / "calm")
    return home / "sweep.toml", table(home / "calm")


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


@pytest.mark.parametrize(("kills", "seeds"), [(3, 3), pytest.param(20, 16, marks=pytest.mark.slow)])
def test_a_sweep_that_is_killed_at_random_moments_ends_the_same(sweep, tmp_path, kills, seeds):
    scenario, calm = sweep
    options, chance, out = (
        ["--set", f"seeds={[*range(100, 100 + seeds)]}"],
        random.Random(0),
        tmp_path / "out",
    )
    if seeds > 3:
        start(scenario, tmp_path / "calm", *options).communicate()
        calm = table(tmp_path / "calm")
    for number in range(kills):
        process = start(scenario, out, *options)
        if number % 5 < 4:
            wait_for_a_write(out, process)
        time.sleep(chance.uniform(0, 0.3 if number % 5 < 4 else 4))
        kill, sent = [
            (os.killpg, signal.SIGKILL),
            (os.kill, signal.SIGKILL),
            (os.killpg, signal.SIGINT),
        ][number % 3]
        kill(process.pid, sent)
        process.communicate()
        assert process.returncode in (-sent, 130)
    process = start(scenario, out, *options)
    process.communicate()
    assert process.returncode == 0
    same(table(out), calm)
    assert not [*out.glob("runs/*/checkpoint*")]


def test_two_processes_on_one_folder_share_the_work(sweep, tmp_path):
    scenario, calm = sweep
    both = [start(scenario, tmp_path, "--jobs", "1") for _ in range(2)]
    written = {}
    while any(process.poll() is None for process in both):
        for path in tmp_path.glob("runs/*/run.json"):
            assert written.setdefault(path, path.stat().st_mtime_ns) == path.stat().st_mtime_ns
        time.sleep(0.05)
    assert "Another process has" in "".join(process.communicate()[1].decode() for process in both)
    assert [process.returncode for process in both] == [0, 0]
    same(table(tmp_path), calm)


def test_the_union_of_the_shards_is_the_whole(sweep, tmp_path):
    scenario, calm = sweep
    folders = [tmp_path / name for name in "abc"]
    shards = zip(folders, ["1/2", "2/2", "9/9"], strict=True)
    assert [len(shiftbench.run(scenario, out, shard=s, jobs=1).entries) for out, s in shards] == [
        3,
        3,
        0,
    ]
    same(table(*folders), calm)


def test_a_preempted_slurm_job_requeues_and_resumes(sweep, tmp_path):
    (scenario, calm), out = sweep, tmp_path / "out"
    (tmp_path / "cluster.toml").write_text('executor = "local"\njobs = 1\ntime = "0:30:00"')
    process = start(scenario, out, "--slurm", tmp_path / "cluster.toml")
    wait_for_a_write(out, process, "runs/*/checkpoint*")
    (log,) = out.glob("slurm/*/*_0_log.out")
    tasks = subprocess.check_output(["pgrep", "-P", log.name.partition("_")[0]])
    os.kill(int(tasks), signal.SIGUSR2)
    process.communicate()
    assert process.returncode == 0
    assert "Requeued job" in log.read_text()
    same(table(out), calm)


@pytest.mark.parametrize(
    ("written", "minutes"),
    [("90", 90), ('"90:30"', 91), ("02:30:00", 150), ('"1-02"', 1560), ('"1-00:05:00"', 1445)],
)
def test_slurm_times(written, minutes, tmp_path):
    (tmp_path / "cluster.toml").write_text(f'time = {written}\npartition = "big"\ngpus = 2')
    found = Cluster.read(tmp_path / "cluster.toml", submitting=False).parameters()
    assert found["timeout_min"] == minutes
    assert (found["slurm_partition"], found["gpus_per_node"]) == ("big", 2)


def test_a_full_disk_fails_no_run_and_the_same_command_carries_on(sweep, tmp_path, monkeypatch):
    scenario, calm = sweep

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    workshop, (_, reference, *_) = Workshop(Folder(tmp_path), tmp_path, 0), plan(scenario)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(InputError, match=r"cannot write to .*No space left"):
            workshop.complete([reference], True, lambda *_: None)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == [".lock"]
    same(
        shiftbench.run(scenario, tmp_path)
        .rows[calm.columns]
        .sort_values(["label", "seed"], kind="stable", ignore_index=True),
        calm,
    )


def test_damaged_files_are_named_and_made_again(sweep, tmp_path, caplog):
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
    job = make_task("pendulum"), Shifts(obs_delay=2), SMALL
    resumed, whole = interrupted_halfway(*job, [7], 80, path=tmp_path / "c"), train(*job, 7, 80)
    assert eqx.tree_equal(resumed.policy, whole.policy)
    np.testing.assert_equal(resumed.curve, whole.curve)


def test_a_hosted_run_resumes_with_what_it_had_learned(tmp_path):
    job = make_task("gymnasium:Pendulum-v1"), Shifts(), SMALL
    resumed, whole = interrupted_halfway(*job, [7], 80, path=tmp_path / "c"), train(*job, 7, 80)
    np.testing.assert_equal(resumed.curve["temperature"][:2], whole.curve["temperature"][:2])
    np.testing.assert_allclose(resumed.curve["temperature"], whole.curve["temperature"], rtol=2e-4)
    assert resumed.curve["steps"].tolist() == [20, 40, 60, 80]


class Fragile(Ppo):
    def update(self, key, state, rollout, progress):
        state, metrics = super().update(key, state, rollout, progress)
        return state, metrics | {"luck": jax.numpy.log(jax.random.uniform(key) - 0.5)}


def test_seeds_train_together_as_they_do_alone_and_diverge_alone():
    job = make_task("pendulum"), Shifts(), Fragile(envs=2, rollout=8, hidden=4, epochs=1)
    together = train_together(*job, range(6), 16)
    assert {isinstance(each, DivergedError) for each in together} == {True, False}
    for seed, found in enumerate(together):
        (alone,) = train_together(*job, [seed], 16)
        assert type(found) is type(alone)
        if not isinstance(alone, DivergedError):
            assert eqx.tree_equal(found.policy, alone.policy, atol=1e-3)
            assert found.cost.seeds_together == 6


def test_gpu_batches_fit_in_memory_and_each_gpu_gets_a_worker(scenario, tmp_path):
    text = 'seeds = 10\n[[tasks]]\nname = "pendulum"\n[[agents]]\nname = "sac"\nbuffer = 1e7'
    entries, devices = plan(scenario(text)), Devices(("2", "5"), gpu_bytes=2 * 10**9)
    # Its replay takes 10^7 x 24 bytes, so four fit in half of the memory, and two if it is shared.
    assert sorted(map(len, devices.batches(entries, tmp_path, jobs=2))) == [3, 3, 4]
    assert max(map(len, devices.batches(entries, tmp_path, jobs=4))) == 2
    assert [each["CUDA_VISIBLE_DEVICES"] for each in devices.environments(3)] == ["2", "5", "2"]
    assert len(Devices().batches(entries, tmp_path, jobs=2)) == 10


def test_workers_start_on_different_configurations_and_keep_to_them():
    agents = [{"name": name} for name in ("ppo", "sac", "zero")]
    backlog = Backlog([[entry] for entry in plan("single", {"seeds": 2, "agents": agents})])
    first, second = backlog.take(None), backlog.take(None)
    taken = [first, second, backlog.take(second), backlog.take(second), backlog.take(first)]
    assert [order.batch[0].label for order in taken] == ["ppo", "sac", "sac", "zero", "ppo"]
