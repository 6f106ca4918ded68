"""A table as every format takes it, and how its numbers are written."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from shiftbench.suite.report.boards import Group

_MOST_NAMED = 4


class Cell(NamedTuple):
    """One cell of a table."""

    text: str = ""
    order: float = math.nan
    """The number that the cell sorts by, if not by its text."""
    source: Group | None = None
    """The seeds behind the number."""
    badness: float = 0.0
    """How strongly the cell is shaded, from 0 to 1."""


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    lines: list[list[Cell]]
    note: str = ""
    labels: int = 1
    """How many columns at the left name the line."""

    def without_empty_columns(self) -> "Table":
        return self.with_columns(
            [i for i in range(len(self.header)) if any(line[i].text for line in self.lines)]
        )

    def with_columns(self, used: list[int]) -> "Table":
        lines = [[line[index] for index in used] for line in self.lines]
        labels = sum(index < self.labels for index in used)
        return Table(self.title, [self.header[i] for i in used], lines, self.note, labels)

    @property
    def texts(self) -> list[list[str]]:
        return [[cell.text for cell in line] for line in self.lines]


def listed(names: list[str]) -> str:
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def number(value: float, like: float | None = None, decimals: int = 2) -> str:
    """A number as text, with the precision that suits `like`, or else the number itself."""
    size = abs(value if like is None else like)
    if math.isnan(value):
        return ""
    return f"{value:.2e}" if size >= 1e6 else f"{value:z.{1 if size >= 100 else decimals}f}"


def with_margin(mean: float, margin: float, decimals: int = 2) -> str:
    if math.isnan(margin):
        return number(mean, None, decimals)
    decimals += 0 < margin < 0.5 * 10**-decimals
    return f"{number(mean, None, decimals)} ± {number(margin, mean, decimals)}"


def plain(value: float, source: Group | None = None) -> Cell:
    return Cell(number(value), value, source)


def estimate(group: Group | None, measure: str) -> Cell:
    """A group's mean and interval, with its number of failed seeds if it is shifted."""
    if group is None:
        return Cell()
    mean, decimals = group.mean(measure), 3 if measure in ("success", "speed") else 2
    failed = f" ({group.failed} failed)" if group.failed and group.shift else ""
    text = with_margin(mean, group.margin[measure], decimals) + failed
    return Cell(text.strip(), mean, group)
