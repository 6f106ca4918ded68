"""What a claim is, and the rule that turns intervals into a verdict."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import inf
from typing import Literal, NamedTuple, TypeAlias

import pandas as pd

from shiftbench.suite.standard.evidence import Interval, NoEvidenceError, Runs

Verdict: TypeAlias = Literal["holds", "does not hold", "cannot tell"]


class Finding(NamedTuple):
    verdict: Verdict
    interval: Interval | None
    note: str = ""


@dataclass(frozen=True)
class Criterion:
    """A quantity, and the range in which the claim needs it."""

    name: str
    measure: Callable[[Runs, str], Interval]
    """A function of the runs, and of the suffix that the paper's constants add to a label."""
    above: float = -inf
    below: float = inf

    def judge(self, runs: Runs, suffix: str) -> Finding:
        try:
            found = self.measure(runs, suffix)
        except NoEvidenceError as error:
            return Finding("cannot tell", None, str(error))
        if self.above < found.low and found.high < self.below:
            return Finding("holds", found)
        outside = found.high <= self.above or found.low >= self.below
        return Finding("does not hold" if outside else "cannot tell", found)


@dataclass(frozen=True)
class Claim:
    title: str
    paper: str
    """The paper's own figure."""
    task: str
    metric: str
    criteria: list[Criterion]
    train_n: int = 1
    paper_n: int | None = None
    """The size at which the printed constants are tried, if they are."""

    def findings(self, rows: pd.DataFrame, printed: bool) -> list[Finding]:
        runs = Runs(rows, {"task": self.task, "train_n": self.paper_n if printed else self.train_n})
        return [each.judge(runs, " preset=paper" * printed) for each in self.criteria]


def overall(findings: Iterable[Finding]) -> Verdict:
    """The verdict on a claim, which needs all of its criteria."""
    verdicts = {finding.verdict for finding in findings}
    if "does not hold" in verdicts:
        return "does not hold"
    return "holds" if verdicts == {"holds"} else "cannot tell"
