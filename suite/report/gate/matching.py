"""Decides which of the baseline's rows each of the results' rows is held to."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shiftbench.suite.core.errors import InputError
from shiftbench.suite.report.results import Results
from shiftbench.suite.report.rows import machines
from shiftbench.suite.report.spreadsheets import ORIGIN

_COLUMNS = """return success collisions train_flops act_flops train_seconds random_return
agent seed status error machine ladder_score ladder_unit breaks_at breaks_after""".split()  # noqa: SIM905
_OTHER_SOURCE = "the shift's source differs from the baseline's"
_OTHER_RUNGS = "its rungs differ from the baseline's; name the baseline as `ladders_from`"
_WORDS = {"task_version": "task version", "train_n": "N", "variant": "training settings"}


class Setting(NamedTuple):
    """What must be equal for two groups to be compared."""

    label: str
    task: str
    task_version: int
    train_n: int
    variant: str
    budget: int
    split: str

    @property
    def title(self) -> str:
        parts = [
            f"{self.task} v{self.task_version}",
            f"N = {self.train_n}" if self.train_n > 1 else "",
            self.variant,
            f"{self.budget:,} steps" if self.budget else "",
            "" if self.split == "test" else self.split,
        ]
        return ", ".join(filter(None, parts))


class Row(NamedTuple):
    """A deploy condition within a group."""

    shift: str
    episodes: int
    shift_source: str

    def __str__(self) -> str:
        return f"{self.shift or 'as trained'}, {self.episodes} episodes"


Seeds = dict[str, np.ndarray]
"""The columns of one row, with a value for each seed."""


class Pair(NamedTuple):
    """One row on both sides."""

    before: Seeds
    now: Seeds

    def has(self, column: str) -> bool:
        return all(np.isfinite(side[column]).any() for side in self)

    def values(self, column: str) -> list[np.ndarray]:
        """The column on each side, without the seeds that lack it."""
        return [side[column][np.isfinite(side[column])] for side in self]


@dataclass(eq=False)
class Group:
    """One configuration of an agent in one setting, under all its conditions."""

    setting: Setting
    config: str
    task_source: str
    rows: dict[Row, Seeds] = field(default_factory=dict)


@dataclass(frozen=True)
class Match:
    """A group of the results, or an empty one that stands for a group that they lack."""

    group: Group
    pairs: dict[Row, Pair] = field(default_factory=dict)
    missing: list[Row] = field(default_factory=list)
    """The baseline's rows that the group lacks."""
    new: dict[Row, str] = field(default_factory=dict)
    """The rows that cannot be compared, each with the reason."""
    same_config: bool = False


def require_apart(results: Results, baseline: Results) -> None:
    """Refuses results that come from one of the baseline's own folders or files."""
    ours, theirs = ({folder.path for folder, _ in side.entries} for side in (results, baseline))
    shared = [str(path) for path in ours if any(map(path.samefile, theirs))]
    # pandas hands the mark on to any table made from a marked one, so the rows must agree too.
    shared += [
        table.attrs[ORIGIN].path
        for table in results.tables + results.published
        for other in baseline.tables + baseline.published
        if ORIGIN in table.attrs and ORIGIN in other.attrs
        if table.attrs[ORIGIN].identity == other.attrs[ORIGIN].identity and table.equals(other)
    ]
    if shared:
        raise InputError(
            f"{shared[0]} is both the results and the baseline, so the check could never trip; "
            "check against an earlier export"
        )


def match(results: pd.DataFrame, baseline: pd.DataFrame, partial: bool) -> list[Match]:
    """Pairs each configuration in the results with one in the baseline. None is ever pooled."""
    known, by_label = _groups(baseline), defaultdict(list)
    for group in known:
        by_label[group.setting.label].append(group)
    matches, used = [], set()
    for group in _groups(results):
        namesakes = by_label[group.setting.label]
        if other := _counterpart(group, namesakes):
            used.add(other)
            matches.append(_paired(group, other, partial))
        else:
            reason = _why_unmatched(group, namesakes)
            matches.append(Match(group, new=dict.fromkeys(_finished(group), reason)))
    if not partial:
        matches += [
            Match(Group(group.setting, group.config, group.task_source), missing=list(group.rows))
            for group in known
            if group not in used
        ]
    return matches


