"""Chooses a report's figures. Drawing is slow, so a large report gets those that matter most."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from shiftbench.suite.report.boards import Board, Group, Standing, natural
from shiftbench.suite.report.figures import comparisons, diagnostics
from shiftbench.suite.report.figures.canvas import Drawing, agent_styles
from shiftbench.suite.report.results import Results
from shiftbench.suite.report.sizes import Transfer, transfers

MOST_FIGURES = 30
MOST_AGENTS = 10
MOST_LINES = 24
MOST_SEEDS = 20


class FigurePlan(NamedTuple):
    """A figure that is chosen and not yet drawn."""

    place: str
    """The title of the section that the figure belongs to."""
    kind: str
    title: str
    draw: Drawing


class Gallery:
    """The figures that can be drawn from a set of results."""

    def __init__(self, results: Results) -> None:
        self._results, self._leaderboard = results, results.leaderboard
        self._styles = agent_styles(
            g.name for board in self._leaderboard.boards for g in board.groups
        )

    def chosen(self) -> tuple[list[FigurePlan], int]:
        """The figures to draw, spread over the tasks and kinds, and the number left out."""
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

    def _candidates(self) -> Iterator[FigurePlan]:
        for number, contest in enumerate(self._leaderboard.contests):
            best = {name: contest.scores[name] for name in list(contest.ranked)[:MOST_AGENTS]}
            draw = partial(comparisons.profiles, self._styles, best)
            yield FigurePlan(f"overall {number + 1}", "profile", "Performance profiles", draw)
        for board in self._leaderboard.boards:
            if lines := _leading_at_each_size(transfers(board)):
                draw_sizes = partial(comparisons.sizes, lines, board.scores[1:] or board.scores)
                title = "Trained with N agents, deployed with M"
                yield FigurePlan(board.title, "sizes", title, draw_sizes)
            for standing in board.standings:
                for parts in (*self._comparisons(board, standing), *self._training(standing)):
                    yield FigurePlan(standing.title, *parts)

    def _comparisons(self, board: Board, standing: Standing) -> Iterator[tuple[str, str, Drawing]]:
        styles, whole = self._styles, [group for group in standing.agents if not group.failed]
        best = whole[:MOST_AGENTS]
        sweeps = _sweeps(board, [*best, *standing.references])
        for name, series in sweeps.items():
            if max(map(len, series.values())) > 2 or len(sweeps) == 1:
                draw = partial(comparisons.under_shift, styles, name, series)
                yield "shift", f"Return against {name}", draw
        if sum(group.mean("train_flops") > 0 for group in whole) > 1:
            yield "cost", "Return against cost", partial(comparisons.costs, styles, whole, best)
        for agent in dict.fromkeys(group.about["agent"] for group in whole):
            variants = [group for group in whole if group.about["agent"] == agent][:MOST_LINES]
            if len(variants) > 1:
                variants.sort(key=lambda group: natural(group.name))
                draw = partial(comparisons.ablation, styles, variants)
                yield "ablation", f"Variants of {agent}, with each seed", draw

    def _training(self, standing: Standing) -> Iterator[tuple[str, str, Drawing]]:
        best = standing.agents[:MOST_AGENTS]
        if curves := self.series(best, "return"):
            draw = partial(comparisons.learning, self._styles, curves)
            yield (
                "curves",
                "Learning curves: mean and range of seeds. Some agents cut episodes short",
                draw,
            )
        if curves and (gaps := self.series(best, "optimality_gap")):
            medians = {name: seeds.median(axis=1) for name, seeds in gaps.items()}
            draw = partial(diagnostics.optimality_gap, self._styles, medians)
            yield "gap", "Gap to the optimum in training, median over seeds", draw
        # Of each algorithm, the first seed of its best variant.
        for group in {g.about["agent"]: g for g in reversed(best)}.values():
            run, which = group.seeds["run"][0], f"{group.name}, seed {group.seeds['seed'][0]}"
            traces = self._results.of_run(run)
            if "shapley" in traces:
                yield "inside", f"Attributions of {which}", partial(self._attributions, run)
            if "anchors" in traces:
                yield (
                    "inside",
                    f"Anchors of {which}",
                    partial(diagnostics.anchors, traces["anchors"]),
                )

    def _attributions(self, run: str, figure: Figure) -> None:
        diagnostics.attributions(self._results.attributions(run=run), figure)


def _sweeps(board: Board, cleans: list[Group]) -> dict[str, dict[str, comparisons.Sweep]]:
    """For each key that was changed alone, each agent's groups by its value, on equal episodes."""
    found: dict[str, dict[str, comparisons.Sweep]] = defaultdict(dict)
    for clean in cleans:
        for group in board.shifted(clean):
            if len(group.changes) == 1 and group.episodes == clean.episodes:
                ((key, change),) = group.changes.items()
                if key != "n_agents" and change.deployed != change.trained:
                    sweep = found[key].setdefault(clean.name, {change.trained: clean})
                    sweep[change.deployed] = group
    return found


def _leading_at_each_size(lines: list[Transfer]) -> list[Transfer]:
    """The first agents' lines, with each agent's training sizes together."""
    by_agent = defaultdict(list)
    for line in lines:
        by_agent[line.name].append(line)
    return [line for own in by_agent.values() for line in own][:MOST_LINES]
