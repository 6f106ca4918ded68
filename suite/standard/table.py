"""The published table: new results in place of the old, and compact."""

import pandas as pd

from shiftbench.suite.report.columns import arranged
from shiftbench.suite.report.convergence import fitted_exponent
from shiftbench.suite.report.normalisation import normalise
from shiftbench.suite.report.results import Results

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
    return _rounded(rows)


def finished(rows: pd.DataFrame) -> pd.DataFrame:
    """The table as it is committed: normalised as a whole, and rounded."""
    return _rounded(normalise(rows))


def _rounded(rows: pd.DataFrame) -> pd.DataFrame:
    floats = rows.select_dtypes("float")
    return rows.assign(**floats.map(lambda value: float(f"{value:.{DIGITS}g}")))


def replacing(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """The old rows with the new in. A line is replaced whole, so it never mixes two sources."""
    kept = old[~old.set_index(_LINE).index.isin(new.set_index(_LINE).index)]
    rows = pd.concat([kept, new], ignore_index=True)
    return arranged(rows.sort_values([*_LINE, "seed"], kind="stable", ignore_index=True))
