"""What both wrappers do with their arguments."""

from pathlib import Path
from typing import Any

from shiftbench.suite.conditions import build
from shiftbench.suite.environment import Environment
from shiftbench.suite.errors import InputError


def environment(name: str, settings: dict[str, Any], training: bool = False) -> Environment:
    task, shifts = build(name, settings, Path())
    if shifts.attack_eps:
        raise InputError("an attack needs the policy; pass that to shiftbench.evaluate instead")
    return Environment(task, shifts, task.spec.horizon if training else task.spec.test_horizon)
