"""Groups rows into what may be compared, and summarises each group over its seeds."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from shiftbench.suite.report.identities import display_names, with_shift_sources_apart
from shiftbench.suite.report.normalisation import on_scale
from shiftbench.suite.report.rows import machines
from shiftbench.suite.report.settings import Change, changes_of, settings_order
from shiftbench.suite.report.statistics import Sample, half_width, tied_ranks
from shiftbench.suite.store import references
from shiftbench.suite.store.records import EXTERNAL

SCORES = "return", "success", "collisions", "speed"
MEASURES = [*SCORES, "normalised", "worst_tenth", "train_flops", "train_seconds", "act_flops"]

_COMPARABLE = ["task", "task_version", "task_source", "variant", "split"]


@dataclass(frozen=True, eq=False)
class Group:
    """The seeds of one agent configuration under one condition."""

    name: str
    train_n: int
    shift: str
    """The name of the condition, which is empty as trained. `changes` has it as data."""
    episodes: int
    about: dict[str, Any]
    """The first of the group's rows, for the columns that they all share."""
    seeds: dict[str, np.ndarray]
    """Columns with a value for each seed, failed or not."""
    summary: dict[str, Sample]
    margin: dict[str, float]
    """The half-width of each measure's interval."""

    @cached_property
    def changes(self) -> dict[str, Change]:
        """How the deployment differs from training."""
        return changes_of(self.about)

    @cached_property
    def condition_order(self) -> tuple[Any, ...]:
        """A sort key, which is equal for two groups if they met the same condition."""
        deployed = {key: change.deployed for key, change in self.changes.items()}
        return settings_order(deployed), self.shift, -self.episodes

    @property
    def is_resized(self) -> bool:
        return self.about["deploy_n"] != self.train_n

    @property
    def is_rung(self) -> bool:
        return isinstance(self.about.get("ladder_id"), str)

    @property
    def failed(self) -> int:
        return len(self.seeds["seed"]) - self.summary["return"].count

    @property
    def is_reference(self) -> bool:
        return self.about["agent"] in references.AGENTS

    @property
    def ranked_by(self) -> str:
        return self.about["ranked_by"]

    @cached_property
    def machine(self) -> str:
        """What the seeds trained on. It is empty if they differ, as their times do not add up."""
        used = set(self.seeds["machine"][self.seeds["status"] == "ok"])
        return used.pop() if len(used) == 1 else ""

    def mean(self, measure: str) -> float:
        return self.summary[measure].mean


@dataclass(frozen=True)
class BudgetRanking:
    """The agents that trained on the same budget, best first."""

    budget: float
    groups: list[Group]
    ranks: list[int]
    """The ranks of the groups with no failed seed. The others follow them, unranked."""


@dataclass(frozen=True)
class Standing:
    """The agents that trained at one swarm size, scored as trained on the same episodes."""

    title: str
    by_budget: list[BudgetRanking]
    references: list[Group]
    repeated: frozenset[str]
    """The names of those that another standing has too, on more episodes."""

    @cached_property
    def agents(self) -> list[Group]:
        return [group for ranking in self.by_budget for group in ranking.groups]

    @property
    def everyone(self) -> list[Group]:
        return [*self.agents, *self.references]

    @property
    def about(self) -> dict[str, Any]:
        return self.everyone[0].about

    def counted_once(self, groups: list[Group]) -> list[Group]:
        """The groups that count across tasks, where each agent has its most episodes alone."""
        return [group for group in groups if group.name not in self.repeated]

    @property
    def across_tasks(self) -> list[BudgetRanking]:
        """The agents that enter comparisons across tasks, which need normalised scores."""
        if not any(group.summary["normalised"].count for group in self.everyone):
            return []
        return [replace(each, groups=self.counted_once(each.groups)) for each in self.by_budget]

    @cached_property
    def idle_return(self) -> float:
        """The return of `zero`: on these very episodes if it ran, or else the task's reference."""
        ran = (g.mean("return") for g in self.references if g.about["agent"] == "zero")
        return next(ran, self.about["zero_return"])

    def is_idle(self, group: Group) -> bool:
        return not group.is_reference and group.mean("return") <= self.idle_return


