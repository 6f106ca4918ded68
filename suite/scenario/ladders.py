"""Which ladders a task has, and which of them a `[deploy]` table asks for."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from shiftbench.suite.core.errors import InputError, unknown
from shiftbench.suite.core.settings import Settings
from shiftbench.suite.core.spaces import Box
from shiftbench.suite.core.task import BaseTask
from shiftbench.suite.plugins.fingerprints import users_fingerprint
from shiftbench.suite.scenario.building import ShiftedTask, TaskBuilder
from shiftbench.suite.scenario.schema import DeployTable
from shiftbench.suite.shifts.readings import count_readings
from shiftbench.suite.store.ladders import COMBINED, RUNGS, Ladder, Term, frozen_ladders

FAMILIES = """noise faults delay actuators dynamics adversary size crowding teammates
combined""".split()  # noqa: SIM905

StoredLadders = Callable[[Path | None], list[Ladder]]
"""Gives the ladders in a folder or an exported table, or for None in the run's own folder."""

_MOST_DELAY, _MOST_AGENTS, _MOST_GROWTH = 31, 1024, 16


def asked_ladders(
    builder: TaskBuilder,
    trained: ShiftedTask,
    table: DeployTable,
    home: Path,
    stored: StoredLadders,
) -> tuple[list[Ladder], list[Ladder]]:
    """The table's ladders that have their rungs, and those that must be calibrated first."""
    families = FAMILIES if table.ladders is True else list(table.ladders or ())
    own = [name for name, kind in builder.shifts.kinds.items() if users_fingerprint(kind)]
    for name in sorted(set(families) - {*FAMILIES, *own}):
        raise unknown("family of ladders", name, [*FAMILIES, *own])
    needed = {*families, *(COMBINED if "combined" in families else ())}
    blanks = blank_ladders(builder, trained, needed, list(table.spreads or ()))
    if not any(each.family in families for each in blanks):
        raise InputError(f"{builder.name} has no ladder of {', '.join(families)}")
    borrowed = stored(home / Path(table.ladders_from).expanduser()) if table.ladders_from else []
    if table.ladders_from and {each.slot for each in borrowed}.isdisjoint(b.slot for b in blanks):
        raise InputError(f"{table.ladders_from} has none of these ladders of {builder.name}")
    known = {each.slot: each for each in [*stored(None), *frozen_ladders(), *borrowed]}
    found = [known.get(each.slot, each) for each in blanks]
    asked = [each for each in found if each.family in families]
    ready = [each for each in asked if each.strengths is not None]
    if len(ready) == len(asked):
        return ready, []
    # Calibrating `combined` takes its parts, whether they have their rungs or not.
    combining = any(each.family == "combined" and each not in ready for each in asked)
    parts = [each for each in found if combining and each.family in COMBINED]
    return ready, [*parts, *(each for each in asked if each not in [*ready, *parts])]


def blank_ladders(
    builder: TaskBuilder, trained: ShiftedTask, families: Iterable[str], spreads: list[float]
) -> list[Ladder]:
    """The uncalibrated ladders of those families that apply to the task."""
    task, families, found = trained.task, set(families), list[Ladder]()
    if spreads and len(spreads) != (count := count_readings(task)):
        raise InputError(f"spreads has {len(spreads)} numbers, and an agent {count} real readings")
    about = {
        "task": builder.name,
        "task_version": task.version,
        "task_source": users_fingerprint(type(task)),
        "task_options": {key: value for key, value in task.dump().items() if key != "n_agents"},
    }
    own = [_of_users_shift(builder, name) for name in sorted(families - {*FAMILIES})]
    for fields in [*(each for each in _built_in(task) if each["family"] in families), *own]:
        scaled = fields["family"] == "combined" or any(t.in_spreads for t in fields["terms"])
        given = {"spreads": spreads, "own_spreads": True} if spreads and scaled else {}
        ladder = Ladder(**about, **fields, **given)
        try:
            builder.deployed(trained, ladder.settings(ladder.cap, task.spec.n_agents))
        except InputError:
            if fields in own:
                raise
        else:
            found.append(ladder)
    return found


