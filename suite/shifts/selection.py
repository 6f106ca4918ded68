"""Turns a scenario's keys, such as `obs_delay = [0, 3]`, into the shifts that are in force."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

from pydantic import Field

from shiftbench.suite.core.agent import Policy
from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.options import OneOrMore, Options, require_known
from shiftbench.suite.core.settings import Settings
from shiftbench.suite.core.shift import Shift, Signal, Size
from shiftbench.suite.core.spaces import Spec
from shiftbench.suite.plugins import catalogue
from shiftbench.suite.plugins.user_files import file_name

ShiftFiles = Mapping[str, str]
"""The shifts that come from users' files: a "file.py:Class" under each one's name."""
ATTACK = "attack_eps"


@dataclass(frozen=True)
class ShiftSetting:
    """A shift with its options, at the two ends of its range of strengths."""

    name: str
    low: Shift
    high: Shift
    start: int = 0
    """The step of an episode at which it begins."""
    file: str | None = None
    spreads: tuple[float, ...] = ()
    """The strength's unit for each of an agent's readings, in place of the physical one."""

    @property
    def kind(self) -> type[Shift]:
        return type(self.low)

    @property
    def ends(self) -> tuple[Any, Any]:
        return self.low.dump()["strength"], self.high.dump()["strength"]

    def changes(self) -> Settings:
        """The keys that differ from their defaults. A range is always a list of two floats."""
        low, high = self.ends
        options = self.high.dump(exclude_defaults=True)
        options.pop("strength", None)
        start = {f"{self.name}_start": self.start} if self.start else {}
        options |= {f"{self.name}_spreads": list(self.spreads)} if self.spreads else {}
        return {self.name: low if low == high else [float(low), float(high)], **options, **start}


@dataclass(frozen=True)
class Shifts:
    """The shifts that are in force, in the order in which they apply."""

    settings: tuple[ShiftSetting, ...] = ()

    @staticmethod
    def parse(
        settings: Mapping[str, Any], files: ShiftFiles | None = None, home: Path | None = None
    ) -> "Shifts":
        """Validates the keys of installed shifts, and of those in `files`, named from `home`."""
        return ShiftKeys.of(files or {}, home).parse(settings)

    def __iter__(self) -> Iterator[ShiftSetting]:
        return iter(self.settings)

    def changes(self) -> Settings:
        """The keys that are set, as the JSON values that records hold and `parse` reads."""
        return {key: value for each in self for key, value in each.changes().items()}

    @property
    def files(self) -> dict[str, str]:
        return {each.name: each.file for each in self if each.file}

    @property
    def kinds(self) -> list[type[Shift]]:
        return [each.kind for each in self]

    @property
    def changing_spec(self) -> "Shifts":
        """Those that decide the shapes of an agent's arrays."""
        changing = (s for s in self if s.kind.change_spec is not Shift.change_spec)
        return Shifts(in_order([*{*changing, *self.of("presence")}]))

    def as_compiled(self) -> "Shifts":
        """With those that are `always_compiled` too, at their defaults unless they are set."""
        kinds = ShiftKeys.of({}, None).kinds.items()
        idle = {n: ShiftSetting(n, kind(), kind()) for n, kind in kinds if kind.always_compiled}
        return Shifts(in_order([*(idle | {each.name: each for each in self}).values()]))

    def attack_used(self, policy: Policy, spec: Spec) -> str | None:
        """The method that an attack really uses on the policy, if one is in force."""
        used = (each.high.options_used(policy, spec) for each in self)
        return next((options["attack"] for options in used if "attack" in options), None)

    def attack_options(self) -> Settings:
        """The fields of the built-in attack, which are none if it is not in force."""
        return next((each.high.dump() for each in self if each.name == ATTACK), {})

    def with_attack(self, **options: Any) -> "Shifts":
        """The same shifts, with these options of the built-in attack."""

        def changed(each: ShiftSetting) -> ShiftSetting:
            low, high = (end.model_copy(update=options) for end in (each.low, each.high))
            return replace(each, low=low, high=high)

        return Shifts(tuple(changed(each) if each.name == ATTACK else each for each in self))

    def without_attack(self) -> "Shifts":
        return Shifts(tuple(each for each in self if each.name != ATTACK))

    def of(self, *signals: Signal) -> list[ShiftSetting]:
        return [each for each in self if each.kind.acts_on in signals]

    def change_spec(self, spec: Spec) -> Spec:
        """The spec that agents are given on a task with these shifts."""
        if self.of("presence"):  # an agent that has left announces nothing
            spec = replace(spec, lossy_broadcast=True)
        for each in self:
            spec = each.high.change_spec(spec)
        return spec


