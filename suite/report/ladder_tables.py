"""Who is the most robust on a task, and where each agent breaks."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from shiftbench.suite.report.boards import Board, Group, Standing
from shiftbench.suite.report.ladder_scores import ladders_in
from shiftbench.suite.report.statistics import FEWEST_SEEDS, Sample, half_width, tied_ranks
from shiftbench.suite.report.tables import Cell, Table, listed, with_margin
from shiftbench.suite.store.ladders import Ladder


class Entrant(NamedTuple):
    """An agent's seeds as trained, with their rows of `robustness` and of `breaking_points`."""

    clean: Group
    budget: float
    policies: pd.DataFrame
    ladders: pd.DataFrame

    @property
    def scores(self) -> np.ndarray:
        return self.policies.robustness.to_numpy(float)

    @property
    def is_ranked(self) -> bool:
        whole = len(self.scores) == len(self.clean.seeds["seed"]) and not self.clean.failed
        return whole and not self.clean.is_reference and bool(np.isfinite(self.scores).all())


@dataclass(frozen=True)
class RobustnessRanking:
    """The agents of one standing that met the same ladders, the most robust first."""

    title: str
    entrants: list[Entrant]
    ladders: list[Ladder]
    """Those that they were asked to meet, with the harmless ones."""

    @cached_property
    def _ranks(self) -> list[str]:
        """Each entrant's rank, which is empty for one that has none. Budgets rank apart."""
        found = list[str]()
        ranked = [each for each in self.entrants if each.is_ranked]
        for number, budget in enumerate(dict.fromkeys(each.budget for each in ranked)):
            ranks = tied_ranks([each.scores for each in ranked if each.budget == budget])
            apart = f" at {budget:,.0f}" * (number > 0)
            found += [f"{rank}{'=' * (Counter(ranks)[rank] > 1)}{apart}" for rank in ranks]
        return found + [""] * (len(self.entrants) - len(found))

    @property
    def answer(self) -> str:
        """Who is the most robust, and which ladder it does worst on."""
        ranked = [each for each in self.entrants if each.is_ranked]
        if not ranked:
            return "No agent has finished all the ladders."
        best, rivals = ranked[0], [each for each in ranked if each.budget == ranked[0].budget]
        name, score = best.clean.name, _mean(best.scores).text
        leaders = [each.clean.name for each in rivals[: self._ranks.count("1=")]]
        if len(rivals) == 1:
            lead = f"{name} has a robustness of {score}, with no rival."
        elif min(len(each.scores) for each in rivals[:2]) < FEWEST_SEEDS:
            lead = f"{name} has the highest robustness, {score}, on too few seeds to be sure."
        elif leaders:
            lead = f"{listed(leaders)} tie as the most robust. {name} has the highest, {score}."
        else:
            lead = f"{name} is the most robust, with {score}, beyond seed noise."
        weakest = best.ladders.groupby("ladder_id", sort=False).score.mean().idxmin()
        own = best.ladders[best.ladders.ladder_id == weakest]
        if own.strength.isna().all():
            return lead
        return f"{lead} On its worst ladder it breaks at {_breaking(own).text} {own.unit.iloc[0]}."

    @property
    def tables(self) -> list[Table]:
        return [self._ranking(), self._breaking_points()]

    def _ranking(self) -> Table:
        families = list(dict.fromkeys(each.family for each in self.ladders if each.strengths))
        lines = []
        for place, (rank, each) in enumerate(zip(self._ranks, self.entrants, strict=True)):
            group, policies = each.clean, each.policies
            count = f"{len(policies) - group.failed}" + f" (+{group.failed} failed)" * (
                group.failed > 0
            )
            means = policies.reindex(columns=families).mean()
            lines.append(
                [
                    *(
                        Cell(rank, place),
                        Cell(group.name, source=group),
                        Cell(count, len(policies)),
                    ),
                    *(_mean(each.scores), _mean(policies.clean.dropna().to_numpy(float), group)),
                    *(Cell(with_margin(mean, np.nan), mean, None, 1 - mean) for mean in means),
                ]
            )
        notes = ["Robustness is the mean normalised score over each family's rungs, and then over"]
        notes.append("the families. Clean is the normalised score as trained.")
        if lacking := [each.clean.name for each in self.entrants if np.isnan(each.scores).any()]:
            notes.append(f"Unranked, for lack of some ladders: {listed(lacking)}.")
        if harmless := [each.name for each in self.ladders if not each.strengths]:
            notes.append(f"Harmless here, and without weight: {', '.join(harmless)}.")
        header = ["Rank", "Agent", "Seeds", "Robustness", "Clean", *map(str.capitalize, families)]
        return Table(f"{self.title}: robustness", header, lines, " ".join(notes), labels=2)

    def _breaking_points(self) -> Table:
        lines = [
            [Cell(ladder.family), Cell(ladder.unit)]
            + [_breaking(e.ladders[e.ladders.ladder_id == ladder.id]) for e in self.entrants]
            for ladder in self.ladders
            if ladder.strengths
        ]
        note = (
            "The strength at which a policy falls to half of its own clean score. With *, some "
            "seeds held to the last rung, and count as breaking there."
        )
        header = ["Family", "Unit", *(each.clean.name for each in self.entrants)]
        table = Table(f"{self.title}: breaking points", header, lines, note, labels=2)
        return table.without_empty_columns()


