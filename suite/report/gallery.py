"""Chooses a report's figures. Drawing is slow, so a large report gets those that matter most."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from shiftbench.suite.core.settings import as_text
from shiftbench.suite.report import robustness
from shiftbench.suite.report.boards import Board, Group, Standing, natural
from shiftbench.suite.report.figures import comparisons, insides
from shiftbench.suite.report.figures.canvas import Drawing, looks
from shiftbench.suite.report.results import Results
from shiftbench.suite.report.tables import Table
from shiftbench.suite.store.records import SHIFT_DEFAULTS_OF_FORMAT_2 as UNSHIFTED

MOST_FIGURES = 30
MOST_AGENTS = 10
MOST_LINES = 24
MOST_SEEDS = 20


class Exhibit(NamedTuple):
    place: str
    """The title of the board, standing or contest that it belongs to."""
    kind: str
    title: str
    draw: Drawing


class Gallery:
    def __init__(self, results: Results) -> None:
        self._results, self._leaderboard = results, results.leaderboard
        self._look = looks(g.name for board in self._leaderboard.boards for g in board.groups)

    def exhibits(self) -> tuple[list[Exhibit], int]:
        """Spread over the tasks and the kinds of figure. Also gives the number left out."""
        found, chosen, shown = list(self._candidates()), list[int](), Counter[str]()
        left = list(range(len(found)))
        while left and len(chosen) < MOST_FIGURES:
            index = min(left, key=lambda at: shown[found[at].place] + shown[found[at].kind])
            shown.update([found[index].place, found[index].kind])
            left.remove(index)
            chosen.append(index)
        return [found[index] for index in sorted(chosen)], len(left)

    def series(self, groups: list[Group], trace: str) -> dict[str, pd.DataFrame]:
        """For each agent that has the trace: its values by steps, with one column a seed."""
        found = {}
        for group in groups:
            traces = map(self._results.of_run, group.seeds["run"][:MOST_SEEDS])
            if seeds := [pd.Series(t[trace], t["steps"], float) for t in traces if trace in t]:
                found[group.name] = pd.concat(seeds, axis=1).sort_index().dropna(how="all")
        return {name: seeds for name, seeds in found.items() if len(seeds)}

    def _candidates(self) -> Iterator[Exhibit]:
        for number, contest in enumerate(self._leaderboard.contests):
            best = {name: contest.scores[name] for name in list(contest.ranked)[:MOST_AGENTS]}
            draw = partial(comparisons.profiles, self._look, best)
            yield Exhibit(f"overall {number + 1}", "profile", "Performance profiles", draw)
        for board in self._leaderboard.boards:
            tables = {k: robustness.by_size(board, k) for k in board.scores[1:] or board.scores}
            if shown := {k: _best_at_each_size(t) for k, t in tables.items() if t}:
                title = "Trained with N agents, deployed with M"
                yield Exhibit(board.title, "sizes", title, partial(comparisons.sizes, shown))
            for standing in board.standings:
                for parts in (*self._comparisons(board, standing), *self._training(standing)):
                    yield Exhibit(standing.title, *parts)

    def _comparisons(self, board: Board, standing: Standing) -> Iterator[tuple[str, str, Drawing]]:
        look, whole = self._look, [group for group in standing.agents if not group.failed]
        best = whole[:MOST_AGENTS]
        sweeps: dict[str, dict[str, dict[str, Group]]] = defaultdict(dict)
        for clean in [*best, *standing.references]:
            for group in board.shifted(clean):
                name, _, level = group.shift.partition("=")
                if group.about["shifted"] == name != "n_agents":
                    trained = f"{_trained_value(clean, name)} (trained)"
                    sweeps[name].setdefault(clean.name, {trained: clean})[level] = group
        for name, series in sweeps.items():
            if max(map(len, series.values())) > 2 or len(sweeps) == 1:
                draw = partial(comparisons.under_shift, look, name, series)
                yield "shift", f"Return against {name}", draw
        if sum(group.mean("train_flops") > 0 for group in whole) > 1:
            yield "cost", "Return against cost", partial(comparisons.costs, look, whole, best)
        for agent in dict.fromkeys(group.about["agent"] for group in whole):
            variants = [group for group in whole if group.about["agent"] == agent][:MOST_LINES]
            if len(variants) > 1:
                variants.sort(key=lambda group: natural(group.name))
                draw = partial(comparisons.ablation, look, variants)
                yield "ablation", f"Variants of {agent}, with each seed", draw

    def _training(self, standing: Standing) -> Iterator[tuple[str, str, Drawing]]:
        best = standing.agents[:MOST_AGENTS]
        if curves := self.series(best, "return"):
            draw = partial(comparisons.learning, self._look, curves)
            yield (
                "curves",
                "Learning curves: mean and range of seeds. Some agents cut episodes short",
                draw,
            )
        if curves and (gaps := self.series(best, "optimality_gap")):
            medians = {name: seeds.median(axis=1) for name, seeds in gaps.items()}
            draw = partial(insides.optimality_gap, self._look, medians)
            yield "gap", "Gap to the optimum in training, median over seeds", draw
        # Of each algorithm, the first seed of its best variant.
        for group in {g.about["agent"]: g for g in reversed(best)}.values():
            run, which = group.seeds["run"][0], f"{group.name}, seed {group.seeds['seed'][0]}"
            traces = self._results.of_run(run)
            if "shapley" in traces:
                yield "inside", f"Attributions of {which}", partial(self._attributions, run)
            if "anchors" in traces:
                yield "inside", f"Anchors of {which}", partial(insides.anchors, traces["anchors"])

    def _attributions(self, run: str, figure: Figure) -> None:
        insides.attributions(self._results.attributions(run=run), figure)


def _best_at_each_size(table: Table) -> Table:
    """The leading agents' lines, with each agent's training sizes together."""
    lines = defaultdict(list)
    for line in table.lines:
        lines[line[0].text].append(line)
    return replace(table, lines=[line for own in lines.values() for line in own][:MOST_LINES])


def _trained_value(group: Group, name: str) -> str:
    own = dict(each.partition("=")[::2] for each in group.about["variant"].split())
    return own.get(name, as_text((UNSHIFTED | {"density": 1}).get(name, "default")))
