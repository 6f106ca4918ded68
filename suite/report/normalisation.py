"""The normalised score: 0 for the better of `zero` and `random`, and 1 for the best known policy.

Both ends are scores on the training task with no shift, so no deploy condition can move them.
"""

from typing import Any

import numpy as np
import pandas as pd

from shiftbench.suite.report.columns import arranged
from shiftbench.suite.report.old_results import upgraded
from shiftbench.suite.store import references
from shiftbench.suite.store.records import References

_TRAINING_TASK = ["task", "task_version", "task_source", "task_options", "train_n"]
_NUMBERS = ["zero_return", "random_return", "floor_score", "scripted_score", "top_score"]
_WORDS = ["ranked_by", "normalised_by", "top_is", "top_source"]
_NO_TOP = {"top_score": None, "top_is": None, "top_source": None}

Scale = dict[str, Any]
"""The values of the reference columns on one training task."""


def normalise(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with `normalised` and its reference columns, whichever release wrote them."""
    rows = arranged(upgraded(rows))
    tasks = rows.groupby(_TRAINING_TASK, sort=False)
    scales = pd.DataFrame([_scale(own) for _, own in tasks], columns=[*_NUMBERS, *_WORDS])
    scales = scales.astype(dict.fromkeys(_NUMBERS, float))
    rows = rows.assign(**scales.iloc[tasks.ngroup()].set_axis(rows.index))
    scores = pd.Series(np.nan, rows.index)
    for metric in set(rows.ranked_by) & set(rows.columns):
        scores = scores.mask(rows.ranked_by == metric, pd.to_numeric(rows[metric], errors="coerce"))
    return rows.assign(
        normalised=on_scale(scores, rows),
        top_return=rows.top_score.where(rows.ranked_by == "return"),
    )


def on_scale(scores: pd.Series, rows: pd.DataFrame) -> pd.Series:
    """Normalises one score for each row. It is NaN where no known policy beats the floor."""
    span = rows.top_score - rows.floor_score
    by_range = (scores - rows.floor_score) / span.where(span > 0)
    by_ratio = rows.top_score / scores.where(scores != 0)
    return by_range.mask(rows.normalised_by == "ratio", by_ratio).astype(float)


def reference_columns(record: References) -> Scale:
    """A record's scores under the names of their columns."""
    return {
        "zero_return": record.zero,
        "random_return": record.random,
        "ranked_by": record.ranked_by,
        "normalised_by": "ratio" if record.by_ratio else "range",
        "floor_score": record.floor,
        "scripted_score": record.scripted,
        "top_score": record.top,
        "top_is": None if record.top is None else "stated",
        "top_source": record.top_source or None,
    }


def _scale(rows: pd.DataFrame) -> Scale:
    """The references of one training task: the package's, or else those that its rows carry."""
    carried = rows[rows.normalised_by.notna()]
    scale: Scale = {"ranked_by": "return", "normalised_by": "range"}
    if len(carried):
        scale = carried.iloc[carried.floor_score.notna().argmax()][_NUMBERS + _WORDS].to_dict()
    scale |= _frozen(rows.iloc[0])
    if scale.get("top_is") not in ("frozen", "stated"):
        scale |= _best_in_report(rows, scale)
    return scale


def _frozen(row: pd.Series) -> Scale:
    """The package's references. A size that it lacks takes just the top of the next larger."""
    records = references.shipped(row.task, row.task_version)
    if row.task_source or row.task_options or not records:
        return {}
    sizes = [record.task_options.get("n_agents", row.train_n) for record in records]
    index = min(int(np.searchsorted(sizes, row.train_n)), len(sizes) - 1)
    scale = reference_columns(records[index]) | {"top_is": "frozen"}
    return scale if sizes[index] == row.train_n else {key: scale[key] for key in _NO_TOP}


def _best_in_report(rows: pd.DataFrame, scale: Scale) -> Scale:
    """The best mean as trained, of an agent with no failed seed or of the scripted controller.

    Policies that trained under a shift count only if there is no other, and so do validation
    episodes. Each policy counts on the most episodes that it played.
    """
    metric = scale["ranked_by"]
    rows = rows[(rows["shift"] == "") & ~rows.agent.isin(["zero", "random"])]
    for preferred in "variant == task_options", "split == 'test'":
        rows = found if len(found := rows.query(preferred)) else rows
    candidates = []
    if not (rows.agent == "scripted").any():
        candidates.append((scale.get("scripted_score"), "the scripted controller"))
    for (label, *_), own in rows.groupby(["label", "variant", "config", "budget"], dropna=False):
        own = own[own.episodes == own.episodes.max()]
        if metric in own and (own.status == "ok").all():
            candidates.append((pd.to_numeric(own[metric], errors="coerce").mean(), label))
    if known := [candidate for candidate in candidates if pd.notna(candidate[0])]:
        score, source = max(known)
        return {"top_score": score, "top_is": "report", "top_source": source}
    return _NO_TOP
