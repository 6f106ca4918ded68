from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from shiftbench import load
from shiftbench.suite.core.settings import describe
from shiftbench.suite.scenario.planning import plan
from shiftbench.suite.standard import evidence
from shiftbench.suite.standard.evidence import Interval, Runs
from shiftbench.suite.standard.judging import Criterion, Finding, overall
from shiftbench.suite.standard.table import publishable, replacing
from shiftbench.suite.standard.verdict_page import CLAIMS

READ = {"n_agents", "obs_noise_var"}
COLUMNS = """return success train_flops train_seconds act_flops update_flops
gap_exponent""".split()  # noqa: SIM905


def samples(seed, *scales):
    return [pd.Series(np.random.default_rng([seed, s]).normal(10, s, 20)) for s in scales]


def test_intervals_equal_scipys():
    first, second = samples(0, 1, 2)
    welch = stats.ttest_ind(first, second[:5], equal_var=False).confidence_interval()
    np.testing.assert_allclose(evidence.difference(first, second[:5])[1:], welch)
    student = stats.ttest_1samp(first, 0).confidence_interval()
    np.testing.assert_allclose(evidence.mean(first)[1:], student)


def test_a_ratio_of_constants_is_exact():
    np.testing.assert_allclose(evidence.ratio(pd.Series([6.0] * 3), pd.Series([2.0] * 3)), 3)


def test_a_ratio_of_spreads_mostly_covers_the_truth():
    found = [evidence.spread_ratio(*samples(seed, 1, 2)) for seed in range(200)]
    assert 0.88 < np.mean([each.low < 0.5 < each.high for each in found]) < 0.99


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (1.1, 1.9, "holds"),
        (0.9, 1.5, "cannot tell"),
        (0.0, 3.0, "cannot tell"),
        (np.nan, np.nan, "cannot tell"),
        (0.0, 0.9, "does not hold"),
        (2.1, 3.0, "does not hold"),
    ],
)
def test_the_whole_interval_decides(low, high, verdict):
    criterion = Criterion("", lambda *_: Interval(1.5, low, high), above=1, below=2)
    assert criterion.judge(None, "").verdict == verdict


def test_a_claim_needs_all_its_criteria():
    holds, fails, unsure = (Finding(v, None) for v in ("holds", "does not hold", "cannot tell"))
    assert overall([holds, holds]) == "holds"
    assert overall([holds, unsure]) == "cannot tell"
    assert overall([holds, unsure, fails]) == "does not hold"


def test_a_failed_seed_is_never_dropped_quietly():
    line = {"label": "a", "variant": "", "shift": "", "seed": range(4), "return": 5.0}
    runs = Runs(pd.DataFrame(line | {"status": ["ok"] * 3 + ["failed"]}), {})
    finding = Criterion("", lambda runs, _: evidence.mean(runs("a")), above=0).judge(runs, "")
    assert finding == ("cannot tell", None, "1 of 4 seeds of a failed")


def test_the_standard_set_has_a_row_for_everything_that_a_claim_reads():
    lines = [
        {
            "task": entry.config.task,
            "label": entry.label,
            "train_n": entry.train_n,
            "seed": entry.seed,
            "variant": describe({k: v for k, v in entry.variant.items() if k != "n_agents"}),
            "shift": describe(dict(changes.items() - trained.items())),
        }
        for entry in plan("standard", {"seeds": 8})
        for trained in [entry.config.task_options | entry.config.shifts]
        for each in entry.conditions
        for changes in [{k: v for k, v in (each.task_options | each.shifts).items() if k in READ}]
        if each.shifts.keys() <= READ | {"distractors"} and each.task_options.get("density", 1) == 1
    ]
    rows = pd.DataFrame(lines).assign(status="ok")
    rows[COLUMNS] = np.random.default_rng(0).uniform(1, 2, (len(rows), len(COLUMNS)))
    for claim in CLAIMS:
        findings = claim.findings(rows, False) + claim.findings(rows, True) * bool(claim.paper_n)
        assert all(finding.interval for finding in findings), claim.title


def test_publishing_replaces_a_line_whole_and_keeps_the_others():
    rows = publishable(load(Path(__file__).parents[1] / "formats/2"))
    first = max((line for _, line in rows.groupby(["task", "label"])), key=len)
    merged = replacing(rows, first[:1].assign(seed=999))
    assert len(first) > 1
    assert len(merged) == len(rows) - len(first) + 1
    assert (merged.seed == 999).sum() == 1
