"""The verdicts on the papers' claims, as Markdown."""

from math import isinf

import pandas as pd

from shiftbench.suite.report.markdown import markdown_table
from shiftbench.suite.report.tables import Cell, Table
from shiftbench.suite.standard import rsa2c_claims, skarl_claims
from shiftbench.suite.standard.judging import Claim, Criterion, Finding, overall

CLAIMS = [*skarl_claims.CLAIMS, *rsa2c_claims.CLAIMS]
CONSTANTS = "Our defaults", "The paper's constants"

_INTRODUCTION = """\
# Do the papers' claims hold?

`make publish` writes this page from [standard.csv](standard.csv), where each row has the command
that reproduces it.

A criterion **holds** if its 95% interval over seeds lies inside the range that the claim needs, and
**does not hold** if it lies outside. Otherwise we **cannot tell**. A claim needs all its criteria.
There are 20 seeds on Pendulum and 5 elsewhere, or 3 where a run takes over 10 minutes. The metrics
and margins were fixed before these seeds ran, though with the scores of other seeds in view.

These are verdicts on our implementations and tasks, and not on the authors' code.

- The swarm tasks are [our own definitions](../docs/tasks.md), since the SKARL paper omits its
  rewards and observations. Our returns cannot be compared with its rewards.
- Swarms train for 160,000 steps, and the paper's for 2,000,000.
- Neither method learns well as printed. Our defaults [depart from both papers](../docs/agents.md).
  The baselines keep their tuned defaults in both columns."""


def to_verdict_page(rows: pd.DataFrame) -> str:
    summary, sections = [], []
    for claim in CLAIMS:
        tried = [False, True] if claim.paper_n else [False]
        columns = [claim.findings(rows, printed) for printed in tried]
        verdicts = [*map(_summary, columns), "not tried"][:2]
        summary.append([Cell(text) for text in (claim.title, *verdicts)])
        sections.append(_details(claim, columns))
    tables = [Table("In brief", ["Claim", *CONSTANTS], summary, labels=3), *sections]
    return "\n\n".join([_INTRODUCTION, *map(markdown_table, tables)]) + "\n"


def _summary(findings: list[Finding]) -> str:
    unrun = any(finding.note == "not run" for finding in findings)
    return overall(findings) + " (not run)" * (unrun and overall(findings) == "cannot tell")


def _details(claim: Claim, columns: list[list[Finding]]) -> Table:
    lines = [
        [Cell(text) for text in (criterion.name, _needed(criterion), *map(_found, findings))]
        for criterion, *findings in zip(claim.criteria, *columns, strict=True)
    ]
    header = [f"On {claim.task}", "Needs", *CONSTANTS[: len(columns)]]
    note = f"Metric: {claim.metric} The paper's figure: {claim.paper}"
    return Table(claim.title, header, lines, note, labels=len(header))


def _needed(criterion: Criterion) -> str:
    if isinf(criterion.below):
        return f"over {criterion.above:g}"
    if isinf(criterion.above):
        return f"under {criterion.below:g}"
    return f"{criterion.above:g} to {criterion.below:g}"


def _found(finding: Finding) -> str:
    if finding.interval is None:
        return finding.note
    estimate, low, high = (f"{x:.0f}" if abs(x) >= 100 else f"{x:z.3g}" for x in finding.interval)
    return f"{estimate}{f' ({low} to {high})' * (low != high)}: {finding.verdict}"
