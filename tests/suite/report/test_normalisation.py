"""Expected values come from the definition: (score - floor) / (top - floor), or top / score."""

import numpy as np
import pandas as pd
import pytest

from shiftbench import load
from shiftbench.suite.report.under_shift import kept
from shiftbench.suite.store.folder import write_record
from shiftbench.suite.store.records import References

OWN = {"task": "mine.py:Mine", "task_source": "abc", "task_options": {"gain": 1.0}}
HALVED = {"task_version": 1, "zero": 0, "random": 0, "floor": 0, "top": 5, "by_ratio": False}


def measured(folder, **scores):
    fields = {"zero": 2, "random": 1, "floor": 2, "top": None, "by_ratio": False} | OWN | scores
    write_record(
        folder.references_file("of" + fields["task_source"]), References(task_version=1, **fields)
    )
    return folder


def note(results):
    return results.leaderboard.tables[0].note


def test_the_floor_is_the_better_of_zero_and_random(store, read):
    """On Ant, doing nothing earns 994.8 and random actions -65.9."""
    rows = read(store("a", ({}, [994.8]), ({"obs_delay": 1}, [6000]), task="ant")).rows
    np.testing.assert_allclose(rows.normalised, [0, 1], atol=1e-6)


def test_a_built_in_tasks_top_is_frozen(store, read):
    store("a", ({}, [-132.9]))
    results = read(store("lucky", ({}, [-50])))
    assert results.rows.normalised.tolist() == [1, pytest.approx(1.079, abs=1e-3)]
    assert "the best known (value iteration" in note(results)


def test_a_size_that_was_never_published_takes_the_next_larger_ones_top(store, read):
    for n in 3, 4:
        task = {"task": "target", "task_options": {"n_agents": n}}
        folder = store(f"a{n}", ({}, [5]), **task)
    measured(folder, task="target", task_source="", task_options={"n_agents": 3}, floor=1)
    three, four = read(folder).rows.itertuples()
    assert (three.floor_score, four.floor_score) == (1, 0)
    assert (three.top_score, three.top_is) == (four.top_score, "frozen")


def test_lqr_keeps_its_ratio(store, read):
    rows = read(store("a", ({}, [2 * -9.1345457726717]), task="lqr")).rows
    assert rows.normalised[0] == pytest.approx(0.5)


def test_a_task_option_that_halves_the_return_at_deployment_halves_the_score(store, read):
    """The folder also has references under that option, as release 0.4 measured them."""
    folder = measured(store("a", ({}, [10]), ({"gain": 0.5}, [5]), **OWN), floor=0, scripted=10)
    halved = References(**OWN | {"task_options": {"gain": 0.5}}, **HALVED)
    write_record(folder.references_file("0"), halved)
    results = read(folder)
    assert results.rows.normalised.tolist() == [1, 0.5]
    assert kept(*results.leaderboard.boards[0].groups) == 0.5


@pytest.mark.parametrize(
    ("scores", "top", "said"),
    [
        ({}, 6, "the best clean mean in this report (b)"),
        ({"scripted": 5}, 6, "the best clean mean in this report (b)"),
        ({"scripted": 10}, 10, "in this report (the scripted controller)"),
        ({"scripted": 10, "top": 5}, 5, "the best known."),
    ],
)
def test_a_users_task_states_its_top_or_takes_the_reports_best(store, read, scores, top, said):
    store("a", ({}, [4]), ({"obs_bias": 1}, [99]), **OWN)
    store("b", ({}, [5]), **OWN)
    results = read(measured(store("b", ({}, [7]), seed=1, **OWN), **scores))
    assert results.rows.normalised[0] == (4 - 2) / (top - 2)
    assert said in note(results)


def test_training_under_a_shift_does_not_move_the_top(store, read):
    store("a", ({}, [10]), **OWN)
    rows = read(measured(store("a", ({}, [6]), shifts={"obs_delay": 1}, **OWN))).rows
    assert rows.normalised.tolist() == [1, 0.5]


def test_nothing_is_normalised_where_nobody_beats_the_floor(store, read):
    results = read(measured(store("a", ({}, [1.5]), **OWN)))
    assert results.rows.normalised.isna().all()
    assert "Nothing is normalised" in note(results)


def test_a_task_is_ranked_and_normalised_by_the_metric_that_it_names(store, read):
    for label, value, share in ("greedy", 9, 0.4), ("sure", 3, 0.8):
        folder = store(label, ({}, {"episodes": {"return": [value], "covered": [share]}}), **OWN)
    results = read(measured(folder, ranked_by="covered", floor=0))
    assert results.rows.normalised.tolist() == [0.5, 1]
    assert results.leaderboard.answers[0][1].startswith(
        "sure has the highest mean, 0.80 in covered"
    )


def test_two_sources_of_a_task_have_their_own_ranks_and_references(store, read):
    measured(store("a", ({}, [6]), **OWN), top=10)
    edited = OWN | {"task_source": "def"}
    results = read(measured(store("b", ({}, [60]), **edited), **edited, floor=20, top=100))
    assert results.rows.normalised.tolist() == [0.5, 0.5]
    titles = [title for title, _ in results.leaderboard.answers]
    assert titles == ["mine.py:Mine v1, source abc", "mine.py:Mine v1, source def"]


@pytest.mark.parametrize(
    ("returns", "tops", "then", "now"),
    [([10, 5], [10, 5], [1, 1], [1, 0.375]), ([-4, -8], [-2, -4], [0.5, 0.5], [0.5, 0.25])],
    ids=["range", "ratio"],
)
def test_an_old_table_takes_its_clean_rows_references(tmp_path, returns, tops, then, now):
    floors = {"zero_return": 2, "random_return": 0} if returns[0] > 0 else {"random_return": -99}
    old = {"task": "mine.py:Mine", "label": "a", "seed": 0, "status": "ok", "train_n": 1}
    old |= {"episodes": 1, "variant": "", "split": "test", "task_version": 1, "budget": 1}
    old |= {"shift": ["", "gain=0.5"], "return": returns, "normalised": then, "top_return": tops}
    pd.DataFrame(old | floors | {"top_is": "scripted"}).to_csv(tmp_path / "old.csv", index=False)
    assert load(tmp_path / "old.csv").rows.normalised.tolist() == now
