import gc
import os
import textwrap

import pytest
from hypothesis import settings

QUICK_TO_COMPILE = (
    "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false"
    " --xla_cpu_parallel_codegen_split_count=1"
)
"""The quick tests compile much and run little. The slow ones and `make gate` use XLA's defaults."""

settings.register_profile("quick", max_examples=20, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Tests and their workers share a compilation cache that is not the user's."""
    cache = config.rootpath / ".jax_cache"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PJRT_NPROC", "1")
    if config.option.markexpr == "not slow":
        os.environ.setdefault("XLA_FLAGS", QUICK_TO_COMPILE)
        os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
        gc.set_threshold(100_000)  # tracing makes many objects, and full collections are slow


@pytest.fixture
def scenario(tmp_path):
    """Writes a scenario file and gives its path."""

    def write(text, name="study.toml"):
        path = tmp_path / name
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    return write


@pytest.fixture
def without_figures(monkeypatch):
    """Reports that the test's own process writes have no figures, which take seconds to draw."""
    monkeypatch.setattr("shiftbench.suite.report.gallery.Gallery.chosen", lambda self: ([], 0))


@pytest.fixture
def without_workers(monkeypatch, without_figures):
    """Runs scenarios in the test's own process, which spares starting workers and compiling."""
    from shiftbench.suite.core.jax_settings import FLOAT32
    from shiftbench.suite.runs import runner

    @FLOAT32.applied()
    def run_all(executor, entries, jobs):
        for entry in entries:
            executor.complete([entry], True, lambda stage, share: None)
            executor.folder.publish(entry)

    monkeypatch.setattr(runner, "run_all", run_all)
