"""The leaderboard in brief, on stdout."""

import rich.box
import rich.table
from rich.console import Console

from shiftbench.suite.report.boards import METHOD, Table, boards
from shiftbench.suite.report.results import Results


def print_leaderboard(results: Results) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    for board in boards(results.rows):
        for ranking in board.rankings():
            console.print(_drawn(ranking))
        if board.scores:
            headline = "success" if "success" in board.scores else "return"
            sizes = board.grid(headline, "n_agents", "deploy_n")
            for grid in filter(None, [sizes, board.grid("return", *["obs_noise_var"] * 2)]):
                console.print(_drawn(grid, f"{board.title}: "))
    console.print(METHOD)


def _drawn(table: Table, prefix: str = "") -> rich.table.Table:
    drawn = rich.table.Table(
        title=prefix + table.title,
        title_justify="left",
        title_style="bold",
        box=rich.box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
        min_width=len(prefix + table.title),
    )
    for index, name in enumerate(table.header):
        drawn.add_column(name, justify="right" if index else "left", overflow="fold")
    for line in table.lines:
        drawn.add_row(*line)
    return drawn
