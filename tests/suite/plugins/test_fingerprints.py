"""What makes a run train again, what makes it deploy again, and what does neither."""

import importlib
from importlib.util import find_spec
from pathlib import Path

import pytest

from shiftbench.suite.plugins.fingerprints import fingerprint, forget_sources
from shiftbench.suite.scenario.planning import plan


def fresh_fingerprint(*classes):
    forget_sources()
    return fingerprint(*classes)


def test_only_edits_to_imported_source_change_the_fingerprint(tmp_path, monkeypatch):
    package = tmp_path / "someones_agents"
    package.mkdir()
    files = {
        "__init__": "",
        "agent": "from .parts import step\nclass Mine: ...\n",
        "parts": "from someones_agents import deep\nstep = 1\n",
        "deep": "def f(x):\n    return x + 1\n",
        "plots": "x = 1\n",
    }
    for name, text in files.items():
        (package / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    mine = importlib.import_module("someones_agents.agent").Mine

    first = fresh_fingerprint(mine)
    (package / "plots.py").write_text("x = 2\n")
    assert fresh_fingerprint(mine) == first
    (package / "deep.py").write_text('"""A."""\ndef f(x: int):\n  "B."\n  return (x+1)  # C.\n')
    assert fresh_fingerprint(mine) == first
    (package / "deep.py").write_text("def f(x):\n    return x + 2\n")
    assert fresh_fingerprint(mine) != first


STUDY = {
    "seeds": 1,
    "tasks": {"name": "target", "action_delay": 1},
    "agents": {"name": "skarl"},
    "deploy": {"mass_scale": 2},
}


@pytest.mark.parametrize(
    ("module", "again"),
    [
        ("agents.rkhs.nystrom", "trains"),
        ("suite.tasks.swarm.neighbours", "trains"),
        ("suite.engine.environment", "trains"),
        ("suite.engine.collection", "trains"),
        ("suite.shifts.actions", "trains"),
        ("suite.engine.deployment", [True, True]),
        ("suite.engine.episodes", [True, True]),
        ("suite.shifts.dynamics", [False, True]),
        ("agents.sac", [False, False]),
        ("suite.shifts.attacks", [False, False]),
        ("suite.tasks.pendulum", [False, False]),
        ("suite.store.records", [False, False]),
        ("suite.report.page", [False, False]),
        ("suite.cli", [False, False]),
    ],
)
def test_what_an_edit_makes_skarl_on_target_do_again(module, again, monkeypatch):
    """A list says whether it deploys again as trained, and under the shift."""
    file, read = Path(find_spec(f"shiftbench.{module}").origin), Path.read_bytes

    def planned(added):
        with monkeypatch.context() as patch:
            patch.setattr(Path, "read_bytes", lambda path: read(path) + added * (path == file))
            (entry,) = plan("single", STUDY)
        forget_sources()
        return entry

    first, commented, edited = map(planned, [b"", b'"""Words."""  # More.\n', b"EDITED = 1\n"])
    assert commented == first
    if again == "trains":
        assert edited.run != first.run
    else:
        assert edited.run == first.run
        pairs = zip(first.conditions, edited.conditions, strict=True)
        assert [old.id != new.id for old, new in pairs] == again
