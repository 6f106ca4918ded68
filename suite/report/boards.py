"""Groups rows into what may be compared, and summarises each group over its seeds."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from shiftbench.suite.report.rows import machines
from shiftbench.suite.report.statistics import Sample, half_width, tied_ranks
from shiftbench.suite.store.records import EXTERNAL

REFERENCES = "scripted", "random", "zero"
SCORES = {"return": "Return", "success": "Success", "collisions": "Collisions", "speed": "Speed"}
MEASURES = [*SCORES, "normalised", "worst_tenth", "train_flops", "train_seconds", "act_flops"]

_COMPARABLE = ["task", "task_version", "variant", "split"]
_DESCRIPTIVE = """agent shifted deploy_n budget train_steps zero_return random_return top_return
top_is config command""".split()  # noqa: SIM905


@dataclass(frozen=True, eq=False)
class Group:
    """The seeds of one agent configuration under one condition."""

    name: str
    train_n: int
    shift: str
    episodes: int
    about: dict[str, Any]
    """What its rows share."""
    seeds: dict[str, np.ndarray]
    """Columns with a value for each seed, failed or not."""
    summary: dict[str, Sample]
    margin: dict[str, float]
    """The half-width of each measure's interval."""

    @property
    def failed(self) -> int:
        return len(self.seeds["seed"]) - self.summary["return"].count

    @property
    def is_reference(self) -> bool:
        return self.about["agent"] in REFERENCES

    @cached_property
    def machine(self) -> str:
        """Empty if its seeds trained on different ones, whose times do not add up."""
        used = set(self.seeds["machine"][self.seeds["status"] == "ok"])
        return used.pop() if len(used) == 1 else ""

    def mean(self, measure: str) -> float:
        return self.summary[measure].mean


@dataclass(frozen=True)
class League:
    """The agents that trained on the same budget, best first."""

    budget: float
    groups: list[Group]
    ranks: list[int]
    """Of those with no failed seed. The others follow them, unranked."""


@dataclass(frozen=True)
class Standing:
    """Everyone that trained at one size, as scored unshifted on the same episodes."""

    title: str
    leagues: list[League]
    references: list[Group]

    @cached_property
    def agents(self) -> list[Group]:
        return [group for league in self.leagues for group in league.groups]

    @property
    def about(self) -> dict[str, Any]:
        return [*self.agents, *self.references][0].about

    @cached_property
    def idle_return(self) -> float:
        """Of `zero` on these very episodes if it ran, and otherwise the task's fixed figure."""
        ran = (g.mean("return") for g in self.references if g.about["agent"] == "zero")
        return next(ran, self.about["zero_return"])

    def is_idle(self, group: Group) -> bool:
        return not group.is_reference and group.mean("return") <= self.idle_return


@dataclass(frozen=True)
class Board:
    """The groups of one task version, trained under the same settings, at any N."""

    title: str
    groups: list[Group]

    @cached_property
    def swarm(self) -> bool:
        return any(max(group.train_n, group.about["deploy_n"]) > 1 for group in self.groups)

    @cached_property
    def scores(self) -> list[str]:
        """Those that apply. Speed is shown only where there is no success to show."""
        found = [key for key in SCORES if any(g.summary[key].count for g in self.groups)]
        return [key for key in found if key != "speed" or "success" not in found] or ["return"]

    @cached_property
    def standings(self) -> list[Standing]:
        alike = defaultdict(list)
        for group in self.groups:
            if not group.shift:
                alike[group.train_n, group.episodes].append(group)
        found = []
        for (n, episodes), groups in sorted(alike.items()):
            several = sum(size == n for size, _ in alike) > 1
            notes = [self.title, f"N = {n}" * self.swarm, f"{episodes} episodes" * several]
            found.append(_standing(", ".join(filter(None, notes)), groups))
        return found

    def shifted(self, group: Group) -> list[Group]:
        """The same policies under the other conditions."""
        return self._shifted[group.name, group.train_n]

    @cached_property
    def _shifted(self) -> dict[tuple[str, int], list[Group]]:
        found = defaultdict(list)
        for group in sorted(self.groups, key=lambda group: natural(group.shift)):
            if group.shift:
                found[group.name, group.train_n].append(group)
        return found


def natural(text: str) -> list[Any]:
    """A sort key under which anchors=8 comes before anchors=32."""
    parts = re.split(r"(?<==)(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)", text)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def boards(rows: pd.DataFrame, published: frozenset[str]) -> list[Board]:
    """`published` holds the configurations of the package's own table."""
    rows = rows.reindex(columns=rows.columns.union(MEASURES))
    rows[MEASURES] = rows[MEASURES].apply(pd.to_numeric, errors="coerce").astype(float)
    rows[["budget", "train_steps"]] = rows[["budget", "train_steps"]].astype(float)
    rows["machine"] = machines(rows)
    # Labels are told apart where one stands for several configurations, which are never pooled.
    mixed = rows.groupby([*_COMPARABLE, "train_n", "label"]).config.transform("nunique") > 1
    digests = " #" + rows.config.astype(str).str[:6]
    marks = digests.mask(rows.config.isin(published), " (published)")
    rows["name"] = rows.label.where(~mixed, rows.label + marks)

    keys = [*_COMPARABLE, "name", "train_n", "shift", "episodes"]
    grouped = rows.groupby(keys, sort=False)
    summary = Sample(*(grouped[MEASURES].agg(how).to_numpy() for how in ("mean", "std", "count")))
    margins, number = half_width(summary).tolist(), grouped.ngroup().to_numpy()
    members = np.split(number.argsort(stable=True), np.bincount(number).cumsum()[:-1])
    columns = {k: rows[k].to_numpy() for k in [*MEASURES, "seed", "status", "machine", "run"]}
    firsts = rows.iloc[[member[0] for member in members]][[*keys, *_DESCRIPTIVE]].to_dict("records")

    found = defaultdict(list)
    for about, member, margin, *parts in zip(
        firsts, members, margins, *(part.tolist() for part in summary), strict=True
    ):
        group = Group(
            *(about["name"], about["train_n"], about["shift"], about["episodes"], about),
            seeds={key: column[member] for key, column in columns.items()},
            summary=dict(zip(MEASURES, map(Sample, *parts), strict=True)),
            margin=dict(zip(MEASURES, margin, strict=True)),
        )
        found[tuple(about[key] for key in _COMPARABLE)].append(group)
    return [Board(_title(*key), groups) for key, groups in found.items()]


def _title(task: str, version: int, variant: str, split: str) -> str:
    return ", ".join(filter(None, [f"{task} v{version}", variant, split * (split != "test")]))


def _standing(title: str, groups: list[Group]) -> Standing:
    """A policy from elsewhere whose budget is unknown competes with the largest."""
    agents = [group for group in groups if not group.is_reference]
    largest = np.nan_to_num([0, *(group.about["budget"] for group in agents)]).max()

    def budget(group: Group) -> float:
        known = group.about["budget"]
        return (largest if group.about["agent"] == EXTERNAL else 0) if np.isnan(known) else known

    def order(group: Group) -> tuple[float, bool, float]:
        return -budget(group), group.failed > 0, np.nan_to_num(-group.mean("return"), nan=np.inf)

    leagues = []
    for steps, alike in groupby(sorted(agents, key=order), budget):
        members = list(alike)
        whole = [group.seeds["return"] for group in members if not group.failed]
        leagues.append(League(steps, members, tied_ranks(whole)))
    return Standing(title, leagues, sorted((g for g in groups if g.is_reference), key=order))
