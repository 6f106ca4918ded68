"""Processes, shards and Slurm jobs that share a sweep give what one process does."""

import os
import signal
import subprocess

import pytest

import shiftbench
from shiftbench.suite.runs.slurm import Cluster
from tests.suite.runs.sweeping import same, start, table

pytestmark = [pytest.mark.xdist_group("running"), pytest.mark.usefixtures("without_figures")]


def test_two_processes_on_one_folder_share_the_work(sweep, pause, tmp_path):
    scenario, calm = sweep
    pause.arm()
    pause.wait(first := start(scenario, tmp_path, "--jobs", "1"))
    second = start(scenario, tmp_path, "--jobs", "1")
    assert any("Another process has ppo" in line for line in second.stderr)
    assert any("seed 101" in line for line in second.stderr)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*/run.json")}
    pause.release()
    for process in first, second:
        process.communicate()
        assert process.returncode == 0
    assert written
    assert written == {path: path.stat().st_mtime_ns for path in written}
    same(table(tmp_path), calm)


def test_the_union_of_the_shards_is_the_whole(sweep, tmp_path, without_workers):
    scenario, calm = sweep
    folders = [tmp_path / name for name in "abc"]
    shards = zip(folders, ["1/2", "2/2", "9/9"], strict=True)
    sizes = [len(shiftbench.run(scenario, out, shard=s, jobs=1).entries) for out, s in shards]
    assert sizes == [3, 3, 0]
    same(table(*folders), calm)


def test_a_preempted_slurm_job_requeues_and_resumes(sweep, pause, tmp_path):
    """Slurm warns with SIGTERM to every process of a job, and submitit requeues on SIGUSR2."""
    (scenario, calm), out = sweep, tmp_path / "out"
    (tmp_path / "cluster.toml").write_text('executor = "local"\njobs = 1\ntime = "0:30:00"')
    pause.arm()
    worker = pause.wait(process := start(scenario, out, "--slurm", tmp_path / "cluster.toml"))
    (log,) = out.glob("slurm/*/*_0_log.out")
    job = int(subprocess.check_output(["pgrep", "-P", log.name.partition("_")[0]]))
    for pid in job, worker:
        os.kill(pid, signal.SIGTERM)
    pause.arm()
    pause.release()
    assert pause.wait(process) != worker
    assert [*out.glob("runs/*/checkpoint*")]
    os.kill(job, signal.SIGUSR2)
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
