"""The gate on the published seeds. `-s -m slow` prints the rates in docs/ci.md.

The truth is known by construction: seeds that are given `random`'s return have collapsed, and two
disjoint sets of one agent's seeds differ by chance alone.
"""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest

import shiftbench
from shiftbench import Results
from shiftbench.suite.store.column_names import LEADING, TRAILING

SETTING = ["task", "train_n", "variant"]
SAC = "label == 'sac' and task == 'pendulum' and variant == ''"
SKARL = "label == 'skarl' and task == 'target' and train_n == 16"


@pytest.fixture(scope="module")
def published():
    rows = shiftbench.load("standard").rows
    rows.attrs = {}
    return rows.filter([*LEADING, *TRAILING]).drop(columns="command").copy()


def check(now, before):
    """Sets the rows directly, because arranging them takes longer than the check does."""
    sides = Results([]), Results([])
    for results, rows in zip(sides, (now, before), strict=True):
        vars(results)["rows"] = rows
    return shiftbench.check(*sides)


def collapsed(rows, chosen, count, seeds=5):
    """The rows with only `seeds` seeds in the chosen ones, `count` of which play at random."""
    place = rows.seed - rows.seed.min()
    fallen = rows["return"].mask(chosen & (place < count), rows.random_return)
    return rows.assign(**{"return": fallen}, config="new")[~chosen | (place < seeds)]


@pytest.mark.parametrize(
    ("group", "count", "seeds"),
    [(SAC, 2, 3), (SAC, 2, 5), (SAC, 1, 5), (SAC, 1, 20), (SKARL, 3, 5), (SKARL, 1, 5)],
)
@pytest.mark.parametrize(
    "scope",
    [
        "{} and shift == ''",
        "{}",
        "{} and seed < 123 + 2 * (task == 'target')",
        pytest.param("seed > 0", marks=pytest.mark.slow),
    ],
    ids=["one row", "one agent", "few seeds", "whole table"],
)
def test_seeds_that_fall_to_random_trip_it(published, group, count, seeds, scope):
    before = published.query(scope.format(group))
    verdict = check(collapsed(before, before.eval(group), count, seeds), before)
    (failing,) = (case for case in verdict.cases if case.faults)
    assert f"'{failing.label}'" in group
    assert failing.faults[0].startswith("as trained")
    assert "too noisy" not in failing.faults[0]


@pytest.mark.parametrize(("group", "shift"), [(SAC, "mass_scale=0.7"), (SKARL, "n_agents=4")])
def test_a_seed_that_falls_under_one_shift_alone_trips_it(published, group, shift):
    before = published.query(group)
    (case,) = check(collapsed(before, before["shift"] == shift, 1), before).cases
    assert [fault.partition(",")[0] for fault in case.faults] == [shift]


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5])
def test_a_noisy_baseline_lets_no_fall_to_random_pass(published, count):
    before = published.query("task == 'ant' and label == 'ppo'")
    assert not check(collapsed(before, before.seed > 0, count), before).passed


def test_the_noisiest_published_rows_pass_against_themselves(published):
    rows = published.query("task in ['walker', 'ant', 'lqr'] or label.str.contains('paper')")
    assert check(rows.assign(config="new"), rows).passed


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2, 5])
def test_detection(published, count):
    """Of 5 seeds, `count` fall in every agent whose published seeds all beat `random`."""
    agent = [*SETTING, "label"]
    clean = published.query("shift == '' and agent not in ['random', 'zero']")
    lead = (clean["return"] - clean.random_return).groupby([clean[key] for key in agent]).min()
    learners = published.merge(lead[lead > 0].index.to_frame(index=False))
    outcomes = Counter()
    for _, rows in learners.groupby(SETTING):
        for case in check(collapsed(rows, rows.seed > 0, count), rows).cases:
            sure = any("too noisy" not in fault for fault in case.faults)
            outcomes["caught" if sure else "too noisy" if case.faults else "passed"] += 1
    print(f"{count} of 5 fall: {dict(outcomes)}")
    assert not outcomes["passed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seeds", "old", "new"), [(20, 3, 3), (20, 5, 5), (20, 10, 10), (5, 3, 2), (5, 4, 1)]
)
def test_false_alarms(published, seeds, old, new):
    """A check holds every agent and condition of one setting, with other seeds on each side."""
    rows = published[published.groupby([*SETTING, "label"]).seed.transform("nunique") == seeds]
    names, random = np.unique(rows.seed), np.random.default_rng(0)
    splits = [(each, np.setdiff1d(names, each)) for each in combinations(names[:5], old)]
    counts = Counter()
    for _, part in rows.groupby(SETTING):
        if seeds == 20:
            orders = (random.permutation(names) for _ in range(200))
            splits = [(order[:old], order[old : old + new]) for order in orders]
        for before, now in splits:
            cases = check(part[part.seed.isin(now)], part[part.seed.isin(before)]).cases
            alarms = [c for c in cases if any("too noisy" not in fault for fault in c.faults)]
            counts.update(checks=1, alarms=bool(alarms), groups=len(cases))
            counts["too noisy"] += sum(bool(case.faults) for case in cases) - len(alarms)
            # One published seed of this agent did collapse, to below random's return.
            fell = [c for c in alarms if (c.label, c.task[:15]) == ("qplex", "move v1, N = 16")]
            counts["qplex alone"] += bool(alarms) and alarms == fell
    print(f"{old} and {new} of {seeds} seeds: {dict(counts)}")
    assert counts["alarms"] - counts["qplex alone"] <= 0.05 * counts["checks"]
