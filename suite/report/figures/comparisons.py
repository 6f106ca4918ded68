"""Figures that set agents side by side."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

from shiftbench.suite.core.quantities import compact
from shiftbench.suite.report.boards import SCORES, Group, natural
from shiftbench.suite.report.figures.canvas import Looks, legend, wrapped
from shiftbench.suite.report.statistics import pareto_front, profile
from shiftbench.suite.report.tables import Table

COMPACT = FuncFormatter(lambda value, _: compact(value))


def under_shift(
    look: Looks, name: str, series: dict[str, dict[str, Group]], figure: Figure
) -> None:
    """Return against one shift's strength. Each agent's groups are keyed by that, as text."""
    levels = sorted(
        {level for met in series.values() for level in met}, key=lambda x: natural(f"={x}")
    )
    axes, lines = figure.subplots(), {}
    for agent, met in series.items():
        groups = [met[level] for level in levels if level in met]
        lines[agent] = axes.errorbar(
            [place for place, level in enumerate(levels) if level in met],
            [group.mean("return") for group in groups],
            [group.margin["return"] for group in groups],
            capsize=3,
            markersize=4,
            linestyle="--" if groups[0].is_reference else "-",
            **look[agent],
        )
    every = -(-len(levels) // 8)
    axes.set_xticks(range(0, len(levels), every), levels[::every])
    axes.set(xlabel=name, ylabel="Return")
    legend(axes, lines)


def sizes(tables: dict[str, Table], figure: Figure) -> None:
    """Heatmaps of train N by deploy M, from the tables of `robustness.by_size`."""
    first = next(iter(tables.values()))
    width = len(tables) * (1 + 0.6 * (len(first.header) - 2))
    figure.set_size_inches(max(width, 3), 0.6 + 0.3 * len(first.lines))
    panels = figure.subplots(1, len(tables), squeeze=False, gridspec_kw={"wspace": 0.05})[0]
    names = [f"{wrapped(line[0].text)}, N = {line[1].text}" for line in first.lines]
    for axes, (score, table) in zip(panels, tables.items(), strict=True):
        sns.heatmap(
            np.array([[cell.order for cell in line[2:]] for line in table.lines]),
            ax=axes,
            cmap="rocket_r" if score == "collisions" else "mako_r",
            **({"vmin": 0, "vmax": 1} if score == "success" else {}),
            annot=len(first.header) < 15,
            annot_kws={"size": 8},
            fmt=".2f",
            cbar=False,
            xticklabels=[name.removeprefix("M = ") for name in table.header[2:]],
            yticklabels=names if axes is panels[0] else False,
        )
        axes.tick_params("y", labelrotation=0)
        axes.set(title=SCORES[score], xlabel="Deployed size M")


def costs(look: Looks, groups: list[Group], named: list[Group], figure: Figure) -> None:
    """Each machine has its own panel of times. Agents beyond `named` are small dots."""
    panels = [("train_flops", "Training FLOPs", groups), ("act_flops", "FLOPs a decision", groups)]
    machines = sorted({g.machine for g in groups if g.summary["train_seconds"].count} - {""})
    for machine in machines[:3]:
        where = f"\n{wrapped(machine)}" * (len(machines) > 1)
        own = [group for group in groups if group.machine == machine]
        panels.append(("train_seconds", f"Training seconds{where}", own))
    figure.set_size_inches(2.9 * len(panels), 2.8)
    handles, row = {}, figure.subplots(1, len(panels), sharey=True, gridspec_kw={"wspace": 0.1})
    for axes, (cost, title, members) in zip(row, panels, strict=True):
        members = [group for group in members if group.mean(cost) > 0]
        x, y = (np.array([group.mean(key) for group in members]) for key in (cost, "return"))
        front = pareto_front(x, y)
        (handles["Pareto front"],) = axes.step(x[front], y[front], where="post", color="0.6")
        axes.plot(x, y, ".", color="0.7", markersize=3)
        for g in (group for group in named if group in members):
            handles[g.name] = axes.errorbar(
                g.mean(cost), g.mean("return"), g.margin["return"], linestyle="", **look[g.name]
            )
        if len(x) and x.max() > 30 * x.min():
            axes.set_xscale("log")
            axes.xaxis.set(major_locator=LogLocator(numticks=4), minor_locator=LogLocator(subs=[]))
        else:
            axes.set_xlim(0, 1.1 * max(x, default=1))
            axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.xaxis.set_major_formatter(COMPACT)
        axes.set(xlabel=title)
    row[0].set(ylabel="Return")
    legend(row[-1], handles)


def ablation(look: Looks, groups: list[Group], figure: Figure) -> None:
    """Each variant's seeds, mean and interval."""
    figure.set_size_inches(5, 0.7 + 0.36 * len(groups))
    axes = figure.subplots()
    for place, group in enumerate(groups):
        seeds = group.seeds["return"]
        axes.plot(seeds, np.full(len(seeds), place), "|", color="0.55")
        axes.errorbar(group.mean("return"), place, xerr=group.margin["return"], **look[group.name])
    axes.set_yticks(range(len(groups)), [wrapped(group.name) for group in groups])
    axes.set(xlabel="Return", ylim=(len(groups) - 0.5, -0.5))


def profiles(look: Looks, scores: dict[str, list[np.ndarray]], figure: Figure) -> None:
    values = np.concatenate([seeds for tasks in scores.values() for seeds in tasks])
    thresholds = np.linspace(max(values.min(), -1) - 0.02, values.max() + 0.02, 200)
    axes, lines = figure.subplots(), {}
    for name, tasks in scores.items():
        (lines[name],) = axes.plot(
            thresholds, profile(tasks, thresholds), markevery=25, markersize=4, **look[name]
        )
    axes.set(xlabel="Normalised score", ylabel="Share of runs above it")
    legend(axes, lines)


def learning(look: Looks, curves: dict[str, pd.DataFrame], figure: Figure) -> None:
    """Each agent's training return by steps, with one column a seed."""
    axes, lines = figure.subplots(), {}
    for name, seeds in curves.items():
        (lines[name],) = axes.plot(seeds.mean(axis=1), markevery=10, markersize=4, **look[name])
        edges = seeds.min(axis=1), seeds.max(axis=1)
        axes.fill_between(seeds.index, *edges, color=look[name]["color"], alpha=0.12, linewidth=0)
    means = np.abs(np.concatenate([seeds.mean(axis=1) for seeds in curves.values()]))
    if np.nanmax(means) > 1e5:
        axes.set_yscale("symlog")
        axes.yaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_major_formatter(COMPACT)
    axes.set(xlabel="Training steps", ylabel="Return while exploring")
    legend(axes, lines)
