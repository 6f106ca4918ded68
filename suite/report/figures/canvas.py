"""The style that all figures share."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterable
from itertools import cycle, product
from typing import Any, NamedTuple

import matplotlib as mpl
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shiftbench.suite.report.boards import natural
from shiftbench.suite.store import references

_STYLE = {
    **sns.axes_style("whitegrid"),
    "font.family": "DejaVu Sans",
    "grid.color": "0.9",
    "pdf.fonttype": 42,
    "svg.hashsalt": "shiftbench",
    "text.parse_math": False,
}
_PALETTE = [colour for index, colour in enumerate(sns.color_palette("colorblind")) if index != 7]

# A built-in agent has its colour in every report. The two tracks never share a figure.
_TRACKS = (
    ("skarl", "deepsets", "vdn", "qmix", "qplex", "mfrl", "mappo"),
    ("rsa2c-kme", "rsa2c-cme", "advanced-ac", "sac", "ppo", "rkhs-ac"),
)

Styles = dict[str, dict[str, Any]]
Drawing = Callable[[Figure], None]


class Picture(NamedTuple):
    svg: bytes
    pdf: bytes


def agent_styles(names: Iterable[str]) -> Styles:
    """One colour and marker for each agent, throughout a report."""
    marks = list(zip("osD^v<>", _PALETTE, strict=False))
    found = {name: style for track in _TRACKS for name, style in zip(track, marks, strict=False)}
    grey = (0.5,) * 3
    found |= {name: (marker, grey) for name, marker in zip(references.AGENTS, "*x+", strict=True)}
    spare = cycle(product("PXphd", _PALETTE[-2:] + _PALETTE[:-2]))
    found |= {name: next(spare) for name in sorted(set(names) - set(found), key=natural)}
    return {name: {"marker": marker, "color": colour} for name, (marker, colour) in found.items()}


def picture(draw: Drawing) -> Picture:
    """Draws a figure and saves it, all under the shared style, since saving lays out the text."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure, svg, pdf = Figure(figsize=(6, 3.2)), io.BytesIO(), io.BytesIO()
        draw(figure)
        sns.despine(figure)
        box = figure.get_tightbbox().padded(0.05)
        figure.savefig(svg, format="svg", bbox_inches=box, metadata={"Date": None})
        figure.savefig(pdf, format="pdf", bbox_inches=box, metadata={"CreationDate": None})
    return Picture(svg.getvalue(), pdf.getvalue())


def legend(axes: Axes, handles: dict[str, Any]) -> None:
    names = [wrapped(name) for name in handles]
    axes.legend(handles.values(), names, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def wrapped(name: str) -> str:
    return textwrap.fill(name, 36, max_lines=2, placeholder="...")
