"""Robustness and breaking points, from the rows of ladders' rungs."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.settings import digest
from shiftbench.suite.report.identities import SETTING
from shiftbench.suite.report.normalisation import on_scale
from shiftbench.suite.store.ladders import LADDERS_JSON, LEAST_TO_LOSE, RUNGS, Ladder

_RIVALS = [*SETTING, "split", "episodes"]
POLICY = [*_RIVALS, "agent", "label", "seed", "config", "run"]
_OF_A_LADDER = """clean family ladder ladder_id score strength unit beyond_last_rung
last_rung""".split()  # noqa: SIM905


def is_rung(rows: pd.DataFrame) -> pd.Series:
    return rows.reindex(columns=["ladder_id"]).ladder_id.notna()


def ladders_in(rows: pd.DataFrame) -> dict[str, Ladder]:
    """The ladders that the rows carry, under their IDs."""
    cells = rows.reindex(columns=["ladders"]).ladders.dropna().unique()
    try:
        return {each.id: each for cell in cells for each in LADDERS_JSON.validate_json(str(cell))}
    except ValidationError:
        raise InputError("a cell of `ladders` has been changed; export the table again") from None


def breaking_point(ladder: Ladder, clean: float, scores: np.ndarray) -> float:
    """The strength at which the rungs' scores first fall to half of `clean`, or NaN if none."""
    strengths = np.array([ladder.neutral, *(ladder.strengths or ())])
    scores = np.array([clean, *scores])
    if not clean >= LEAST_TO_LOSE or not (scores <= clean / 2).any():
        return np.nan
    after = int(np.argmax(scores <= clean / 2))
    around = [after, after - 1]
    return float(np.interp(clean / 2, scores[around], strengths[around]))


def by_ladder(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each policy and ladder, with its mean score and its breaking point."""
    rungs, found = rows[is_rung(rows)], list[list[Any]]()
    if rungs.empty:
        return pd.DataFrame(columns=[*POLICY, *_OF_A_LADDER])
    ladders, rungs = ladders_in(rows), rungs.sort_values("rung", kind="stable")
    scores = rungs.normalised.mask(rungs.status == "failed", 0).to_numpy()
    cleans = _clean_scores(rows, rungs)
    members = rungs.groupby([*POLICY, "ladder_id"], sort=False, dropna=False).indices
    for (*policy, identity), own in members.items():
        if len(own) == RUNGS and (ladder := ladders.get(identity)):
            clean, last = np.fmax.reduce(cleans[own]), (ladder.strengths or [])[-1]
            strength = breaking_point(ladder, clean, scores[own].clip(0, None))
            beyond = bool(clean >= LEAST_TO_LOSE and np.isnan(strength))
            about = clean, ladder.family, ladder.name, identity, scores[own].clip(0, 1).mean()
            found.append([*policy, *about, strength, ladder.unit, beyond, last])
    return pd.DataFrame(found, columns=[*POLICY, *_OF_A_LADDER])


def _clean_scores(rows: pd.DataFrame, rungs: pd.DataFrame) -> np.ndarray:
    """For each rung, its policy's normalised score as trained, on the same episodes if it can."""
    keys = [*SETTING, "split", "label", "seed", "run"]
    longest = rows[rows["shift"] == ""].sort_values("episodes").drop_duplicates(keys, keep="last")
    whole = rungs[keys].merge(longest[[*keys, "normalised"]], "left").normalised.to_numpy()
    same = on_scale(rungs.clean_score, rungs).to_numpy()
    return np.where(np.isnan(same), whole, same)


def by_policy(ladders: pd.DataFrame) -> pd.DataFrame:
    """One row for each policy. It has no robustness if a rival met its ladders and more."""
    if ladders.empty:
        return pd.DataFrame(columns=[*POLICY, "clean", "robustness", "ladder_set"])
    policies = ladders.groupby(POLICY, sort=False, dropna=False)
    table = policies.agg(clean=("clean", "first"), met=("ladder_id", frozenset)).reset_index()
    number = policies.ngroup().rename("policy")
    families = ladders.groupby([number, "family"]).score.mean().unstack()
    families = families[ladders.family.unique()]
    fullest = table.groupby(_RIVALS, sort=False).met.transform(_fullest)
    table = table.assign(
        robustness=families.mean(axis=1).where(table.pop("met") == fullest),
        ladder_set=[digest(sorted(each))[:8] for each in fullest],
    )
    return table.join(families.rename_axis(columns=None))


def _fullest(met: pd.Series) -> pd.Series:
    """For each set of ladders, the largest among them that holds it."""
    sets = sorted(set(met), key=lambda each: (-len(each), sorted(each)))
    return met.map(lambda own: next(each for each in sets if own <= each))


def with_ladder_scores(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, where each rung has its policy's robustness and its ladder's breaking point."""
    if not is_rung(rows).any():
        return rows
    ladders, keys = by_ladder(rows), [*POLICY, "ladder_id"]
    known = ladders[[*keys, "strength"]].merge(by_policy(ladders)[[*POLICY, "robustness"]])
    found = rows[keys].merge(known.astype(rows[keys].dtypes), "left").set_axis(rows.index)
    return rows.assign(robustness=found.robustness, breaking_point=found.strength)
