"""Reads a learner's tuned defaults and presets from its TOML file in `agents/defaults/`.

A file has tables of options named `[tuned.TASK]` and `[presets.NAME.TASK]`. TASK is a task's name,
or a prefix of names followed by `*`. Every table that matches a task applies, and the more specific
one wins. `extends` names a file that several agents share, whose tables the agent's own override.
"""

import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from shiftbench.suite.core.agent import Learner, State

FOLDER = Path(__file__).parents[1] / "defaults"


class TunedLearner(Learner[State]):
    """A learner whose tuned defaults and presets are kept in a data file."""

    defaults_file: ClassVar[str] = ""
    """The name of the learner's own file in `agents/defaults/`, or empty if it has none."""

    @classmethod
    def tuned(cls, task: str) -> dict[str, Any]:
        shared, own = _shared_and_own(cls.defaults_file)
        return cls._options_for(task, shared.get("tuned", {}), own.get("tuned", {}))

    @classmethod
    def presets(cls, task: str) -> dict[str, dict[str, Any]]:
        shared, own = (file.get("presets", {}) for file in _shared_and_own(cls.defaults_file))
        return {
            name: cls._options_for(task, shared.get(name, {}), own.get(name, {}))
            for name in shared | own
        }

    @classmethod
    def _options_for(cls, task: str, shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
        """Merges the tables that match `task`, skipping shared options that this learner lacks."""
        options = {}
        for pattern in _matching(shared | own, task):
            for key, value in shared.get(pattern, {}).items():
                if key in cls.model_fields:
                    options[key] = value
            options |= own.get(pattern, {})
        return dict(sorted(options.items()))


def _matching(patterns: Iterable[str], task: str) -> list[str]:
    """Returns the patterns that match `task`, from the most general to the most specific."""
    wildcards = [name for name in patterns if name.endswith("*") and task.startswith(name[:-1])]
    return [*sorted(wildcards, key=len), task]


@cache
def _shared_and_own(name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the content of the file that `name` extends, if any, and its own content."""
    own = _read(name) if name else {}
    return (_read(own["extends"]) if "extends" in own else {}), own


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((FOLDER / name).read_text("utf-8"))
