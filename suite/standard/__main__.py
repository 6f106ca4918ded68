"""`python -m shiftbench.suite.standard REPORTS [RESULTS...]`, which `make publish` runs."""

import sys
from pathlib import Path

from shiftbench.suite.report.loading import load
from shiftbench.suite.report.publishing import write_report
from shiftbench.suite.report.spreadsheets import to_csv
from shiftbench.suite.standard.table import finished, publishable, replacing
from shiftbench.suite.standard.verdict_page import to_verdict_page
from shiftbench.suite.store.folder import write_atomically


def publish(reports: Path, *folders: Path) -> None:
    """Adds the folders' results to the table. The pages are then made from the table alone."""
    table = reports / "standard.csv"
    if folders:
        new = publishable(load(*folders))
        rows = replacing(load(table).rows if table.exists() else new, new)
    else:
        rows = load(table).rows
    write_atomically(table, to_csv(finished(rows)))
    published = load(table)
    write_report(published, reports)
    write_atomically(reports / "verdicts.md", to_verdict_page(published.rows).encode())


if __name__ == "__main__":
    publish(*map(Path, sys.argv[1:]))
