"""The gate's rules, and its error rates by simulation. `-s` prints those in docs/ci.md.

The rows are made up, so whether they got worse is known by construction.
"""

from xml.etree import ElementTree

import numpy as np
import pytest

import shiftbench
from shiftbench import InputError, Results
from shiftbench.suite.report.gate.output import summary, write_verdict

NOISE = np.array([-0.2, -0.1, 0, 0.1, 0.2])
COSTS = {"train_flops": 1e9, "act_flops": 10.0, "train_seconds": 10 + NOISE}
BASE = {"collisions": 2 + NOISE, "success": 0.9 + NOISE / 10, "device": "cpu", **COSTS}


def faults(verdict):
    return [fault for case in verdict.cases for fault in case.faults]


@pytest.mark.parametrize(
    ("returns", "changes", "fault"),
    [
        (9 + NOISE, {}, None),
        (8.8 + NOISE, {}, None),
        (20 + NOISE, {"collisions": NOISE, "train_flops": 1.0, "train_seconds": 99.0}, None),
        (8 + NOISE, {}, "return went from 9.000 to 8.000"),
        (9 + NOISE, {"collisions": 3 + NOISE}, "collisions went from 2.000 to 3.000"),
        (9 + NOISE, {"success": 0.7 + NOISE / 10}, "success went"),
        (9 + NOISE, {"train_flops": 1.1e9}, "train_flops rose from 1G to 1.1G"),
        (9 + NOISE, {"act_flops": 11.0}, "act_flops rose"),
        ([9, 9, 9, 9, 0], {}, "return of seed 4 is 0.000"),
        ([9, 9, 9, 9, 5], {}, "return of seed 4 is 5.000"),
        ([20, 20, 20, 20, 0], {}, "return of seed 4 is 0.000"),
        ([9, 9, 9, 7, 7], {}, "return went from 9.000 to 8.200"),
        ([9, 9, np.nan, 9, 9], {"error": "boom"}, "seed 2 failed: boom"),
        *(
            (9 + NOISE, other, "missing")
            for other in [
                {"label": "b"},
                {"task_version": 2},
                {"variant": "obs_bias=1"},
                {"train_n": 8},
                {"budget": 200},
                {"shift": "obs_bias=1"},
                {"episodes": 9},
            ]
        ),
    ],
)
def test_what_trips_it(made_up, returns, changes, fault):
    verdict = shiftbench.check(
        made_up(("a", returns, BASE | changes)), made_up(("a", 9 + NOISE, BASE))
    )
    assert [fault in each for each in faults(verdict)] == [True] * bool(fault)
    assert verdict.passed == (fault is None)


def test_without_seed_noise_the_tolerance_decides(made_up):
    base = made_up(("a", [100.0]))
    assert shiftbench.check(made_up(("a", [98.5])), base).passed
    assert not shiftbench.check(made_up(("a", [97.5])), base).passed
    assert "return 2 (the tolerance alone)" in summary(shiftbench.check(base, base))


def test_runtime_is_gated_on_request_and_on_like_hardware(made_up):
    base, slow = made_up(("a", NOISE, BASE)), BASE | {"train_seconds": 20 + NOISE}
    assert not shiftbench.check(made_up(("a", NOISE, slow)), base, runtime=True).passed
    assert shiftbench.check(base, base, runtime=True).passed
    with pytest.raises(InputError, match="cannot be compared across cpu"):
        shiftbench.check(made_up(("a", NOISE, slow | {"device": "gpu"})), base, runtime=True)


def test_a_partial_check_must_still_compare_something(made_up):
    base = made_up(("a", NOISE), ("b", NOISE))
    assert shiftbench.check(made_up(("a", NOISE)), base, partial=True).passed
    with pytest.raises(InputError, match="nothing can be checked"):
        shiftbench.check(made_up(("c", NOISE)), base, partial=True, allow_new=True)


def test_a_baseline_too_noisy_to_show_a_fall_passes_only_its_own_seeds(made_up):
    """`random` scores 0, which is within one standard deviation of the baseline's mean."""
    noisy = np.array([1.0, 9, -3, 8, 3])
    base = made_up(("a", noisy))
    for returns in np.zeros(5), noisy[::-1]:
        (fault,) = faults(shiftbench.check(made_up(("a", returns, {"config": "new"})), base))
        assert "too noisy to catch a fall to random's return" in fault
    repeated = shiftbench.check(made_up(("a", noisy, {"config": "new"})), base)
    assert repeated.passed
    assert "too noisy" in summary(repeated)


