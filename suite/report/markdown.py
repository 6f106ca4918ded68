"""The leaderboard in brief, as Markdown."""

import re

from shiftbench.suite.report.leaderboard import METHOD, Leaderboard
from shiftbench.suite.report.tables import Table


def to_markdown(leaderboard: Leaderboard) -> str:
    answers = [f"- **{escape(title)}:** {escape(text)}" for title, text in leaderboard.answers]
    parts = ["# shiftbench leaderboard", "\n".join(answers), METHOD]
    if leaderboard.failures:
        parts += "## Failed runs", "\n".join(f"- Run: {escape(x)}" for x in leaderboard.failures)
    return "\n\n".join([*parts, *map(markdown_table, leaderboard.tables)]) + "\n"


def markdown_table(table: Table) -> str:
    rule = ["---" if index < table.labels else "--:" for index in range(len(table.header))]
    lines = [map(escape, table.header), rule, *(map(escape, line) for line in table.texts)]
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, [f"## {escape(table.title)}", body, escape(table.note)]))


def escape(text: str) -> str:
    """Escapes markup, HTML, mathematics and links. An underscore inside a word needs none."""
    text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", text)
