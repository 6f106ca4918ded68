import os
import textwrap

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=20, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Tests and their workers share a compilation cache that is not the user's."""
    cache = config.rootpath / ".jax_cache"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def scenario(tmp_path):
    """Writes a scenario file and gives its path."""

    def write(text, name="study.toml"):
        path = tmp_path / name
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    return write


@pytest.fixture
def without_workers(monkeypatch):
    """Runs scenarios in the test's own process, which spares starting workers and compiling."""
    from shiftbench.suite.core.jax_settings import FLOAT32
    from shiftbench.suite.runs import runner

    @FLOAT32.applied()
    def run_all(executor, entries, jobs):
        for entry in entries:
            executor.complete([entry], True, lambda stage, share: None)
            executor.folder.publish(entry)

    monkeypatch.setattr(runner, "run_all", run_all)