def robustness_rankings(
    board: Board,
    standing: Standing,
    policies: pd.DataFrame,
    by_ladder: pd.DataFrame,
    ladders: dict[str, Ladder],
) -> list[RobustnessRanking]:
    """A ranking for each set of ladders that the standing's agents met."""
    budgets = {group: each.budget for each in standing.by_budget for group in each.groups}
    alike = defaultdict(list)
    for group in standing.everyone:
        episodes = {rung.episodes for rung in board.rungs(group)}
        own, points = (_of(group, table, episodes) for table in (policies, by_ladder))
        for key, part in own.groupby(["episodes", "ladder_set"], sort=False):
            met = points[(points.episodes == key[0]) & points.run.isin(part.run)]
            alike[key].append(Entrant(group, budgets.get(group, 0), part, met))
    found = []
    for (episodes, identity), entrants in alike.items():
        entrants.sort(key=lambda e: (not e.is_ranked, -e.budget, -np.nan_to_num(e.scores).mean()))
        met = {each for entrant in entrants for each in entrant.ladders.ladder_id}
        place = {each.slot for each in ladders.values() if each.id in met}
        asked = {each.id: each for each in ladders.values() if each.id in met}
        asked |= _harmless(entrants[0].clean, place)
        mark = f", ladders #{identity[:6]} on {episodes} episodes" * (len(alike) > 1)
        found.append(RobustnessRanking(standing.title + mark, entrants, list(asked.values())))
    return found


def _harmless(clean: Group, taken: set[str]) -> dict[str, Ladder]:
    carried = ladders_in(pd.DataFrame([clean.about])).items()
    return {key: each for key, each in carried if not each.strengths and each.slot not in taken}


def _of(group: Group, table: pd.DataFrame, episodes: set[int]) -> pd.DataFrame:
    own = table.run.isin(group.seeds["run"]) & table.episodes.isin(episodes)
    return table[
        own & (table.label == group.about["label"]) & (table.split == group.about["split"])
    ]


def _mean(seeds: np.ndarray, source: Group | None = None) -> Cell:
    if not len(seeds):
        return Cell()
    sample = Sample.of(seeds)
    return Cell(with_margin(sample.mean, half_width(sample)), sample.mean, source)


def _breaking(seeds: pd.DataFrame) -> Cell:
    """The mean breaking point of one agent's seeds on one ladder, with its interval."""
    seeds = seeds[seeds.beyond_last_rung | seeds.strength.notna()]
    if seeds.empty:
        return Cell()
    if seeds.beyond_last_rung.all():
        return Cell(f"beyond {(last := seeds.last_rung.iloc[0]):g}", last)
    sample = Sample.of(seeds.strength.fillna(seeds.last_rung).to_numpy(float))
    decimals = int(np.clip(1 - np.floor(np.log10(abs(sample.mean) or 1)), 1, 8))
    margin = float(half_width(sample))
    text = f"{sample.mean:.{decimals}f}" + f" ± {margin:.{decimals}f}" * (not np.isnan(margin))
    return Cell(text + "*" * bool(seeds.beyond_last_rung.any()), sample.mean)
