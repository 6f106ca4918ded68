"""The leaderboard in brief, on stdout."""

import rich.box
import rich.table
from rich.console import Console

from shiftbench.suite.report.leaderboard import METHOD
from shiftbench.suite.report.results import Results
from shiftbench.suite.report.tables import Table

MOST_LINES = 25
MOST_TABLES = 40

_SPARE = "Act FLOPs", "Worst tenth there", "Worst seed", "Worst tenth", "Normalised", "Steps"


def print_leaderboard(results: Results) -> None:
    """The answers come last, where a terminal leaves them in view."""
    console = Console(markup=False, emoji=False, highlight=False)
    leaderboard = results.own_leaderboard
    if not console.is_terminal:
        console.width = 200
    shown = leaderboard.tables[:MOST_TABLES]
    for table in shown:
        console.print(_drawn(_narrowed(table, console.width)))
        hidden = len(table.lines) - MOST_LINES
        if note := table.note + f" The report has {hidden:,} more lines." * (hidden > 0):
            console.print(note.strip(), "", sep="\n", style="dim")
    if (hidden := len(results.leaderboard.tables) - len(shown)) > 0:
        console.print(f"The report has {hidden:,} more tables.")
    console.print(METHOD, "", sep="\n", style="dim")
    for title, answer in leaderboard.answers[:MOST_TABLES]:
        console.print(f"{title}: {answer}")


def _narrowed(table: Table, width: int) -> Table:
    """Without the columns that matter least, until it fits or has none left to lose."""
    columns = zip(table.header, *table.texts[:MOST_LINES], strict=True)
    widths = {index: 2 + max(map(len, column)) for index, column in enumerate(columns)}
    for name in _SPARE:
        if name in table.header and sum(widths.values()) > width:
            del widths[table.header.index(name)]
    return table.with_columns(list(widths))


def _drawn(table: Table) -> rich.table.Table:
    drawn = rich.table.Table(
        title=table.title,
        title_justify="left",
        title_style="bold",
        box=rich.box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
        min_width=len(table.title),
    )
    for index, name in enumerate(table.header):
        drawn.add_column(name, justify="left" if index < table.labels else "right", overflow="fold")
    for line in table.lines[:MOST_LINES]:
        drawn.add_row(*(cell.text for cell in line))
    return drawn
