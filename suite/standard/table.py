"""The published table: new results in place of the old, and compact."""

import pandas as pd

from shiftbench.suite.report.convergence import fitted_exponent
from shiftbench.suite.report.results import Results
from shiftbench.suite.report.rows import arranged

DIGITS = 6

_LINE = ["task", "variant", "train_n", "label"]


def publishable(results: Results) -> pd.DataFrame:
    """The rows, with what the verdicts need from configurations and learning curves."""
    rows, extras = results.rows, {}
    for _, entry in results.entries:
        options, traces = entry.config.agent_options, results.of_run(entry.run)
        extras[entry.run] = {"steps": options.get("envs", 0) * options.get("rollout", float("nan"))}
        if "optimality_gap" in traces:
            gap = pd.Series(traces["optimality_gap"], traces["steps"])
            extras[entry.run]["gap_exponent"] = fitted_exponent(gap)
    rows = rows.join(pd.DataFrame.from_dict(extras, orient="index"), on="run")
    steps = rows.pop("steps")
    rows["update_flops"] = rows.train_flops * steps / rows.train_steps.astype(float)
    floats = rows.select_dtypes("float").columns
    rows[floats] = rows[floats].map(lambda value: float(f"{value:.{DIGITS}g}"))
    return rows


def replacing(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """A line of the leaderboard is replaced whole, so that it never mixes two sources."""
    kept = old[~old.set_index(_LINE).index.isin(new.set_index(_LINE).index)]
    rows = pd.concat([kept, new], ignore_index=True)
    return arranged(rows.sort_values([*_LINE, "seed"], kind="stable", ignore_index=True))
