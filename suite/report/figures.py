"""Figures for the page, as SVG."""

import io
from itertools import cycle, product

import matplotlib as mpl
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from shiftbench.suite.report.boards import half_width

_STYLE = {
    **sns.axes_style("whitegrid"),
    "font.family": "DejaVu Sans",
    "svg.hashsalt": "shiftbench",
    "text.parse_math": False,
}


def return_against_noise(rows: pd.DataFrame, names: list[str]) -> bytes:
    """One line for each agent in `rows`. `names` lists all on the page, and fixes the colours."""
    looks = cycle(product("osD^v", sns.color_palette("colorblind")))
    look = dict(zip(names, looks, strict=False))
    levels = sorted(rows.obs_noise_var.unique())
    with mpl.rc_context(_STYLE):
        figure = Figure(figsize=(6, 3.2))
        axes = figure.subplots()
        handles = {}
        for name, seeds in rows.groupby("name"):
            returns = seeds.groupby("obs_noise_var")["return"]
            mean = returns.mean()
            marker, colour = look[name]
            handles[name] = axes.errorbar(
                [levels.index(level) for level in mean.index],
                mean,
                returns.agg(half_width),
                color=colour,
                marker=marker,
                markersize=4,
                capsize=3,
                linestyle="--" if seeds.budget.isna().all() else "-",
            )
        axes.set_xticks(range(len(levels)), [f"{level:g}" for level in levels])
        axes.set(xlabel="Variance of observation noise", ylabel="Return")
        axes.legend(
            handles.values(), handles, frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
        )
        sns.despine(figure)
        drawn = io.BytesIO()
        figure.savefig(drawn, format="svg", bbox_inches="tight", metadata={"Date": None})
    return drawn.getvalue()
