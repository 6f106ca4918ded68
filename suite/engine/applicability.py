"""Decides whether a shift can act on a task, so that none is accepted that would do nothing."""

from collections.abc import Iterable
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from shiftbench.suite.core import streams
from shiftbench.suite.core.shift import Shift, ShiftContext
from shiftbench.suite.core.spaces import Spec
from shiftbench.suite.core.task import BaseTask, Scales, Task
from shiftbench.suite.engine.backends import backend_for
from shiftbench.suite.shifts.chain import TracedShift, without_floats
from shiftbench.suite.shifts.selection import ShiftSetting
from shiftbench.suite.store.column_names import RESERVED

_TRIED_FACTORS = 0.3, 3.0
_ROUNDING = 1e-6


def refusal(shift: Shift, task: BaseTask) -> str | None:
    """Why the shift does not apply to the task, or None if it does."""
    if (shift.acts_on == "sensors" or shift.needs_policy) and not _has_real_readings(task):
        return "none of its readings is a real number"
    if shift.acts_on == "presence":
        if "leave_share" not in task.own_shifts:
            return "its agents cannot be removed"
        if getattr(type(task), "retain", Task.retain) is Task.retain:
            return "it does not define `retain`"
    if reason := shift.misfit(task):
        return reason
    if shift.acts_on in ("readings", "observation") and not _is_built_in(shift):
        return (
            None if _touches_anything(without_floats(shift), task) else "it changes nothing there"
        )
    return _dynamics_refusal(shift, task) if shift.acts_on == "dynamics" else None


def taken_metrics(task: BaseTask, settings: Iterable[str] = ()) -> list[str]:
    """The task's metrics that are named like a fixed column, or like one of the settings."""
    return sorted((RESERVED | {*settings}) & _own_metrics(task) - {"success", "collisions"})


@lru_cache(maxsize=256)
def _own_metrics(task: BaseTask) -> set[str]:
    return set() if _is_built_in(task) else set(jax.eval_shape(task.metrics, task.blank_state()))


@lru_cache(maxsize=1024)
def _touches_anything(shift: Shift, task: BaseTask) -> bool:
    """Whether a shift hands back any number of its signal other than untouched."""
    if shift.needs_policy:
        return True
    spec = shift.change_spec(task.spec)
    of_state = task.sense if shift.acts_on == "readings" else task.observe
    return bool(_touched(shift, spec, jax.eval_shape(of_state, task.blank_state())))


def _touched(shift: Shift, spec: Spec, signal: PyTree) -> list[str]:
    """The paths of the arrays that a shift makes anew, but for empty ones."""
    traced, found = TracedShift(ShiftSetting("", shift, shift)), list[str]()

    def trace(signal: PyTree, time: jax.Array) -> None:
        key, context = streams.key(0, streams.Role.TRAINING), ShiftContext(spec, time, spec.horizon)
        _, shifted = traced(key, traced.begin(key, signal, context), signal, context)
        given = dict(jax.tree.leaves_with_path(signal))
        for path, leaf in jax.tree.leaves_with_path(shifted):
            if leaf is not given.get(path) and jnp.size(leaf):
                found.append(jax.tree_util.keystr(path, simple=True))

    jax.eval_shape(trace, signal, 0)
    return found


def _dynamics_refusal(shift: Shift, task: BaseTask) -> str | None:
    factors = _changed_factors(without_floats(shift), task.spec)
    if not factors or any(f"{factor}_scale" not in task.own_shifts for factor in factors):
        offered = sorted(name for name in task.own_shifts if name.endswith("_scale"))
        return f"its simulator offers {', '.join(offered) or 'no change of dynamics'}"
    if not any(_factor_acts(task, factor) for factor in factors):
        return "it changes nothing that the simulator does"
    return None


@lru_cache(maxsize=1024)
def _changed_factors(shift: Shift, spec: Spec) -> list[str]:
    """The fields of `Scales` that a shift does not hand back untouched."""
    return _touched(shift, spec, Scales())


def _is_built_in(part: BaseTask | Shift) -> bool:
    return type(part).__module__.startswith("shiftbench.")


@lru_cache(maxsize=256)
def _factor_acts(task: BaseTask, factor: str) -> bool:
    """Whether random play sees or earns anything else when a field of `Scales` changes."""
    backend = backend_for(task)
    if backend.compiled and _is_built_in(task):  # tested, and slow to try out
        return True
    if backend.compiled and not hasattr(task, "scaled_step"):
        return False
    low, high = (backend.play_randomly(Scales(**{factor: value})) for value in _TRIED_FACTORS)
    pairs = zip(low, high, strict=True)
    return any(not np.allclose(a, b, _ROUNDING, _ROUNDING, equal_nan=True) for a, b in pairs)


@lru_cache(maxsize=256)
def _has_real_readings(task: BaseTask) -> bool:
    if _is_built_in(task):
        return True
    readings = jax.tree.leaves(jax.eval_shape(task.sense, task.blank_state()))
    return any(jnp.issubdtype(each.dtype, jnp.inexact) and each.size for each in readings)
