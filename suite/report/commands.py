"""The shell command that reproduces a row, with no file but the user's own agent, task or shift."""

import json
import shlex
from collections.abc import Callable
from typing import Any

from shiftbench.suite.core.settings import Settings
from shiftbench.suite.store.records import EXTERNAL, Condition, Entry

_SEEDS = " --set 'seeds=["


def command(entry: Entry) -> Callable[[Condition, Settings], str | None]:
    """A function from a condition and its changes to the command, which `evaluate` lacks."""
    config = entry.config
    if config.agent == EXTERNAL:
        return lambda condition, changes: None
    options = {key: config.agent_options[key] for key in entry.named_options}
    agent: Settings = {"name": config.agent, "label": entry.label}
    agent |= {k: v for k, v in [("preset", entry.preset), ("steps", config.steps)] if v}
    head = "shiftbench run single --out again"
    head += _set("tasks", {"name": config.task, **entry.variant}) + _set("agents", agent | options)

    def whole(condition: Condition, changes: Settings) -> str:
        split = {} if condition.split == "test" else {"split": condition.split}
        if "attack_eps" in changes:  # or else it would be `worst`
            changes = {"attack": condition.shifts.get("attack", "pgd")} | changes
        deploy = _set("deploy", {"episodes": condition.episodes, **split, **changes})
        files = sorted((config.shift_files | condition.shift_files).items())
        own = "".join(_set(f"shifts.{name}", file) for name, file in files)
        return f"{head}{own}{deploy}{_SEEDS}{entry.seed}]'"

    return whole


def without_seeds(text: str) -> str:
    """A command up to where its list of seeds opens."""
    return text.rpartition(_SEEDS)[0] + _SEEDS


def _set(table: str, values: Any) -> str:
    return f" --set {shlex.quote(f'{table}={_toml(values)}')}"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}={_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(False if value is None else value, ensure_ascii=False)
