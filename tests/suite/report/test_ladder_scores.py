"""Robustness and breaking points of made-up rows, worked out by hand. A return of 10 is 1."""

import json

import numpy as np
import pytest

import shiftbench
from shiftbench.suite.report.export import FORMATS
from shiftbench.suite.store.ladders import LADDERS_JSON
from tests.ladders import ladder

LATE = ladder(strengths=[1, 2, 3, 4, 6])
SLOW = ladder("slow", strengths=[1, 2, 3, 4, 5])
WEAK = ladder("weak", "actuators", unit="times", neutral=1, strengths=[0.8, 0.6, 0.4, 0.2, 0.1])
HARMLESS = ladder("light", "dynamics", strengths=[])
NOISE = np.array([-0.1, 0, 0.1])


def agent(label, clean, *met, noise=NOISE, **columns):
    """Its lines, from pairs of a ladder and the returns on its rungs."""
    carried = LADDERS_JSON.dump_json([*(each for each, _ in met), HARMLESS]).decode()
    lines = [(label, clean + noise, {"ladders": carried, **columns})]
    for each, returns in met:
        for rung, (strength, value) in enumerate(zip(each.strengths, returns, strict=True), 1):
            about = {"family": each.family, "ladder": each.name, "ladder_id": each.id, **columns}
            about |= {"shift": f"{each.name} rung {rung}", "shifted": ""}
            lines.append((label, value + noise, about | {"rung": rung, "strength": strength}))
    return lines


def test_rungs_are_clipped_and_families_weigh_the_same(made_up):
    met = (LATE, [12, 8, 6, 2, -5]), (SLOW, [2] * 5), (WEAK, [8] * 5)
    results = made_up(*agent("a", 8, *met, noise=np.zeros(1)))
    (row,) = results.robustness.itertuples()
    assert (row.clean, row.delay, row.actuators) == pytest.approx((0.8, (0.52 + 0.2) / 2, 0.8))
    assert row.robustness == pytest.approx((0.36 + 0.8) / 2)
    points = results.breaking_points.set_index("ladder")
    assert points.strength[["late", "slow"]].tolist() == pytest.approx([3.5, 2 / 3])
    assert points.beyond_last_rung.tolist() == [False, False, True]
    assert np.isnan(points.strength["weak"])


def test_a_failed_rung_scores_nothing_and_a_policy_with_nothing_to_lose_does_not_break(made_up):
    lines = agent("a", 8, (WEAK, [8, 8, np.nan, 8, 8])) + agent("b", 0.5, (WEAK, [0] * 5))
    points = made_up(*lines).breaking_points.query("seed == 1").set_index("label")
    assert (points.score["a"], points.strength["a"]) == pytest.approx((0.64, 0.5))
    assert np.isnan(points.strength["b"])
    assert not points.beyond_last_rung["b"]


def test_robustness_is_the_rank_and_an_agent_that_lacks_a_family_has_none(made_up):
    brittle = agent("brittle", 10, (LATE, [9, 1, 1, 1, 1]), (WEAK, [1] * 5))
    sturdy = agent("sturdy", 7, (LATE, [7, 7, 7, 0.5, 0.5]), (WEAK, [6] * 5))
    results = made_up(*brittle, *sturdy, *agent("partial", 10, (LATE, [10] * 5)))
    ranks, points, clean = results.leaderboard.tables
    assert [line[:2] for line in ranks.texts] == [
        ["1", "sturdy"],
        ["2", "brittle"],
        ["", "partial"],
    ]
    assert "lack of some ladders: partial" in ranks.note
    assert "without weight: light" in ranks.note
    assert points.texts[0][2:] == ["3.5 ± 0.0", "1.5 ± 0.0", "beyond 6"]
    assert (clean.header[0], clean.texts[-1][:2]) == ("Clean rank", ["3", "sturdy"])
    assert results.leaderboard.answers[0][1].startswith("sturdy is the most robust, with 0.52")


def test_different_ladders_are_never_ranked_together(made_up):
    gentler = LATE.changed(strengths=[1, 2, 3, 4, 5])
    results = made_up(*agent("a", 9, (LATE, [1] * 5)), *agent("b", 9, (gentler, [8] * 5)))
    rankings = [each for each in results.leaderboard.tables if each.title.endswith("robustness")]
    assert [[line[:2] for line in each.texts] for each in rankings] == [[["1", "a"]], [["1", "b"]]]


def test_every_export_has_the_scores(made_up, tmp_path):
    results = made_up(*agent("a", 8, (LATE, [8, 8, 6, 2, 2])))
    (tmp_path / "t.csv").write_bytes(FORMATS["csv"](results))
    again = shiftbench.load(tmp_path / "t.csv")
    np.testing.assert_allclose(again.robustness.robustness, [0.51, 0.52, 0.53])
    assert again.rows.query("seed == 1 and rung == 1").breaking_point.tolist() == [3.5]
    assert all(b"breaking points" in FORMATS[name](results) for name in ("markdown", "latex"))
    (task,) = json.loads(FORMATS["marl-eval"](results))["swarm"].values()
    assert task["a"]["run_2"]["absolute_metrics"]["robustness"] == pytest.approx([0.52])


def test_the_gate_names_a_breaking_point_that_fell(made_up):
    before = made_up(*agent("a", 8, (LATE, [8, 8, 4.5, 2, 2]), (WEAK, [6] * 5)))
    assert shiftbench.check(
        made_up(*agent("a", 8, (LATE, [8, 8, 4.4, 2, 2]), (WEAK, [6] * 5))), before
    ).passed
    worse = made_up(*agent("a", 8, (LATE, [6, 1, 1, 1, 1]), (WEAK, [4.2] * 5)))
    assert shiftbench.check(worse, before).cases[0].faults == [
        "delay: the breaking point fell from 3.2 steps to 1.4",
        "actuators (weak), 8 episodes: the mean normalised score fell from 0.60 to 0.42",
    ]


def test_the_gate_does_not_pass_other_rungs_or_missing_ladders(made_up):
    before = made_up(*agent("a", 8, (LATE, [8] * 5)))
    other = made_up(*agent("a", 8, (LATE.changed(strengths=[1, 2, 3, 4, 5]), [8] * 5)))
    (case,) = shiftbench.check(other, before, partial=True).cases
    assert "ladders_from" in case.not_compared[0]
    (case,) = shiftbench.check(made_up(("a", 8 + NOISE)), before).cases
    assert case.faults == ["delay (late), 8 episodes: the baseline's row is missing"]