@pytest.mark.parametrize("allow_new", [False, True])
@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"label": "b"}, "lacks this label"),
        ({"budget": 200}, "differs in budget"),
        ({"task_version": 2}, "differs in task version"),
        ({"task_source": "new"}, "the task's source differs"),
        ({"shift": "obs_bias=1"}, "lacks this condition"),
        ({"episodes": 9}, "the baseline has 8 episodes"),
    ],
)
def test_rows_without_a_match_are_not_compared(made_up, other, reason, allow_new, tmp_path):
    old = {"task_source": "old"}
    base = made_up(("a", 9 + NOISE, old), ("fine", NOISE))
    results = made_up(("a", 9 + NOISE, old | other), ("fine", NOISE))
    verdict = shiftbench.check(results, base, partial=True, allow_new=allow_new)
    assert (verdict.passed, verdict.compared, verdict.not_compared) == (allow_new, 1, 1)
    assert [case.result for case in verdict.cases] == ["not compared", "passes"]
    (line,) = (line for line in summary(verdict).splitlines() if line.startswith("NOT COMPARED"))
    assert reason in line

    write_verdict(verdict, tmp_path)
    assert "| not compared |" in (tmp_path / "check.md").read_text()
    (outcome,), fine = ElementTree.parse(tmp_path / "check.xml").findall(".//testcase")
    assert (outcome.tag, len(fine)) == ("skipped" if allow_new else "failure", 0)
    assert outcome.get("message").startswith("not compared")


@pytest.mark.parametrize("unknown", [{}, {"task_source": ""}, {"task_source": None}])
def test_an_unknown_task_source_matches_any(made_up, unknown):
    sides = made_up(("a", NOISE, unknown)), made_up(("a", NOISE, {"task_source": "some"}))
    assert shiftbench.check(*sides).passed
    assert shiftbench.check(*sides[::-1]).passed


def test_the_seeds_of_two_configurations_are_never_pooled(made_up):
    """Pooled, the mean would drop by 0.16, which the tolerance of 0.18 lets pass."""
    returns, configs = 9 + NOISE / 10, ["broken"] * 2 + ["aaaaaa"] * 3
    mixed = made_up(("a", returns - [0.4, 0.4, 0, 0, 0], {"config": configs}))
    results = {c.label: c.result for c in shiftbench.check(mixed, made_up(("a", returns))).cases}
    assert results == {"a #broken": "fails", "a #aaaaaa": "passes"}
    with pytest.raises(InputError, match="the baseline has several configurations"):
        shiftbench.check(made_up(("a", returns, {"config": "third"})), mixed)


def test_the_written_verdict_keeps_labels_as_text(made_up, tmp_path):
    label = "<b>a|b</b> & *c*"
    results = made_up((label, NOISE), ("fine", NOISE))
    write_verdict(shiftbench.check(results, made_up((label, 9 + NOISE), ("fine", NOISE))), tmp_path)
    cases = ElementTree.parse(tmp_path / "check.xml").findall(".//testcase")
    assert [(case.get("name"), len(case)) for case in cases] == [(label, 1), ("fine", 0)]
    assert r"| &lt;b&gt;a\|b&lt;/b&gt; &amp; \*c\* |" in (tmp_path / "check.md").read_text()


@pytest.mark.parametrize(
    ("trials", "correlation", "scores"),
    [
        (100, 0.5, ["return"]),
        pytest.param(1000, 0.3, ["return", "success", "collisions"], marks=pytest.mark.slow),
        pytest.param(1000, 0.8, ["return", "success", "collisions"], marks=pytest.mark.slow),
    ],
)
def test_error_rates(made_up, trials, correlation, scores):
    """Ten groups of ten conditions at five seeds, whose noise is partly shared within a seed."""
    lines = [(f"a{g}", np.zeros(5), {"shift": f"x={c}"}) for g in range(10) for c in range(10)]
    template, random = made_up(*lines).rows, np.random.default_rng(0)

    def simulate(drop=0.0):
        shared, own = random.normal(size=(3, 10, 1, 5)), random.normal(size=(3, 10, 10, 5))
        values = 10 + correlation**0.5 * shared + (1 - correlation) ** 0.5 * own
        values[0] -= drop
        results = Results([])
        vars(results)["rows"] = template.assign(
            **dict(zip(scores, values.reshape(3, -1), strict=False))
        )
        return results

    # A drop in the first group and in one row of the second; the two are tested apart.
    drops = np.zeros((10, 10, 1))
    drops[0], drops[1, 3] = 4, 5
    alarms = np.mean([not shiftbench.check(simulate(), simulate()).passed for _ in range(trials)])
    verdicts = [shiftbench.check(simulate(drops), simulate()) for _ in range(trials)]
    group, row = np.mean([[bool(case.faults) for case in v.cases[:2]] for v in verdicts], 0)
    print(f"{scores}, correlation {correlation}: alarms {alarms}, group {group}, row {row}")
    slack = 0.04 * (trials < 1000)
    assert alarms < 0.05 + slack
    assert min(group, row) >= 0.9 - slack
    stated = np.median([each.deviations for each in verdicts[0].cases[5].sensitivities[:10]])
    assert 4.5 < stated < 5.1
