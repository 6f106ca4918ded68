"""The report: one self-contained HTML page."""

from base64 import b64encode
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from shiftbench.suite.folder import write_atomically
from shiftbench.suite.report import figures
from shiftbench.suite.report.boards import METHOD, Board, boards
from shiftbench.suite.report.convergence import convergence_table
from shiftbench.suite.report.results import Results

MOST_RUN_FIGURES = 8


def write_page(results: Results, path: Path) -> None:
    rows = results.rows
    found = boards(rows)
    look = figures.looks(sorted({name for board in found for name in board.rows.name}))
    failed = rows[rows.status == "failed"].drop_duplicates(["run", "label", "error"])
    machines = rows[["device", "jaxlib"]].dropna().drop_duplicates()
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters["base64"] = lambda content: b64encode(content).decode()
    page = templates.get_template("page.html").render(
        sections=[_section(results, board, look) for board in found],
        failures=failed.to_dict("records"),
        machines=machines.to_dict("records"),
        method=METHOD,
        most_run_figures=MOST_RUN_FIGURES,
    )
    write_atomically(path, page.encode())


def _section(results: Results, board: Board, look: figures.Looks) -> dict[str, Any]:
    sizes = [board.grid(score, "n_agents", "deploy_n") for score in board.scores]
    noise_figures = {
        f"Return against noise{board.size(n)}": figures.return_against_noise(rows, look)
        for n, rows in board.varying("obs_noise_var").groupby("train_n")
    }
    trained = board.rows[board.rows.train_steps.notna()].drop_duplicates(["name", "run"])
    gaps = _gaps(results, trained)
    medians = {name: seeds.median(axis=1) for name, seeds in gaps.items()}
    return {
        "title": board.title,
        "rankings": list(board.rankings()),
        "sizes": list(filter(None, sizes)),
        "noise": board.grid("return", "obs_noise_var", "obs_noise_var"),
        "noise_figures": noise_figures,
        "others": board.other_conditions(),
        "convergence": gaps and convergence_table(gaps),
        "gap_figure": gaps and figures.optimality_gap(medians, look),
        "run_figures": dict(islice(_run_figures(results, board, trained), MOST_RUN_FIGURES)),
    }


def _gaps(results: Results, trained: pd.DataFrame) -> dict[str, pd.DataFrame]:
    if "optimality_gap" not in results.curves:
        return {}
    curves = results.curves.dropna(subset="optimality_gap").merge(trained[["name", "run"]])
    return {
        name: seeds.pivot_table("optimality_gap", "steps", "run")
        for name, seeds in curves.groupby("name")
    }


def _run_figures(
    results: Results, board: Board, trained: pd.DataFrame
) -> Iterator[tuple[str, bytes]]:
    """Figures of single runs, from the first seed of each line."""
    for row in trained.drop_duplicates(["name", "train_n"]).itertuples():
        traces, which = results.traces(run=row.run), f"{row.name}{board.size(row.train_n)}"
        if "shapley" in traces:
            drawn = figures.attributions(results.attributions(run=row.run))
            yield f"Attributions of {which}, seed {row.seed}", drawn
        if "anchors" in traces:
            yield f"Anchors of {which}, seed {row.seed}", figures.anchors(traces["anchors"])
