"""Applies the shifts of one signal in order, with their ranges, late starts and random streams."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

from shiftbench.suite.core import streams
from shiftbench.suite.core.shift import Shift, ShiftContext
from shiftbench.suite.shifts.readings import as_vector, by_agent
from shiftbench.suite.shifts.selection import ShiftSetting


class ShiftMemory(NamedTuple):
    drawn: Array | None
    """The episode's strength, if it comes from a range."""
    own: PyTree


class TracedShift(eqx.Module):
    """A shift whose numbers are arrays, so that a sweep over them needs one program."""

    name: str = eqx.field(static=True)
    template: Shift = eqx.field(static=True)
    numbers: dict[str, Array]
    """The float fields, and the strength or the lower end of its range."""
    high: Array | None
    start: Array | None
    spreads: Array | None

    def __init__(self, setting: ShiftSetting) -> None:
        defaults, (low, high) = _float_defaults(setting.kind), setting.ends
        self.name, self.template = setting.name, without_floats(setting.high)
        if "strength" not in defaults:
            self.template = self.template.model_copy(update={"strength": setting.high.room()})
        dtype = jnp.float32 if "strength" in defaults else jnp.int32
        self.numbers = {k: jnp.asarray(getattr(setting.low, k), jnp.float32) for k in defaults}
        self.numbers["strength"] = jnp.asarray(low, dtype)
        self.high = None if low == high else jnp.asarray(high, dtype)
        self.start = jnp.asarray(setting.start, jnp.int32) if setting.start else None
        self.spreads = jnp.array(setting.spreads, jnp.float32) if setting.spreads else None

    def begin(self, key: PRNGKeyArray, signal: PyTree, context: ShiftContext) -> ShiftMemory:
        drawn = self._draw(streams.named(key, f"{self.name} is drawn"))
        shift, key = self._at(self._strength(drawn)), streams.named(key, f"{self.name} begins")
        given, _ = self._view(signal, context)
        return ShiftMemory(drawn, shift.initial_memory(key, given, self._own(context)))

    def __call__(
        self, key: PRNGKeyArray, memory: ShiftMemory, signal: PyTree, context: ShiftContext
    ) -> tuple[ShiftMemory, PyTree]:
        """Before a late start the shift runs at its default strength, and its effect is dropped."""
        strength, context = self._strength(memory.drawn), self._own(context)
        default = type(self.template).model_fields["strength"].default
        if self.start is not None:
            strength = jnp.where(context.time < 0, default, strength)

        def shifted() -> tuple[PyTree, PyTree]:
            given, restore = self._view(signal, context)
            stream = streams.named(key, self.name)
            own, changed = self._at(strength).apply(stream, memory.own, given, context)
            return own, restore(changed)

        if self.template.always_compiled:
            own, result = jax.lax.cond(strength != default, shifted, lambda: (memory.own, signal))
        else:
            own, result = shifted()
        if self.start is not None and _shapes(result) == _shapes(signal):
            result = jax.tree.map(lambda a, b: jnp.where(context.time < 0, a, b), signal, result)
        return ShiftMemory(memory.drawn, own), result

    def _draw(self, key: PRNGKeyArray) -> Array | None:
        """A uniform draw from the range. One of whole numbers includes both ends."""
        low = self.numbers["strength"]
        if self.high is None:
            return None
        if jnp.issubdtype(low.dtype, jnp.integer):
            return jax.random.randint(key, (), low, self.high + 1, low.dtype)
        return jax.random.uniform(key, (), low.dtype, low, self.high)

    def _strength(self, drawn: Array | None) -> Array:
        return self.numbers["strength"] if drawn is None else drawn

    def _at(self, strength: Array) -> Shift:
        return self.template.model_copy(update=self.numbers | {"strength": strength})

    def _own(self, context: ShiftContext) -> ShiftContext:
        """The context on the shift's own clock."""
        context = replace(
            context, largest=int(dict(self.template)["strength"]), spreads=self.spreads
        )
        if self.start is None:
            return context
        return replace(
            context, time=context.time - self.start, horizon=context.horizon - self.start
        )

    def _view(self, signal: PyTree, context: ShiftContext) -> tuple[PyTree, Callable[..., PyTree]]:
        """The signal as `apply` takes it, and the way back. A reading with no spread is kept."""
        if self.template.acts_on != "sensors":
            return signal, lambda changed: changed
        vector, restore = as_vector(signal)
        if self.spreads is None:
            return vector, restore
        rows, from_rows = by_agent(signal, context.spec.n_agents)
        units, _ = as_vector(from_rows(jnp.broadcast_to(self.spreads, rows.shape)))
        scaled = vector / jnp.where(units > 0, units, 1)
        return scaled, lambda changed: restore(vector + units * (changed - scaled))


class Chain(eqx.Module):
    """The shifts of one signal, in order. Each draws from a random stream of its own name."""

    shifts: tuple[TracedShift, ...]

    def __bool__(self) -> bool:
        return bool(self.shifts)

    def begin(
        self, key: PRNGKeyArray, signal: PyTree, context: ShiftContext
    ) -> tuple[ShiftMemory, ...]:
        return tuple(shift.begin(key, signal, context) for shift in self.shifts)

    def __call__(
        self, key: PRNGKeyArray, memories: Any, signal: PyTree, context: ShiftContext
    ) -> tuple[tuple[ShiftMemory, ...], Any]:
        kept = []
        for shift, memory in zip(self.shifts, memories, strict=True):
            memory, signal = shift(key, memory, signal, context)
            kept.append(memory)
        return tuple(kept), signal


def without_floats(shift: Shift) -> Shift:
    """The shift with its float fields at their defaults: what a sweep over them has in common."""
    return shift.model_copy(update=_float_defaults(type(shift)))


def _float_defaults(kind: type[Shift]) -> dict[str, float]:
    return {
        key: each.default for key, each in kind.model_fields.items() if each.annotation is float
    }


def _shapes(tree: PyTree) -> Any:
    return jax.tree.structure(tree), [jnp.shape(leaf) for leaf in jax.tree.leaves(tree)]
