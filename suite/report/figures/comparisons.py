"""Figures that set agents side by side."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

from shiftbench.suite.core.quantities import compact
from shiftbench.suite.report.boards import Group, score_title
from shiftbench.suite.report.figures.canvas import Styles, legend, wrapped
from shiftbench.suite.report.settings import Value, shown, value_order
from shiftbench.suite.report.sizes import Transfer, deployed_sizes
from shiftbench.suite.report.statistics import pareto_front, profile

COMPACT = FuncFormatter(lambda value, _: compact(value))


Sweep = dict[Value, Group]
"""One agent's groups by the value of one shift or task option, the trained value among them."""


def under_shift(styles: Styles, name: str, series: dict[str, Sweep], figure: Figure) -> None:
    """Each agent's return against the value of one shift or task option."""
    levels = sorted({level for met in series.values() for level in met}, key=value_order)
    trained = {level for met in series.values() for level, g in met.items() if not g.shift}
    labels = [f"{shown(x)} (trained)" if x in trained else shown(x) for x in levels]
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
            **styles[agent],
        )
    every = -(-len(levels) // 8)
    axes.set_xticks(range(0, len(levels), every), labels[::every])
    axes.set(xlabel=name, ylabel="Return")
    legend(axes, lines)


def sizes(lines: list[Transfer], scores: list[str], figure: Figure) -> None:
    """For each score, a heatmap with the trained sizes down and the deployed sizes across."""
    deployed = deployed_sizes(lines)
    width = len(scores) * (1 + 0.6 * len(deployed))
    figure.set_size_inches(max(width, 3), 0.6 + 0.3 * len(lines))
    panels = figure.subplots(1, len(scores), squeeze=False, gridspec_kw={"wspace": 0.05})[0]
    names = [f"{wrapped(line.name)}, N = {line.train_n}" for line in lines]
    for axes, score in zip(panels, scores, strict=True):
        means = [{m: group.mean(score) for m, group in line.by_size.items()} for line in lines]
        sns.heatmap(
            pd.DataFrame(means, columns=deployed).to_numpy(),
            ax=axes,
            cmap="rocket_r" if score == "collisions" else "mako_r",
            **({"vmin": 0, "vmax": 1} if score == "success" else {}),
            annot=len(deployed) < 13,
            annot_kws={"size": 8},
            fmt=".2f",
            cbar=False,
            xticklabels=deployed,
            yticklabels=names if axes is panels[0] else False,
        )
        axes.tick_params("y", labelrotation=0)
        axes.set(title=score_title(score), xlabel="Deployed size M")


def costs(styles: Styles, groups: list[Group], named: list[Group], figure: Figure) -> None:
    """Return against each cost, with a panel of times a machine. Only `named` are in the legend."""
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
                g.mean(cost), g.mean("return"), g.margin["return"], linestyle="", **styles[g.name]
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


def ablation(styles: Styles, groups: list[Group], figure: Figure) -> None:
    """Each variant's seeds, mean and interval."""
    figure.set_size_inches(5, 0.7 + 0.36 * len(groups))
    axes = figure.subplots()
    for place, group in enumerate(groups):
        seeds = group.seeds["return"]
        axes.plot(seeds, np.full(len(seeds), place), "|", color="0.55")
        axes.errorbar(
            group.mean("return"), place, xerr=group.margin["return"], **styles[group.name]
        )
    axes.set_yticks(range(len(groups)), [wrapped(group.name) for group in groups])
    axes.set(xlabel="Return", ylim=(len(groups) - 0.5, -0.5))


def profiles(styles: Styles, scores: dict[str, list[np.ndarray]], figure: Figure) -> None:
    """Performance profiles: the share of each agent's runs above each normalised score."""
    values = np.concatenate([seeds for tasks in scores.values() for seeds in tasks])
    thresholds = np.linspace(max(values.min(), -1) - 0.02, values.max() + 0.02, 200)
    axes, lines = figure.subplots(), {}
    for name, tasks in scores.items():
        (lines[name],) = axes.plot(
            thresholds, profile(tasks, thresholds), markevery=25, markersize=4, **styles[name]
        )
    axes.set(xlabel="Normalised score", ylabel="Share of runs above it")
    legend(axes, lines)


def learning(styles: Styles, curves: dict[str, pd.DataFrame], figure: Figure) -> None:
    """Each agent's training return by steps, with one column a seed."""
    axes, lines = figure.subplots(), {}
    for name, seeds in curves.items():
        (lines[name],) = axes.plot(seeds.mean(axis=1), markevery=10, markersize=4, **styles[name])
        edges = seeds.min(axis=1), seeds.max(axis=1)
        axes.fill_between(seeds.index, *edges, color=styles[name]["color"], alpha=0.12, linewidth=0)
    means = np.abs(np.concatenate([seeds.mean(axis=1) for seeds in curves.values()]))
    if np.nanmax(means) > 1e5:
        axes.set_yscale("symlog")
        axes.yaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_major_formatter(COMPACT)
    axes.set(xlabel="Training steps", ylabel="Return while exploring")
    legend(axes, lines)
