"""Who leads on a task as trained, and the table behind that answer."""

import math
from collections import Counter

import numpy as np

from shiftbench.suite.core.quantities import compact
from shiftbench.suite.report.boards import SCORES, Board, Group, League, Standing
from shiftbench.suite.report.statistics import FEWEST_SEEDS
from shiftbench.suite.report.tables import Cell, Table, estimate, listed, number, plain

IDLE_MARK = "†"


def answer(standing: Standing) -> str:
    """In words, for the largest budget."""
    if not standing.leagues:
        return "Only references ran."
    league = standing.leagues[0]
    parts = [_lead(league)]
    if standing.is_idle(league.groups[0]):
        parts.append("It does not beat doing nothing.")
    if failing := [group.name for group in standing.agents if group.failed]:
        parts.append(f"Unranked, for failed seeds: {listed(failing)}.")
    if len(standing.leagues) > 1:
        parts.append(f"That is at {compact(league.budget)} steps; smaller budgets rank apart.")
    return " ".join(filter(None, parts))


def _lead(league: League) -> str:
    ranked = league.groups[: len(league.ranks)]
    if not ranked:
        return ""
    best = ranked[0]
    score = estimate(best, "return").text
    if len(ranked) == 1:
        return f"{best.name} scores {score}, with no rival."
    gap = number(best.mean("return") - ranked[1].mean("return"), best.mean("return"))
    if (fewest := min(group.summary["return"].count for group in ranked[:2])) < FEWEST_SEEDS:
        return (
            f"{best.name} has the highest mean, {score}, which is {gap} above {ranked[1].name}. "
            f"With {fewest} seed{'s' * (fewest > 1)}, that is too few to tell them apart."
        )
    if (leaders := league.ranks.count(1)) == 1:
        return (
            f"{best.name} leads with {score}, {gap} ahead of {ranked[1].name}, beyond seed noise."
        )
    return (
        f"A tie: the seeds cannot tell {listed([group.name for group in ranked[:leaders]])} "
        f"apart. {best.name} has the highest mean, {score}, by {gap}."
    )


def ranking(board: Board, standing: Standing) -> Table:
    timed = [group for group in standing.agents if group.summary["train_seconds"].count]
    machines = sorted({group.machine for group in timed} - {""})
    header = ["Rank", "Agent", "Seeds", *(SCORES[key] for key in board.scores)]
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
    for league in standing.leagues:
        holders = Counter(league.ranks)
        apart = f" at {compact(league.budget)}" * (league is not standing.leagues[0])
        ranks += [f"{rank}{'=' * (holders[rank] > 1)}{apart}" for rank in league.ranks]
        ranks += [""] * (len(league.groups) - len(league.ranks))
    everyone = [*standing.agents, *standing.references]
    lines = list(map(line, range(len(everyone)), ranks + [""] * len(everyone), everyone))
    return Table(standing.title, header, lines, _note(standing), 2).without_empty_columns()


def _worst_seed(group: Group) -> Cell:
    return plain(group.seeds["return"].min(), group) if len(group.seeds["seed"]) > 1 else Cell()


def _note(standing: Standing) -> str:
    about, agents = standing.about, standing.agents
    parts = [f"{about['episodes']} episodes."]
    if not math.isnan(about["random_return"]):
        top = f"{about['top_is']} {number(about['top_return'])}"
        top = "no best score is known" if math.isnan(about["top_return"]) else top
        zero, random = number(about["zero_return"]), number(about["random_return"])
        parts.append(f"References: zero {zero}, random {random}, {top}.")
    if any(0 < group.summary["return"].count < FEWEST_SEEDS for group in agents):
        parts.append(f"Fewer than {FEWEST_SEEDS} seeds are too few for an interval.")
    if any(map(standing.is_idle, agents)):
        parts.append(f"{IDLE_MARK} Does not beat doing nothing.")
    return " ".join(parts)
