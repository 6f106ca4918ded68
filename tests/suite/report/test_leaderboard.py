import numpy as np
import pytest

from shiftbench.suite.core.quantities import compact
from shiftbench.suite.report.boards import natural

NOISE = np.array([-0.1, 0, 0.1])


def columns(table, *names):
    return [[line[table.header.index(name)] for name in names] for line in table.texts]


def ranking(results):
    return next(table for table in results.leaderboard.tables if "Seeds" in table.header)


def answer(results):
    return results.leaderboard.answers[0][1]


def test_a_clear_lead_and_a_tie(made_up):
    results = made_up(("b", 5 + NOISE), ("a", 9 + NOISE), ("c", 4.9 + NOISE))
    assert answer(results) == "a leads with 9.00 ± 0.25, 4.00 ahead of b, beyond seed noise."
    assert columns(ranking(results), "Rank", "Agent", "Worst seed") == [
        ["1", "a", "8.90"],
        ["2=", "b", "4.90"],
        ["2=", "c", "4.80"],
    ]
    assert "cannot tell b and c apart" in answer(made_up(("b", 5 + NOISE), ("c", 4.9 + NOISE)))


def test_too_few_seeds_get_words_and_no_interval(made_up):
    results = made_up(("a", [9, 9.1]), ("b", [1, 1.1]))
    assert "too few to tell them apart" in answer(results)
    assert columns(ranking(results), "Rank", "Return") == [["1=", "9.05"], ["1=", "1.05"]]


def test_a_failed_seed_is_counted_and_never_improves_a_rank(made_up):
    lines = [("lucky", [9, 9, np.nan]), ("poor", 1 + NOISE), ("good", 5 + NOISE)]
    results = made_up(*lines, *((*line, {"task": "line"}) for line in lines))
    assert columns(ranking(results), "Rank", "Agent", "Seeds") == [
        ["1", "good", "3"],
        ["2", "poor", "3"],
        ["", "lucky", "2 (+1 failed)"],
    ]
    (contest,) = results.leaderboard.contests
    assert list(contest.ranked) == ["good", "poor", "lucky"]
    assert contest.scores["lucky"][0].tolist() == [0.9, 0.9, 0]


def test_references_are_shown_and_idleness_is_marked(made_up):
    table = ranking(made_up(("a", [0.4]), ("b", [0.6])))
    assert columns(table, "Agent") == [["b"], ["a †"]]
    assert "0 is 0.00, the better of zero and random, and 1 is 10.00, the best known" in table.note


def test_adding_an_agent_moves_nobody_else(made_up):
    lines = [("a", 3 + NOISE), ("a", 5 + NOISE, {"task": "line"})]
    more = [("b", 90 + NOISE), ("b", -70 + NOISE, {"task": "line"})]
    alone, together = (made_up(*each).leaderboard.contests[0] for each in (lines, lines + more))
    assert alone.ranked["a"] == together.ranked["a"]
    assert together.pairs().texts == [["b", "", "0.50"], ["a", "0.50", ""]]


@pytest.mark.parametrize(
    "difference",
    [
        {"task_version": 2},
        {"variant": "arena=paper-min"},
        {"split": "validation"},
        {"episodes": 9},
        {"train_n": 16},
    ],
)
def test_what_is_not_comparable_is_not_ranked_together(made_up, difference):
    assert len(made_up(("a", [1]), ("b", [2], difference)).leaderboard.answers) == 2


def test_budgets_rank_apart_and_an_unknown_one_joins_the_largest(made_up):
    elsewhere = {"agent": "external", "budget": np.nan}
    results = made_up(
        ("a", 1 + NOISE), ("b", 9 + NOISE, {"budget": 50}), ("c", 5 + NOISE, elsewhere)
    )
    assert columns(ranking(results), "Rank", "Agent") == [["1", "c"], ["2", "a"], ["1 at 50", "b"]]


def test_two_configurations_under_one_label_are_not_pooled(made_up):
    results = made_up(("a", [1]), ("a", [3], {"config": "bbbbbb", "seed": 1}))
    assert columns(ranking(results), "Agent") == [["a #bbbbbb"], ["a #aaaaaa"]]


def test_times_from_different_devices_get_their_own_columns(made_up):
    on = [{"device": name, "jaxlib": "1", "train_seconds": 2.0} for name in ("cpu", "gpu")]
    table = ranking(made_up(("a", [2], on[0]), ("b", [1], on[1])))
    assert [line[-2:] for line in table.texts] == [["2.0", ""], ["", "2.0"]]


def test_the_share_kept_and_the_worst_condition(made_up):
    shifted = [("a", [6, 6], {"shift": "obs_bias=1"}), ("a", [2, 2], {"shift": "obs_delay=1"})]
    overview = made_up(("a", [8, 8]), *shifted).leaderboard.tables[1]
    assert columns(overview, "Worst condition", "Kept there") == [["obs_delay=1", "25%"]]
    crashed = ("a", [8, np.nan], {"shift": "obs_bias=2"})
    overview = made_up(("a", [8, 8]), *shifted, crashed).leaderboard.tables[1]
    assert columns(overview, "Return there", "Kept there") == [["8.00 (1 failed)", "50%"]]


def test_agents_that_met_different_conditions_are_told_apart(made_up):
    lines = [(name, [8], {"shift": shift}) for name in "ab" for shift in ("", "obs_bias=1")]
    assert "Conditions" not in made_up(*lines).leaderboard.tables[1].header
    overview = made_up(*lines, ("a", [2], {"shift": "obs_delay=1"})).leaderboard.tables[1]
    assert columns(overview, "Agent", "Conditions") == [["a", "2"], ["b", "1"]]


def test_a_newcomer_on_some_of_the_tasks_gets_a_contest_of_its_own(made_up):
    tasks = ["line", "move", "target", "walker"]
    ran = {"a": tasks, "b": tasks, "c": tasks, "d": [*tasks, "ant"], "new": tasks[:2]}
    lines = [(name, [1], {"task": task}) for name in ran for task in ran[name]]
    full, own = made_up(*lines).leaderboard.contests
    assert (len(full.tasks), list(full.entrants)) == (4, ["a", "b", "c", "d"])
    assert list(own.entrants) == list(ran)
    assert own.table().title == "Across 2 settings of line and move"


def test_sizes_have_train_n_down_and_deploy_m_across(made_up):
    def line(success, n, m):
        shift = f"n_agents={m}" * (n != m)
        return "a", [1], {"success": success, "train_n": n, "deploy_n": m, "shift": shift}

    results = made_up(line(0.1, 4, 4), line(0.2, 4, 16), line(0.3, 16, 4), line(0.4, 16, 16))
    grid = results.leaderboard.tables[-1]
    assert grid.header == ["Agent", "Train N", "M = 4", "M = 16"]
    assert grid.texts == [["a", "4", "0.100", "0.200"], ["a", "16", "0.300", "0.400"]]


def test_numbers_as_people_read_them():
    assert list(map(compact, [0, 950, 160_000, 1.234e12])) == ["0", "950", "160k", "1.23T"]
    assert sorted(["k=32", "k=8", "k=1e-05"], key=natural) == ["k=1e-05", "k=8", "k=32"]
