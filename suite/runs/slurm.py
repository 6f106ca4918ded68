"""Runs entries as a Slurm job array, through submitit."""

import logging
import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from tempfile import mkdtemp
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from shiftbench.suite.core.errors import InputError, within
from shiftbench.suite.core.extras import import_extra
from shiftbench.suite.core.options import OneOrMore, Options
from shiftbench.suite.runs.pool import run_all
from shiftbench.suite.runs.worker import RunExecutor
from shiftbench.suite.scenario.reading import read_toml
from shiftbench.suite.store.folder import writing
from shiftbench.suite.store.records import Entry, Failure

log = logging.getLogger(__name__)

MOST_TIMEOUTS = 20
_POLL_SECONDS = {"slurm": 10, "local": 0.5}


def _minutes(value: Any) -> Any:
    """Slurm's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S. TOML reads a bare H:M:S as a time."""
    if isinstance(value, int | float):
        return value
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", str(value).strip())):
        raise ValueError('must be minutes, or as Slurm writes it, such as "2:30:00" or "1-00"')
    parts = [int(part) for part in found[2].split(":")]
    units = [3600, 60, 1] if found[1] or len(parts) == 3 else [60, 1]
    seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
    return 1440 * int(found[1] or 0) + ceil(seconds / 60)


Word = Annotated[str, Field(pattern=r"^\S+$")]


class Cluster(Options):
    """The keys of the file that `--slurm` names."""

    partition: Word | None = None
    time: Annotated[int, Field(ge=2), BeforeValidator(_minutes)] = 60
    gpus: NonNegativeInt = 0
    cpus: PositiveInt = 1
    memory_gb: PositiveFloat = 8.0
    jobs: PositiveInt = 100
    account: Word | None = None
    qos: Word | None = None
    constraint: Word | None = None
    gres: Word | None = None
    setup: OneOrMore[str] | None = None
    executor: Literal["slurm", "local"] = "slurm"

    @staticmethod
    def read(path: Path, submitting: bool) -> "Cluster":
        with within(str(path)):
            document = read_toml(path)
            cluster = Cluster.parse(document["slurm"] if [*document] == ["slurm"] else document)
            import_extra("submitit", "slurm")
            if submitting and cluster.executor == "slurm" and not shutil.which("sbatch"):
                raise InputError(
                    'sbatch is not on the PATH; to try the file, set executor = "local"'
                )
        return cluster

    def parameters(self) -> dict[str, Any]:
        own = self.model_dump(include={"partition", "account", "qos", "constraint", "gres"})
        return {
            "name": "shiftbench",
            "timeout_min": self.time,
            "cpus_per_task": self.cpus,
            "slurm_mem": f"{ceil(1024 * self.memory_gb)}M",
            "stderr_to_stdout": True,
            "slurm_additional_parameters": {"requeue": True},
            **({"gpus_per_node": self.gpus} if self.gpus else {}),
            **({f"{self.executor}_setup": list(self.setup)} if self.setup else {}),
            **{f"slurm_{key}": value for key, value in own.items() if value},
        }


@dataclass
class ArrayJob:
    """One job of the array. Requeued, it finds its finished runs and checkpoints in the folder."""

    runs: RunExecutor
    entries: list[Entry]
    workers: int | None

    def __call__(self) -> None:
        run_all(self.runs, self.entries, self.workers)

    def checkpoint(self) -> Any:
        return import_extra("submitit", "slurm").helpers.DelayedSubmission(self)


def submit_all(cluster: Cluster, runs: RunExecutor, entries: list[Entry], jobs: int | None) -> None:
    """Submits the entries, and waits until their jobs have ended."""
    submitit, logs = import_extra("submitit", "slurm"), runs.folder.path / "slurm"
    with writing(logs):
        logs.mkdir(exist_ok=True)
        # submitit unpickles what it finds, so it only ever gets a folder that is new.
        logs = Path(mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=logs))
    executor = submitit.AutoExecutor(logs, cluster.executor, slurm_max_num_timeout=MOST_TIMEOUTS)
    executor.update_parameters(**cluster.parameters())
    workers = jobs or cluster.gpus or (1 if cluster.gres else cluster.cpus)
    count = min(cluster.jobs, ceil(len(entries) / workers))
    entries = sorted(entries, key=lambda entry: entry.config.id)
    shares = [ArrayJob(runs, entries[index::count], workers) for index in range(count)]
    try:
        with executor.batch():
            submitted = list(map(executor.submit, shares))
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm refused the jobs: {error}") from None
    log.info("Submitted %d jobs, from %s. Logs: %s", count, submitted[0].job_id, logs)
    log.info("They go on if this command is stopped.")
    running = dict(zip(submitted, shares, strict=True))
    while running:
        for job in _ended(list(running), cluster.executor):
            cause = f"its Slurm job {job.job_id} ended first; see {logs.name} among the logs"
            for entry in running.pop(job).entries:
                run = runs.folder.run(entry)
                run.fail([c for c in entry.conditions if not run.settled(c)], Failure(cause=cause))
                runs.folder.publish(entry)
            log.info("Job %s has ended; %d to go.", job.job_id, len(running))


def _ended(jobs: list[Any], executor: str) -> list[Any]:
    """After a pause. It asks the queue, since submitit's own way needs Slurm's accounting."""
    time.sleep(_POLL_SECONDS[executor])
    if executor == "local":
        return [job for job in jobs if job.done()]
    array = jobs[0].job_id.partition("_")[0]
    command = ["squeue", "--noheader", "--all", "--array", "--format=%i", f"--jobs={array}"]
    queue = subprocess.run(command, capture_output=True, text=True, check=False)
    if queue.returncode and "Invalid job id" not in queue.stderr:
        return []
    return [job for job in jobs if job.job_id not in queue.stdout.split()]
