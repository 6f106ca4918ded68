"""Figures for the page, as SVG."""

import io
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, product
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shiftbench.suite.report.boards import compact, half_width
from shiftbench.suite.report.convergence import THEOREM_EXPONENT

MOST_COORDINATES = 12

_STYLE = {
    **sns.axes_style("whitegrid"),
    "font.family": "DejaVu Sans",
    "svg.hashsalt": "shiftbench",
    "text.parse_math": False,
}

Looks = dict[str, dict[str, Any]]


def looks(names: list[str]) -> Looks:
    """One colour and marker for each agent, throughout a page."""
    styles = cycle(product("osD^v", sns.color_palette("colorblind")))
    return {
        name: {"marker": marker, "color": colour, "markersize": 4}
        for name, (marker, colour) in zip(names, styles, strict=False)
    }


def return_against_noise(rows: pd.DataFrame, look: Looks) -> bytes:
    levels = sorted(rows.obs_noise_var.unique())
    with _canvas(6, 3.2) as canvas:
        axes, lines = canvas.figure.subplots(), {}
        for name, seeds in rows.groupby("name"):
            returns = seeds.groupby("obs_noise_var")["return"]
            places = [levels.index(level) for level in returns.groups]
            dashes = "--" if seeds.budget.isna().all() else "-"
            lines[name] = axes.errorbar(
                places, returns.mean(), returns.agg(half_width), capsize=3, ls=dashes, **look[name]
            )
        axes.set_xticks(range(len(levels)), [f"{level:g}" for level in levels])
        axes.set(xlabel="Variance of observation noise", ylabel="Return")
        _legend(axes, lines)
    return canvas.svg


def optimality_gap(gaps: dict[str, pd.Series], look: Looks) -> bytes:
    """Each series is a gap by steps."""
    with _canvas(6, 3.6) as canvas:
        axes = canvas.figure.subplots()
        lines = {name: axes.plot(gap[gap > 0], **look[name])[0] for name, gap in gaps.items()}
        best = min(gaps.values(), key=lambda gap: gap.iloc[-1])
        slope = abs(best.iloc[-1]) * (best.index / best.index[-1]) ** THEOREM_EXPONENT
        (lines["slope of Theorem 4.9"],) = axes.plot(best.index, slope, "k:")
        axes.set(xscale="log", yscale="log", xlabel="Training steps", ylabel="Cost above optimum")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
        _legend(axes, lines)
    return canvas.svg


def attributions(table: pd.DataFrame) -> bytes:
    """A beeswarm of the last Shapley values, and a heatmap of their mean size over training."""
    sizes = table.assign(size=table.shapley.abs()).pivot_table("size", "coordinate", "steps")
    sizes = sizes.nlargest(MOST_COORDINATES, sizes.columns[-1])
    last = table[(table.steps == sizes.columns[-1]) & table.coordinate.isin(sizes.index)]
    with _canvas(10, 1.4 + 0.3 * max(len(sizes), 5)) as canvas:
        left, right = canvas.figure.subplots(1, 2, sharey=True)
        jitter = np.random.default_rng(0).uniform(0.25, 0.75, len(last))
        dots = left.scatter(
            last.shapley,
            sizes.index.get_indexer(last.coordinate) + jitter,
            c=last.groupby("coordinate").value.rank(pct=True),
            s=12,
            cmap="coolwarm",
        )
        canvas.figure.colorbar(dots, label="The coordinate, low to high", ticks=[])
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
    return canvas.svg


def anchors(path: np.ndarray) -> bytes:
    """SKARL's anchors, shaped (curve point, anchor, latent), on their two principal axes."""
    points = path.reshape(-1, path.shape[-1])
    points = np.pad(points - points.mean(0), ((0, 0), (0, 2)))
    _, directions = np.linalg.eigh(points.T @ points)
    x, y = (points @ directions[:, :-3:-1]).T.reshape(2, *path.shape[:2])
    with _canvas(4.6, 3.2) as canvas:
        axes = canvas.figure.subplots()
        earlier = axes.scatter(x[:-1], y[:-1], s=5, color="0.8", rasterized=True)
        final = axes.scatter(x[-1], y[-1], s=16, color=sns.color_palette("colorblind")[0])
        axes.set(xlabel="First principal axis", ylabel="Second principal axis")
        _legend(axes, {"final": final, "earlier": earlier})
    return canvas.svg


@dataclass
class _Canvas:
    figure: Figure
    svg: bytes = b""


@contextmanager
def _canvas(width: float, height: float) -> Iterator[_Canvas]:
    """The style must hold until the figure is saved, which is when its text is laid out."""
    with mpl.rc_context(_STYLE):
        canvas, drawn = _Canvas(Figure(figsize=(width, height))), io.BytesIO()
        yield canvas
        sns.despine(canvas.figure)
        canvas.figure.savefig(drawn, format="svg", bbox_inches="tight", metadata={"Date": None})
        canvas.svg = drawn.getvalue()


def _legend(axes: Axes, handles: dict[str, Any]) -> None:
    names = [textwrap.fill(name, 36) for name in handles]
    axes.legend(handles.values(), names, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
