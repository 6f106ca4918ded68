"""Writes a report's files: the page, the Markdown summary and each figure as a PDF."""

import re
from pathlib import Path

from shiftbench.suite.report.figures.canvas import picture
from shiftbench.suite.report.gallery import Gallery
from shiftbench.suite.report.loading import loaded
from shiftbench.suite.report.markdown import to_markdown
from shiftbench.suite.report.page import Shown, to_page
from shiftbench.suite.report.results import Results
from shiftbench.suite.store.folder import write_atomically


def write_report(results: Results | str | Path, folder: str | Path) -> None:
    """Writes index.html, leaderboard.md and figures/*.pdf into `folder`."""
    results = loaded(results)
    folder, gallery, shown = Path(folder), Gallery(results), list[Shown]()
    write_atomically(folder / "leaderboard.md", to_markdown(results.leaderboard).encode())
    plans, left_out = gallery.chosen()
    names: set[str] = set()
    for plan in plans:
        words = re.findall(r"[a-z0-9]+", f"{plan.place} {plan.title.split(':')[0]}".lower())
        name = "-".join(words)[:120]
        name += f"-{len(names)}" * (name in names)
        names.add(name)
        svg, pdf = picture(plan.draw)
        write_atomically(folder / "figures" / f"{name}.pdf", pdf)
        shown.append(Shown(plan, svg, f"figures/{name}.pdf"))
    # The figures of the report that this replaces would otherwise pass for current ones.
    page = folder / "index.html"
    linked = re.findall(
        rb'href="figures/([a-z0-9-]+)\.pdf"', page.read_bytes() if page.is_file() else b""
    )
    for name in set(map(bytes.decode, linked)) - names:
        (folder / "figures" / f"{name}.pdf").unlink(missing_ok=True)
    write_atomically(page, to_page(results, gallery, shown, left_out).encode())