def _groups(rows: pd.DataFrame) -> list[Group]:
    digests = (
        rows.reindex(columns=["config", "task_source", "shift_source"]).astype(object).fillna("")
    )
    keys = [*Setting._fields, "config", "task_source", *Row._fields]
    derived = {**digests, "budget": rows.budget.fillna(0), "machine": machines(rows)}
    rows = rows.reindex(columns=list(dict.fromkeys([*keys, *_COLUMNS]))).assign(**derived)
    for row in rows[rows.duplicated([*keys, "seed"])].head(1).itertuples():
        raise InputError(f"{row.label} on {row.task} has seed {row.seed} twice, from other sources")
    columns = {name: rows[name].to_numpy() for name in _COLUMNS}
    found: dict[Any, Group] = {}
    for key, members in rows.groupby(keys, sort=False).indices.items():
        *setting, config, source = key[:-3]
        group = found.setdefault(key[:-3], Group(Setting(*setting), config, source))
        members = members[columns["seed"][members].argsort()]
        group.rows[Row(*key[-3:])] = {name: each[members] for name, each in columns.items()}
    return list(found.values())


def _counterpart(group: Group, namesakes: list[Group]) -> Group | None:
    """The baseline's group of the same configuration, or else its only one with these rows."""
    alike = [
        other
        for other in namesakes
        if other.setting == group.setting and not _other_code(group, other)
    ]
    same = [other for other in alike if other.config == group.config]
    overlapping = [other for other in alike if other.rows.keys() & group.rows.keys()]
    if not same and len(overlapping) > 1:
        configs = ", ".join(sorted(other.config for other in overlapping))
        raise InputError(
            f"the baseline has several configurations of {group.setting.label} on "
            f"{group.setting.title} ({configs}), and the results have another; "
            "make the baseline from a new folder, or keep the rows of one `config`"
        )
    return next(iter(same or overlapping or alike), None)


def _other_code(first: Group, second: Group) -> bool:
    """An empty digest is that of a built-in task or an older export, and matches any."""
    return len({first.task_source, second.task_source} - {""}) > 1


def _paired(group: Group, other: Group, partial: bool) -> Match:
    pairs, new, comparable = {}, {}, _finished(other)
    for row in _finished(group):
        if row in comparable:
            pairs[row] = Pair(other.rows[row], group.rows[row])
        elif row in other.rows:
            new[row] = "every seed failed in the baseline"
        elif any(each.shift == row.shift and each.episodes == row.episodes for each in other.rows):
            new[row] = _OTHER_RUNGS if _is_ladder(group.rows[row]) else _OTHER_SOURCE
        elif counts := sorted(each.episodes for each in other.rows if each.shift == row.shift):
            new[row] = f"the baseline has {' and '.join(map(str, counts))} episodes"
        else:
            new[row] = "the baseline lacks this condition"
    missing = [] if partial else [row for row in other.rows if row not in group.rows]
    return Match(group, pairs, missing, new, bool(group.config) and group.config == other.config)


def _finished(group: Group) -> list[Row]:
    rows = group.rows.items()
    return [row for row, seeds in rows if _is_ladder(seeds) or np.isfinite(seeds["return"]).any()]


def _is_ladder(seeds: Seeds) -> bool:
    return bool(np.isfinite(seeds["ladder_score"]).any())


def _why_unmatched(group: Group, namesakes: list[Group]) -> str:
    """Names what differs in the baseline's nearest group."""
    on_task = [other.setting for other in namesakes if other.setting.task == group.setting.task]
    if not on_task:
        return "the baseline lacks this label" + (" on this task" if namesakes else "")

    def differences(other: Setting) -> list[str]:
        sides = zip(Setting._fields, group.setting, other, strict=True)
        return [_WORDS.get(name, name) for name, ours, theirs in sides if ours != theirs]

    nearest = min(on_task, key=lambda other: len(differences(other)))
    if nearest == group.setting:
        return "the task's source differs from the baseline's"
    return f"the baseline has {nearest.title}, which differs in {', '.join(differences(nearest))}"