@dataclass(frozen=True)
class Board:
    """The groups of one version of a task, trained under the same settings, at any swarm size."""

    title: str
    groups: list[Group]

    @cached_property
    def swarm(self) -> bool:
        return any(max(group.train_n, group.about["deploy_n"]) > 1 for group in self.groups)

    @cached_property
    def scores(self) -> list[str]:
        """The metrics to show. Speed is shown only where there is no success to show."""
        found = [key for key in SCORES if any(g.summary[key].count for g in self.groups)]
        found = [key for key in found if key != "speed" or "success" not in found]
        return list(dict.fromkeys(["return", *(g.ranked_by for g in self.groups), *found]))

    @cached_property
    def standings(self) -> list[Standing]:
        alike = defaultdict(list)
        for group in self.groups:
            if not group.shift:
                alike[group.train_n, group.episodes].append(group)
        found, sizes = [], Counter(n for n, _ in alike)
        for n, episodes in sorted(alike, key=lambda key: (key[0], -key[1])):
            notes = [self.title, f"N = {n}" if self.swarm else ""]
            notes.append(f"{episodes} episodes" if sizes[n] > 1 else "")
            groups = alike[n, episodes]
            repeated = frozenset(g.name for g in groups if episodes < max(self._clean_episodes(g)))
            found.append(_standing(", ".join(filter(None, notes)), groups, repeated))
        return found

    def shifted(self, clean: Group) -> list[Group]:
        """The same policies under the conditions that are not rungs of a ladder."""
        return [group for group in self._beside(clean) if not group.is_rung]

    def rungs(self, clean: Group) -> list[Group]:
        return [group for group in self._beside(clean) if group.is_rung]

    def _beside(self, clean: Group) -> list[Group]:
        """The same policies under the other conditions, on the same episodes.

        The clean group with the most episodes also takes the conditions that match no clean group,
        and the longest run at each other swarm size, where the episodes are other ones anyway.
        """
        counts = self._clean_episodes(clean)
        groups = [group for group in self._by_policy[clean.name, clean.train_n] if group.shift]
        if clean.episodes < max(counts):
            return [group for group in groups if group.episodes == clean.episodes]
        longest = {group.shift: group for group in reversed(groups)}
        return [
            group
            for group in groups
            if group.episodes == clean.episodes
            or group.episodes not in counts
            or (group.is_resized and group is longest[group.shift])
        ]

    def _clean_episodes(self, group: Group) -> set[int]:
        return {g.episodes for g in self._by_policy[group.name, group.train_n] if not g.shift}

    @cached_property
    def _by_policy(self) -> dict[tuple[str, int], list[Group]]:
        found = defaultdict(list)
        for group in sorted(self.groups, key=lambda group: group.condition_order):
            found[group.name, group.train_n].append(group)
        return found


def score_title(metric: str) -> str:
    return metric.replace("_", " ").capitalize()


def natural(label: str) -> list[Any]:
    """A sort key for labels, under which "anchors=8" comes before "anchors=32"."""
    parts = re.split(r"(?<==)(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)", label)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def boards(rows: pd.DataFrame, published: frozenset[str]) -> list[Board]:
    """Groups normalised rows. `published` holds the configurations of the package's own table."""
    measures = list(dict.fromkeys([*MEASURES, *rows.ranked_by, "clean_normalised"]))
    rows = with_shift_sources_apart(rows).reindex(columns=rows.columns.union(measures))
    rows["clean_normalised"] = on_scale(rows.clean_score, rows)
    rows[measures] = rows[measures].apply(pd.to_numeric, errors="coerce").astype(float)
    rows[["budget", "train_steps"]] = rows[["budget", "train_steps"]].astype(float)
    rows["machine"], rows["name"] = machines(rows), display_names(rows, published)

    grouped = rows.groupby([*_COMPARABLE, "name", "train_n", "shift", "episodes"], sort=False)
    summary = Sample(*(grouped[measures].agg(how).to_numpy() for how in ("mean", "std", "count")))
    margins, number = half_width(summary).tolist(), grouped.ngroup().to_numpy()
    members = np.split(number.argsort(stable=True), np.bincount(number).cumsum()[:-1])
    columns = {k: rows[k].to_numpy() for k in [*measures, "seed", "status", "machine", "run"]}
    firsts = rows.iloc[[member[0] for member in members]].to_dict("records")

    found = defaultdict(list)
    for about, member, margin, *parts in zip(
        firsts, members, margins, *(part.tolist() for part in summary), strict=True
    ):
        group = Group(
            *(about["name"], about["train_n"], about["shift"], about["episodes"], about),
            seeds={key: column[member] for key, column in columns.items()},
            summary=dict(zip(measures, map(Sample, *parts), strict=True)),
            margin=dict(zip(measures, margin, strict=True)),
        )
        found[tuple(about[key] for key in _COMPARABLE)].append(group)
    sources = rows.groupby(["task", "task_version"]).task_source.nunique()
    return [
        Board(_title(groups[0].about, sources[key[:2]]), groups) for key, groups in found.items()
    ]


def _title(about: dict[str, Any], sources: int) -> str:
    """A board's title. `sources` is the number of different codes that its task had."""
    parts = [
        f"{about['task']} v{about['task_version']}",
        f"source {about['task_source'][:6] or 'unknown'}" if sources > 1 else "",
        about["variant"],
        "" if about["split"] == "test" else about["split"],
    ]
    return ", ".join(filter(None, parts))


def _standing(title: str, groups: list[Group], repeated: frozenset[str]) -> Standing:
    """Ranks the groups. A policy from elsewhere whose budget is unknown joins the largest."""
    agents = [group for group in groups if not group.is_reference]
    largest = np.nan_to_num([0, *(group.about["budget"] for group in agents)]).max()

    def budget(group: Group) -> float:
        known = group.about["budget"]
        return (largest if group.about["agent"] == EXTERNAL else 0) if np.isnan(known) else known

    def order(group: Group) -> tuple[float, bool, float]:
        score = np.nan_to_num(group.mean(group.ranked_by), nan=-np.inf)
        return -budget(group), group.failed > 0, -score

    rankings = []
    for steps, alike in groupby(sorted(agents, key=order), budget):
        members = list(alike)
        whole = [group.seeds[group.ranked_by] for group in members if not group.failed]
        rankings.append(BudgetRanking(steps, members, tied_ranks(whole)))
    unranked = sorted((group for group in groups if group.is_reference), key=order)
    return Standing(title, rankings, unranked, repeated)
