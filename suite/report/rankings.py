"""Who leads on a task as trained, and the table behind that answer."""

import math
from collections import Counter
from typing import Any

import numpy as np

from shiftbench.suite.core.quantities import compact
from shiftbench.suite.report.boards import Board, BudgetRanking, Group, Standing, score_title
from shiftbench.suite.report.statistics import FEWEST_SEEDS
from shiftbench.suite.report.tables import Cell, Table, estimate, listed, number, plain

IDLE_MARK = "†"


def answer(standing: Standing) -> str:
    """A sentence or two on who leads among the agents with the largest budget."""
    if not standing.by_budget:
        return "Only references ran."
    same_budget = standing.by_budget[0]
    parts = [_lead(same_budget)]
    if standing.is_idle(same_budget.groups[0]):
        parts.append("It does not beat doing nothing.")
    if failing := [group.name for group in standing.agents if group.failed]:
        parts.append(f"Unranked, for failed seeds: {listed(failing)}.")
    if len(standing.by_budget) > 1:
        parts.append(f"That is at {compact(same_budget.budget)} steps; smaller budgets rank apart.")
    return " ".join(filter(None, parts))


def _lead(same_budget: BudgetRanking) -> str:
    ranked = same_budget.groups[: len(same_budget.ranks)]
    if not ranked:
        return ""
    best, metric = ranked[0], ranked[0].ranked_by
    score = estimate(best, metric).text + ("" if metric == "return" else f" in {metric}")
    if len(ranked) == 1:
        return f"{best.name} scores {score}, with no rival."
    gap = number(best.mean(metric) - ranked[1].mean(metric), best.mean(metric))
    if (fewest := min(group.summary["return"].count for group in ranked[:2])) < FEWEST_SEEDS:
        return (
            f"{best.name} has the highest mean, {score}, which is {gap} above {ranked[1].name}. "
            f"With {fewest} seed{'s' * (fewest > 1)}, that is too few to tell them apart."
        )
    if (leaders := same_budget.ranks.count(1)) == 1:
        return (
            f"{best.name} leads with {score}, {gap} ahead of {ranked[1].name}, beyond seed noise."
        )
    return (
        f"A tie: the seeds cannot tell {listed([group.name for group in ranked[:leaders]])} "
        f"apart. {best.name} has the highest mean, {score}, by {gap}."
    )


def ranking(board: Board, standing: Standing) -> Table:
    """The table of ranks, scores and costs as trained."""
    timed = [group for group in standing.agents if group.summary["train_seconds"].count]
    machines = sorted({group.machine for group in timed} - {""})
    header = ["Rank", "Agent", "Seeds", *map(score_title, board.scores)]
    header += ["Worst seed", "Normalised", "Steps", "Train FLOPs", "Act FLOPs"]
    header += [f"Train s on {each}" if len(machines) > 1 else "Train s" for each in machines]

    def line(place: int, rank: str, group: Group) -> list[Cell]:
        name = group.name + f" {IDLE_MARK}" * standing.is_idle(group)
        count, seconds = group.summary["return"].count, group.mean("train_seconds")
        steps = float(np.fmin(group.about["train_steps"], group.about["budget"]))
        costs = steps, group.mean("train_flops"), group.mean("act_flops")
        return [
            Cell(rank, place),
            Cell(name, source=group),
            Cell(f"{count}" + f" (+{group.failed} failed)" * bool(group.failed), count, group),
            *(estimate(group, key) for key in board.scores),
            Cell("failed", source=group) if group.failed else _worst_seed(group),
            plain(group.mean("normalised"), group),
            *(Cell(compact(cost), cost, group) for cost in costs),
            *(
                Cell(number(seconds, decimals=1), seconds, group) if m == group.machine else Cell()
                for m in machines
            ),
        ]

    ranks: list[str] = []
    for same_budget in standing.by_budget:
        holders = Counter(same_budget.ranks)
        apart = f" at {compact(same_budget.budget)}" * (same_budget is not standing.by_budget[0])
        ranks += [f"{rank}{'=' * (holders[rank] > 1)}{apart}" for rank in same_budget.ranks]
        ranks += [""] * (len(same_budget.groups) - len(same_budget.ranks))
    everyone = standing.everyone
    lines = list(map(line, range(len(everyone)), ranks + [""] * len(everyone), everyone))
    return Table(standing.title, header, lines, _note(standing), 2).without_empty_columns()


def _worst_seed(group: Group) -> Cell:
    return (
        plain(group.seeds[group.ranked_by].min(), group) if len(group.seeds["seed"]) > 1 else Cell()
    )


def _note(standing: Standing) -> str:
    about, agents = standing.about, standing.agents
    parts = [f"{about['episodes']} episodes."]
    if about["ranked_by"] != "return":
        parts.append(f"Ranked and normalised by {about['ranked_by']}.")
    parts.append(_scale(about))
    if any(0 < group.summary["return"].count < FEWEST_SEEDS for group in agents):
        parts.append(f"Fewer than {FEWEST_SEEDS} seeds are too few for an interval.")
    if any(map(standing.is_idle, agents)):
        parts.append(f"{IDLE_MARK} Does not beat doing nothing.")
    return " ".join(parts)


def _scale(about: dict[str, Any]) -> str:
    """Says which scores are normalised to 0 and 1, and where they come from."""
    floor, top, source = about["floor_score"], about["top_score"], about["top_source"]
    by_ratio = about["normalised_by"] == "ratio"
    if math.isnan(floor) and not by_ratio:
        return "Nothing is normalised: the scores of zero and random are unknown."
    if math.isnan(top) or not (by_ratio or top > floor):
        return "Nothing is normalised: no policy is known to beat zero and random."
    best = "the best clean mean in this report" if about["top_is"] == "report" else "the best known"
    best += f" ({source})" if isinstance(source, str) else ""
    if by_ratio:
        return f"Normalised is {number(top)}, {best}, over the agent's score."
    return (
        f"Normalised, 0 is {number(floor)}, the better of zero and random, "
        f"and 1 is {number(top)}, {best}."
    )
