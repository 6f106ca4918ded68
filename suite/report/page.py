"""The report: one self-contained HTML page."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import jinja2

from shiftbench.suite.folder import write_atomically
from shiftbench.suite.report.boards import METHOD, Board, boards
from shiftbench.suite.report.figures import return_against_noise
from shiftbench.suite.report.results import Results


def write_page(results: Results, path: Path) -> None:
    rows = results.rows
    found = boards(rows)
    names = sorted({name for board in found for name in board.rows.name})
    failed = rows[rows.status == "failed"].drop_duplicates(["run", "label", "error"])
    machines = rows[["device", "jaxlib"]].dropna().drop_duplicates()
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    page = templates.get_template("page.html").render(
        sections=[_section(board, names) for board in found],
        failures=failed.to_dict("records"),
        machines=machines.to_dict("records"),
        method=METHOD,
    )
    write_atomically(path, page.encode())


def _section(board: Board, names: list[str]) -> dict[str, Any]:
    sizes = [board.grid(score, "n_agents", "deploy_n") for score in board.scores]
    figures = {
        f"Return against noise{f', trained with {n} agents' if board.swarm else ''}": b64encode(
            return_against_noise(rows, names)
        ).decode()
        for n, rows in board.varying("obs_noise_var").groupby("train_n")
    }
    return {
        "title": board.title,
        "rankings": list(board.rankings()),
        "sizes": list(filter(None, sizes)),
        "noise": board.grid("return", "obs_noise_var", "obs_noise_var"),
        "figures": figures,
        "others": board.other_conditions(),
    }
