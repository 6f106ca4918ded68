"""Figures of what particular agents and tasks record in training."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from shiftbench.suite.core.quantities import compact
from shiftbench.suite.report.convergence import THEOREM_EXPONENT
from shiftbench.suite.report.figures.canvas import Styles, legend

MOST_COORDINATES = 12


def optimality_gap(styles: Styles, gaps: dict[str, pd.Series], figure: Figure) -> None:
    """Each agent's cost above the optimum against training steps, beside the theorem's slope."""
    figure.set_size_inches(6, 3.6)
    axes = figure.subplots()
    lines = {
        name: axes.plot(gap[gap > 0], markersize=3, **styles[name])[0] for name, gap in gaps.items()
    }
    best = min(gaps.values(), key=lambda gap: gap.iloc[-1])
    slope = abs(best.iloc[-1]) * (best.index / best.index[-1]) ** THEOREM_EXPONENT
    (lines["slope of Theorem 4.9"],) = axes.plot(best.index, slope, "k:")
    axes.set(xscale="log", yscale="log", xlabel="Training steps", ylabel="Cost above optimum")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    legend(axes, lines)


def attributions(table: pd.DataFrame, figure: Figure) -> None:
    """A beeswarm of the last Shapley values, and a heatmap of their mean size over training."""
    sizes = table.assign(size=table.shapley.abs()).pivot_table("size", "coordinate", "steps")
    sizes = sizes.nlargest(MOST_COORDINATES, sizes.columns[-1])
    last = table[(table.steps == sizes.columns[-1]) & table.coordinate.isin(sizes.index)]
    figure.set_size_inches(10, 1.4 + 0.3 * max(len(sizes), 5))
    left, right = figure.subplots(1, 2, sharey=True)
    jitter = np.random.default_rng(0).uniform(0.25, 0.75, len(last))
    dots = left.scatter(
        last.shapley,
        sizes.index.get_indexer(last.coordinate) + jitter,
        c=last.groupby("coordinate").value.rank(pct=True),
        s=12,
        cmap="coolwarm",
    )
    figure.colorbar(dots, label="The coordinate, low to high", ticks=[])
    left.set(xlabel="Shapley value under the final critic")
    sns.heatmap(
        (sizes / sizes.sum()).rename(columns=compact),
        ax=right,
        cmap="mako_r",
        xticklabels=max(len(sizes.columns) // 5, 1),
        yticklabels=False,
        rasterized=True,
        cbar_kws={"label": "Share of mean |Shapley value|"},
    )
    right.set(xlabel="Training steps", ylabel="")
    left.set_yticks(np.arange(len(sizes)) + 0.5, sizes.index)


def anchors(path: np.ndarray, figure: Figure) -> None:
    """SKARL's anchors, shaped (curve point, anchor, latent), on their two principal axes."""
    points = path.reshape(-1, path.shape[-1])
    points = np.pad(points - points.mean(0), ((0, 0), (0, 2)))
    _, directions = np.linalg.eigh(points.T @ points)
    x, y = (points @ directions[:, :-3:-1]).T.reshape(2, *path.shape[:2])
    figure.set_size_inches(4.6, 3.2)
    axes = figure.subplots()
    earlier = axes.scatter(x[:-1], y[:-1], s=5, color="0.8", rasterized=True)
    final = axes.scatter(x[-1], y[-1], s=16, color=sns.color_palette("colorblind")[0])
    axes.set(xlabel="First principal axis", ylabel="Second principal axis")
    legend(axes, {"final": final, "earlier": earlier})