def in_order(settings: list[ShiftSetting]) -> tuple[ShiftSetting, ...]:
    return tuple(sorted(settings, key=lambda each: (each.kind.order, each.name)))


class _Common(Options):
    """What any shift takes beside its own fields, under its name and then theirs."""

    start: int = Field(0, ge=0, le=2**30)
    spreads: OneOrMore[Size] | None = None


@dataclass(frozen=True)
class ShiftKeys:
    """The shifts that a scenario can use, and the keys that set them."""

    kinds: dict[str, type[Shift]]
    files: ShiftFiles
    owners: dict[str, str]
    """The name of the shift that each key belongs to."""
    defaults: Settings
    """The value of each key where it is not set."""

    @staticmethod
    def of(files: ShiftFiles, home: Path | None) -> "ShiftKeys":
        """The installed shifts, and those in `files`, which are named from the folder `home`."""
        own = []
        for name, text in files.items():
            if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
                raise InputError(f"name the shift {name!r} with a-z, 0-9 and _, as a key is named")
            if not (file := file_name(text)):
                raise InputError(f'{name} = {text!r}: must be "file.py:Class"')
            own.append((name, str(file), catalogue.shift_class(text, home)))
        return _with_installed(tuple(own))

    def origin(self, key: str) -> str:
        """The installed name or the "file.py:Class" of the shift that has this key."""
        return self.files.get(self.owners[key], self.owners[key])

    def parse(self, settings: Mapping[str, Any]) -> Shifts:
        require_known(settings, self.owners)
        names = dict.fromkeys(self.owners[key] for key in settings)
        found = [self._setting(name, settings) for name in names]
        # At its default strength, every form of a shift is the same condition: none.
        return Shifts(in_order([s for s in found if s.ends != (self.defaults[s.name],) * 2]))

    def _setting(self, name: str, settings: Mapping[str, Any]) -> ShiftSetting:
        options = {key: value for key, value in settings.items() if self.owners[key] == name}
        if name not in options:
            raise InputError(f"{next(iter(options))} does nothing without {name}")
        keys = {key: f"{name}_{key}" for key in _Common.model_fields}
        given = {key: options.pop(full) for key, full in keys.items() if full in options}
        strength = options.pop(name)
        ends = strength if isinstance(strength, list | tuple) else [strength]
        try:
            shifts = [self.kinds[name].parse(options | {"strength": end}) for end in ends]
            common = _Common.parse(given)
        except InputError as error:
            key, _, rest = str(error).partition(" = ")
            keys["strength"] = name
            raise InputError(f"{keys[key]} = {rest}" if key in keys else error) from None
        if len(ends) not in (1, 2) or ends[0] > ends[-1]:
            raise InputError(
                f"{name} = {list(ends)}: must be one strength, or a range [low, high]; "
                f"to try several, write sweep.{name}"
            )
        spreads = tuple(common.spreads or ())
        return ShiftSetting(
            name, shifts[0], shifts[-1], common.start, self.files.get(name), spreads
        )


@lru_cache(maxsize=64)
def _with_installed(own: tuple[tuple[str, str, type[Shift]], ...]) -> ShiftKeys:
    kinds = {name: catalogue.shift_class(name) for name in catalogue.installed("shift")}
    for name, file, kind in own:
        if name in kinds:
            raise InputError(f"{name} is an installed shift; give {file} another name")
        kinds[name] = kind
    owners, defaults = dict[str, str](), Settings()
    for name, kind in kinds.items():
        for key, default in key_defaults(name, kind).items():
            if owners.setdefault(key, name) != name:
                raise InputError(f"the shifts {owners[key]} and {name} both have a key {key!r}")
            defaults[key] = default
    return ShiftKeys(kinds, {name: file for name, file, _ in own}, owners, defaults)


def key_defaults(name: str, kind: type[Shift]) -> Settings:
    """Each key of a shift, with its default. It refuses a class that lacks what every shift has."""
    if getattr(kind, "acts_on", None) not in get_args(Signal):
        raise InputError(f"the shift {name} must set `acts_on` to one of {get_args(Signal)}")
    fields = kind.model_fields
    if "strength" not in fields or fields["strength"].annotation not in (int, float):
        raise InputError(f"the shift {name} must have a field `strength`, a float or an int")
    for key in (key for key, field in fields.items() if field.is_required()):
        raise InputError(f"the shift {name} must give its field `{key}` a default")
    options = kind().dump()
    if kind.acts_on == "sensors" or kind.needs_policy:
        options[f"{name}_spreads"] = None
    return {name: options.pop("strength"), **options, f"{name}_start": 0}
