"""Decides how many workers run, on which device each does, and which seeds train together."""

import os
from collections import defaultdict
from dataclasses import dataclass
from itertools import cycle, islice
from math import ceil
from pathlib import Path

import jax
import loky

from shiftbench.suite.runs.forecast import seed_bytes
from shiftbench.suite.store.records import Entry

MOST_DEFAULT_JOBS = 8
MOST_SEEDS_TOGETHER = 256
USABLE_MEMORY = 0.5
"""The estimate may be out by a factor of 2."""

# Libraries read these as they load.
_EVERY_WORKER = {
    "PJRT_NPROC": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "JAX_ENABLE_X64": "0",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    # Huge pages, which many Linux systems give only to a process that asks.
    "GLIBC_TUNABLES": os.environ.get("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1"),
}


@dataclass(frozen=True)
class Devices:
    gpus: tuple[str, ...] = ()
    """As CUDA_VISIBLE_DEVICES names them."""
    gpu_bytes: int = 0

    @staticmethod
    def here() -> "Devices":
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        found = [device for device in jax.local_devices() if device.platform == "gpu"]
        if not found:
            return Devices()
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",") if visible else [str(index) for index in range(len(found))]
        return Devices(tuple(names), min(each.memory_stats()["bytes_limit"] for each in found))

    @property
    def default_jobs(self) -> int:
        return len(self.gpus) or min(loky.cpu_count(), MOST_DEFAULT_JOBS)

    def environments(self, jobs: int) -> list[dict[str, str]]:
        """The environment variables of each worker."""
        own = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in self.gpus] or [{}]
        return [_EVERY_WORKER | each for each in islice(cycle(own), jobs)]

    def batches(self, entries: list[Entry], home: Path, jobs: int) -> list[list[Entry]]:
        """On a GPU, as many seeds of a configuration as fit. On a CPU, vmap is slower than none."""
        if not self.gpus:
            return [[entry] for entry in entries]
        alike, found = defaultdict(list), []
        for entry in entries:
            alike[entry.config.id, entry.label].append(entry)
        room = USABLE_MEMORY * self.gpu_bytes / ceil(jobs / len(self.gpus))
        for seeds in alike.values():
            needed = seed_bytes(seeds[0], home) if len(seeds) > 1 else None
            most = min(max(int(room / needed), 1), MOST_SEEDS_TOGETHER) if needed else 1
            count = ceil(len(seeds) / most)
            found += [seeds[index::count] for index in range(count)]
        return found
