import importlib

import pytest

from shiftbench.suite.plugins import sources
from shiftbench.suite.plugins.catalogue import agent_class, task_class


def fresh_fingerprint(*classes):
    sources.fingerprint.cache_clear()
    sources._read.cache_clear()
    return sources.fingerprint(*classes)


def test_only_edits_to_imported_source_change_the_fingerprint(tmp_path, monkeypatch):
    package = tmp_path / "someones_agents"
    package.mkdir()
    files = {
        "__init__": "",
        "agent": "from .parts import step\nclass Mine: ...\n",
        "parts": "from someones_agents import deep\nstep = 1\n",
        "deep": "x = 1\n",
        "plots": "x = 1\n",
    }
    for name, text in files.items():
        (package / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    mine = importlib.import_module("someones_agents.agent").Mine

    first = fresh_fingerprint(mine)
    (package / "plots.py").write_text("x = 2\n")
    assert fresh_fingerprint(mine) == first
    (package / "deep.py").write_text("x = 2\n")
    assert fresh_fingerprint(mine) != first


@pytest.mark.parametrize(
    ("module", "counts"),
    [
        ("agents.rkhs.nystrom", True),
        ("suite.tasks.swarm.neighbours", True),
        ("suite.environment", True),
        ("suite.collection", True),
        ("agents.rsa2c", False),
        ("suite.tasks.pendulum", False),
        ("suite.report.page", False),
        ("suite.cli", False),
    ],
)
def test_what_counts_for_skarl_on_target(module, counts, monkeypatch):
    classes = agent_class("skarl"), task_class("target")
    first, read = fresh_fingerprint(*classes), sources._read

    def edited(name):
        return ("edited", read(name)[1]) if name == f"shiftbench.{module}" else read(name)

    monkeypatch.setattr(sources, "_read", edited)
    assert (sources.fingerprint.__wrapped__(*classes) != first) == counts
