"""Processes, shards and Slurm jobs that share a sweep give what one process does."""

import os
import signal
import subprocess
import time

import pytest

import shiftbench
from shiftbench.suite.runs.slurm import Cluster
from tests.suite.running.sweeping import same, start, table, wait_for_a_write

pytestmark = pytest.mark.xdist_group("running")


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
    sizes = [len(shiftbench.run(scenario, out, shard=s, jobs=1).entries) for out, s in shards]
    assert sizes == [3, 3, 0]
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
