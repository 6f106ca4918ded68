"""Groups rows into what may be compared, and summarises each group over its seeds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
from rich.filesize import pick_unit_and_suffix
from scipy.special import stdtrit

SCORES = {
    "return": ("Return", 2),
    "success": ("Success", 3),
    "collisions": ("Collisions", 2),
    "speed": ("Speed", 3),
}
METHOD = (
    "Means over seeds, ± the half-width of a 95% Student t interval where there are at least "
    "three. Return and collisions are per agent and episode."
)

_FEWEST_SEEDS = 3
_COMPARABLE = ["task", "task_version", "variant", "split"]


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    lines: list[list[str]]


@dataclass(frozen=True)
class Board:
    """The rows of one task version, trained under the same settings, at any N."""

    title: str
    rows: pd.DataFrame

    @property
    def swarm(self) -> bool:
        return bool(self.rows[["train_n", "deploy_n"]].max(axis=None) > 1)

    @cached_property
    def scores(self) -> list[str]:
        """Those that apply. Speed is shown only where there is no success to show."""
        found = [key for key in SCORES if key in self.rows and self.rows[key].notna().any()]
        return [key for key in found if key != "speed" or "success" not in found]

    def size(self, n: int) -> str:
        """What a title says of the training size."""
        return f", N = {n}" if self.swarm else ""

    def varying(self, setting: str) -> pd.DataFrame:
        """The rows in which at most `setting` differs from training; none if it never does."""
        rows = self.rows[self.rows.shifted.isin(["", setting])]
        return rows if (rows.shifted == setting).any() else rows[:0]

    def rankings(self) -> Iterator[Table]:
        """As trained, best first. Lines with another budget or episode count rank apart."""
        trained = self.rows[self.rows.shifted == ""]
        for (n, episodes), rows in trained.groupby(["train_n", "episodes"]):
            header = ["Agent", "Seeds", *(SCORES[key][0] for key in self.scores)]
            header += ["Steps", "Train FLOPs", "Train s", "Act FLOPs"]
            lines = [self._line(name, seeds) for name, seeds in _ranked(rows)]
            yield Table(f"{self.title}{self.size(n)}, {episodes} episodes", header, lines)

    def grid(self, score: str, setting: str, column: str) -> Table | None:
        """One line for each train N and agent, and one column for each value of a shift."""
        rows = self.varying(setting)
        if rows.empty:
            return None
        values = sorted(rows[column].unique())
        lines = []
        for n, trained in rows.groupby("train_n"):
            for name, seeds in _ranked(trained):
                cells = [self._cell(seeds[seeds[column] == value], score) for value in values]
                lines.append([name, *([str(n)] if self.swarm else []), *cells])
        prefix = "M = " if setting == "n_agents" else ""
        header = ["Agent", *(["Train N"] if self.swarm else [])]
        header += [f"{prefix}{value:g}" for value in values]
        against = "deployed swarm size" if setting == "n_agents" else setting
        return Table(f"{SCORES[score][0]} by {against}", header, lines)

    def other_conditions(self) -> Table | None:
        """The conditions that neither grid shows, such as a new size and noise at once."""
        rows = self.rows[~self.rows.shifted.isin(["", "n_agents", "obs_noise_var"])]
        lines = [
            [name, str(n), shift, *(self._cell(seeds, score) for score in self.scores)]
            for (n, shift, name), seeds in rows.groupby(["train_n", "shift", "name"], sort=False)
        ]
        header = ["Agent", "Train N", "Deployed with", *(SCORES[key][0] for key in self.scores)]
        return Table("Other conditions", header, lines) if lines else None

    def _line(self, name: str, seeds: pd.DataFrame) -> list[str]:
        failed = int((seeds.status == "failed").sum())
        count = f"{len(seeds) - failed}" + (f" (+{failed} failed)" if failed else "")
        scores = [estimate(seeds[key], SCORES[key][1]) for key in self.scores]
        steps, flops, seconds, act = (
            seeds[key].astype(float).mean()
            for key in ("train_steps", "train_flops", "train_seconds", "act_flops")
        )
        time = "" if math.isnan(seconds) else f"{seconds:.1f}"
        return [name, count, *scores, compact(steps), compact(flops), time, compact(act)]

    def _cell(self, seeds: pd.DataFrame, score: str) -> str:
        failed = int((seeds.status == "failed").sum())
        note = f" ({failed} failed)" if failed else ""
        return (estimate(seeds[score], SCORES[score][1]) + note).strip()


def boards(rows: pd.DataFrame) -> list[Board]:
    found = []
    for (task, version, variant, split), group in rows.groupby(_COMPARABLE, sort=False):
        notes = [f"{task} v{version}", variant, "" if split == "test" else split]
        found.append(Board(", ".join(filter(None, notes)), group.assign(name=_names(group))))
    return found


def half_width(values: pd.Series) -> float:
    """Of the 95% interval for the mean. Each value is one seed's mean over its episodes."""
    count = values.count()
    return stdtrit(count - 1, 0.975) * values.sem() if count >= _FEWEST_SEEDS else math.nan


def estimate(values: pd.Series, decimals: int) -> str:
    if not values.count():
        return ""
    mean, width = values.mean(), half_width(values)
    form = ".2e" if abs(mean) >= 1e6 else f"z.{1 if abs(mean) >= 100 else decimals}f"
    return f"{mean:{form}}" + ("" if math.isnan(width) else f" ± {width:{form}}")


def compact(value: float) -> str:
    if math.isnan(value):
        return ""
    unit, suffix = pick_unit_and_suffix(int(value), ["", "k", "M", "G", "T", "P", "E"], 1000)
    return f"{float(f'{value / unit:.3g}'):g}{suffix}"


def _names(rows: pd.DataFrame) -> pd.Series:
    """Labels, told apart where one stands for several configurations, which are never pooled."""
    mixed = rows.groupby(["train_n", "label"]).config.transform("nunique") > 1
    return rows.label.where(~mixed, rows.label + " #" + rows.config.str[:6])


def _ranked(rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """By budget, references last; then those with no failed seed; then by return as trained."""

    def rank(line: tuple[str, pd.DataFrame]) -> tuple[float, bool, float]:
        seeds = line[1][line[1].shifted == ""]
        budget = seeds.budget.fillna(0).max()
        return -budget, (seeds.status == "failed").any(), -seeds["return"].mean()

    return sorted(rows.groupby("name"), key=rank)