def _built_in(task: BaseTask) -> Iterator[Settings]:
    spec = task.spec

    def ladder(
        family: str, name: str, unit: str, neutral: float, cap: float, key: str, **term: Any
    ) -> Settings:
        fields = {"family": family, "name": name, "unit": unit, "neutral": neutral, "cap": cap}
        return fields | {"terms": [Term(key=key, **term)]}

    noise = {"form": "variance", "in_spreads": True}
    yield ladder("noise", "noise", "spreads of noise", 0, 2, "obs_noise_var", **noise)
    yield ladder("faults", "bias", "spreads of bias", 0, 2, "obs_bias", in_spreads=True)
    yield ladder("faults", "dropout", "of readings lost", 0, 0.9, "obs_dropout")
    yield ladder("faults", "stuck", "of readings stuck", 0, 0.9, "obs_stuck")
    late = max(min(spec.test_horizon // 4, _MOST_DELAY), RUNGS)
    for name, key in ("readings", "obs_delay"), ("actions", "action_delay"):
        yield ladder("delay", f"late_{name}", f"steps of late {name}", 0, late, key, form="whole")
    if isinstance(box := spec.actions, Box):
        half = fmean(high - low for low, high in zip(box.low, box.high, strict=True)) / 2
        unit, term = "half-ranges of action noise", {"form": "variance", "slope": half}
        yield ladder("actuators", "action_noise", unit, 0, 2, "action_noise_var", **term)
    else:
        yield ladder("actuators", "replaced", "of actions replaced", 0, 0.9, "action_replace")
    yield ladder("actuators", "weak_motor", "times the motor's force", 1, 0.05, "motor_scale")
    for name, least in ("mass", 0.2), ("friction", 0.05), ("damping", 0.05):
        for way, cap in ("more", 5), ("less", least):
            yield ladder("dynamics", f"{way}_{name}", f"times the {name}", 1, cap, f"{name}_scale")
    attack = ladder("adversary", "attack", "spreads of attack", 0, 1, "attack_eps", in_spreads=True)
    yield attack | {"fixed": {"attack": "worst"}}
    if spec.n_agents > 1:
        most = min(max(_MOST_AGENTS / spec.n_agents, 2), _MOST_GROWTH)
        for way, cap in ("more", most), ("fewer", 1 / spec.n_agents):
            name, unit = f"{way}_agents", "times the agents"
            yield ladder("size", name, unit, 1, cap, "n_agents", form="agents")
        if spec.neighbours and (density := getattr(task, "density", 0)):
            unit = "times the density"
            yield ladder("crowding", "density", unit, 1, 4 / density, "density", slope=density)
        yield ladder("teammates", "failing", "of agents failing", 0, 0.9, "fail_share")
        yield ladder("teammates", "erratic", "of agents at random", 0, 0.9, "random_share")
        yield ladder("teammates", "unheard", "of messages lost", 0, 0.9, "message_loss")
    fields = {"family": "combined", "name": "combined", "unit": "of each part's middle rung"}
    yield fields | {"neutral": 0, "cap": 1, "terms": []}


def _of_users_shift(builder: TaskBuilder, name: str) -> Settings:
    """A user's shift is a family of one ladder, from its default strength to its `cap`."""
    kind = builder.shifts.kinds[name]
    if kind.cap is None:
        raise InputError(f"to be a ladder, {name} must set `cap`: its furthest sensible strength")
    whole = kind.model_fields["strength"].annotation is int
    neutral = builder.shifts.defaults[name]
    if kind.cap == neutral or (whole and abs(kind.cap - neutral) < RUNGS):
        raise InputError(f"{name} has cap = {kind.cap}, which leaves no room for {RUNGS} rungs")
    return {
        **{"family": name, "name": name, "unit": f"of {name}", "neutral": neutral, "cap": kind.cap},
        "terms": [Term(key=name, form="whole" if whole else "plain")],
        "shift_source": users_fingerprint(kind),
    }
