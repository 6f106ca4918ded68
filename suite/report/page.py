"""The report as one self-contained HTML page."""

import json
import math
from base64 import b64encode
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup, escape

from shiftbench.suite.report import under_shift
from shiftbench.suite.report.boards import SCORES, Board, Group, Standing
from shiftbench.suite.report.commands import without_seeds
from shiftbench.suite.report.convergence import convergence_table
from shiftbench.suite.report.gallery import MOST_AGENTS, FigurePlan, Gallery
from shiftbench.suite.report.leaderboard import METHOD
from shiftbench.suite.report.results import Results
from shiftbench.suite.report.rows import machines
from shiftbench.suite.report.sizes import size_table
from shiftbench.suite.report.tables import Cell

MOST_FAILURES = 50

_SEED_COLUMNS = *SCORES, "normalised", "worst_tenth", "train_seconds"


class Shown(NamedTuple):
    """A figure that has been drawn."""

    plan: FigurePlan
    svg: bytes
    pdf: str
    """The path of the PDF, relative to the page."""


class Sources:
    """The seeds, configuration and command behind each number. Shared text is kept once."""

    def __init__(self, results: Results) -> None:
        self._configs = {entry.run: entry.config for _, entry in results.entries}
        self._groups: dict[Group, int] = {}
        self._texts: dict[str, int] = {}

    def cell(self, cell: Cell) -> Markup:
        """A cell's HTML, which is built here to spare the template a macro call for each."""
        attributes = "" if math.isnan(cell.order) else f' data-v="{cell.order:.6g}"'
        if cell.badness > 0.02:
            attributes += f' style="--bad:{cell.badness:.2f}"'
        if cell.source is None or not cell.text:
            return Markup(f"<td{attributes}>{escape(cell.text)}</td>")
        number = self._groups.setdefault(cell.source, len(self._groups))
        return Markup(f'<td{attributes}><button value="{number}">{escape(cell.text)}</button></td>')

    def as_json(self) -> Markup:
        """The sources of all the cells so far, so call it after the last cell."""
        groups = list(map(self._described, self._groups))
        data = {"columns": _SEED_COLUMNS, "groups": groups, "texts": list(self._texts)}
        return Markup(json.dumps(data, separators=(",", ":")).replace("<", r"\u003c"))

    def _described(self, group: Group) -> list[Any]:
        about, config = group.about, self._configs.get(group.about["run"])
        command = without_seeds(about["command"]) if isinstance(about["command"], str) else ""
        head, word, tail = command.rpartition(" --set 'deploy=")
        attack = f", attacked by {used}" if isinstance(used := about.get("attack"), str) else ""
        texts = [
            f"{group.name} on {about['task']}",
            f"{group.shift or 'As trained'}, {group.episodes} {about['split']} episodes{attack}",
            config.model_dump_json() if config else "",
            head,
            word + tail,
        ]
        columns = [
            [float(f"{x:.5g}") if math.isfinite(x) else None for x in group.seeds[key].tolist()]
            if group.summary[key].count
            else 0
            for key in _SEED_COLUMNS
        ]
        numbers = [self._texts.setdefault(text, len(self._texts)) for text in texts]
        return [numbers, group.seeds["seed"].tolist(), columns]


def to_page(results: Results, gallery: Gallery, shown: list[Shown], left_out: int) -> str:
    leaderboard, figures = results.leaderboard, defaultdict(list)
    for each in shown:
        figures[each.plan.place].append(each)

    def section(board: Board, standing: Standing) -> dict[str, Any]:
        own = [x for x in figures[standing.title] if x.plan.kind != "sizes"]
        has_gap = any(each.plan.kind == "gap" for each in own)
        gaps = gallery.series(standing.agents[:MOST_AGENTS], "optimality_gap") if has_gap else {}
        return {
            "title": standing.title,
            "answer": leaderboard.answer(board, standing),
            "rankings": leaderboard.rank_tables(board, standing),
            "overview": under_shift.overview(board, standing),
            "conditions": under_shift.by_condition(board, standing),
            "convergence": gaps and convergence_table(gaps),
            "figures": [each for each in own if each.plan.kind != "inside"],
            "diagnostics": [each for each in own if each.plan.kind == "inside"],
        }

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters["base64"] = lambda content: b64encode(content).decode()
    return templates.get_template("page.html").render(
        boards=[
            {
                "standings": [section(board, standing) for standing in board.standings],
                "title": board.title,
                "sizes": list(filter(None, (size_table(board, k) for k in board.scores))),
                "figures": [x for x in figures[board.title] if x.plan.kind == "sizes"],
            }
            for board in leaderboard.boards
        ],
        contests=[
            (contest.table(), contest.pairs(), figures[f"overall {number}"])
            for number, contest in enumerate(leaderboard.contests, 1)
        ],
        failures=leaderboard.failures,
        most_failures=MOST_FAILURES,
        machines=machines(results.rows.dropna(subset="device")).unique().tolist(),
        method=METHOD,
        most_agents=MOST_AGENTS,
        left_out=left_out,
        sources=Sources(results),
    )
