"""Turns the arguments of both adapters into an environment."""

from pathlib import Path
from typing import Any

from shiftbench.suite.core.errors import InputError
from shiftbench.suite.engine.environment import Environment
from shiftbench.suite.scenario.building import TaskBuilder
from shiftbench.suite.shifts.selection import ShiftFiles, ShiftKeys


def environment(
    name: str, settings: dict[str, Any], files: ShiftFiles | None, training: bool = False
) -> Environment:
    builder = TaskBuilder(name, ShiftKeys.of(files or {}, Path()), Path())
    task, shifts = builder.build(settings, training)
    env = Environment(task, shifts, task.spec.horizon if training else task.spec.test_horizon)
    if env.needs_policy:
        raise InputError("an attack needs the policy; pass that to shiftbench.evaluate instead")
    return env
