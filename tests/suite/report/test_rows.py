"""Folders are written by hand here, so each expected value is one that the test stored."""

import pandas as pd
import pytest
from matplotlib.figure import Figure

from shiftbench import Results, load
from shiftbench.suite.report.gallery import Gallery
from shiftbench.suite.report.settings import Change
from shiftbench.suite.report.under_shift import by_condition

ANT = {"task": "ant"}
FUNCTION = {"agent": "external", "steps": None}


def returns(*scores):
    """The returns on Ant that have these normalised scores."""
    return [994.8008728027344 + score * (6000 - 994.8008728027344) for score in scores]


def shares_kept(results):
    (board,) = results.leaderboard.boards
    tables = (by_condition(board, standing)[0] for standing in board.standings)
    return [[table.header, *table.texts] for table in tables]


def test_a_quick_run_is_shown_beside_a_long_one_and_never_paired_with_it(store, read):
    noise = {"obs_noise_var": 1}
    store("a", ({}, returns(1, 0.2, 0.3)), (noise, returns(0.8, 0, 0.1)), **ANT)
    results = read(store("a", ({}, returns(1)), (noise, returns(0.8)), **ANT))
    assert results.rows.episodes.tolist() == [3, 3, 1, 1]
    assert [table[1] for table in shares_kept(results)] == [["a", "60%"], ["a", "80%"]]
    assert results.leaderboard.contests == []
    assert results.matrices().tasks == ["ant v1, 3 episodes"]


def test_a_shift_on_fewer_episodes_is_held_to_the_same_clean_episodes(store, read):
    results = read(store("a", ({}, returns(1, 0.2)), ({"obs_delay": 1}, returns(0.8)), **ANT))
    assert shares_kept(results) == [[["Agent", "obs_delay=1 (1 episode)"], ["a", "80%"]]]


def test_a_shift_on_fewer_seeds_is_held_to_the_same_clean_seeds(store, read):
    store("a", ({}, returns(0.2)), seed=1, **ANT)
    results = read(store("a", ({}, returns(1)), ({"obs_delay": 1}, returns(0.8)), **ANT))
    assert shares_kept(results)[0][1] == ["a", "80%"]


def test_two_scenarios_show_a_shared_run_once_and_each_budget_apart(store, read):
    store("a", ({}, [-500]))
    store("a", ({}, [-500]), ({"obs_delay": 1}, [-600]), scenario="b")
    results = read(store("a", ({}, [-200]), scenario="c", steps=8000))
    assert sorted(results.rows["return"]) == [-600, -500, -200]
    names = [line[1] for line in results.leaderboard.tables[0].texts]
    assert names == ["a (8k steps)", "a (100 steps)"]


def test_second_calls_of_evaluate_are_a_policy_of_their_own(store, read):
    for seed in 0, 1:
        for call in 1, 2:
            run = f"f-seed{seed}-call{call}"
            folder = store("f", ({}, [-100 * call]), seed=seed, run=run, **FUNCTION)
    results = read(folder)
    groups = results.leaderboard.boards[0].groups
    assert sorted(group.seeds["return"].tolist() for group in groups) == [[-200] * 2, [-100] * 2]
    alone = Results([(folder, entry) for entry in folder.entries() if entry.run == run])
    assert alone.rows.config[0] == results.rows.set_index("run").config[run]


def test_calls_of_evaluate_in_two_folders_are_not_pooled_as_seeds(store):
    folders = [store("f", ({}, [-1]), run=out, out=out, **FUNCTION).path for out in "xy"]
    assert load(*folders).rows.config.nunique() == 2


@pytest.mark.parametrize(
    ("agent", "task", "recorded", "shown"),
    [
        ("mine.py:Mine", "pendulum", "search", "search"),
        ("ppo", "pendulum", "pgd", "pgd"),
        ("external", "pendulum", None, "search"),
        ("scripted", "target", None, "search"),
        ("scripted", "lqr", None, "pgd"),
        ("mine.py:Mine", "pendulum", None, ""),
    ],
)
def test_a_row_has_the_attack_that_was_used(store, read, agent, task, recorded, shown):
    attacked = {"attack_eps": 0.1}, {"episodes": {"return": [1]}, "attack": recorded}
    results = read(store("a", ({}, [2]), attacked, agent=agent, task=task))
    assert results.rows.get("attack", pd.Series([None] * 2)).fillna("").tolist() == ["", shown]
    assert ("is the search for a" in results.leaderboard.tables[1].note) == (shown == "search")


def test_unknown_shifts_and_ranges_are_data(store, read):
    gusts = [({"Gust": strength}, [-300]) for strength in (10, [0.0, 3.0], 2, [2.5, 4.0])]
    late = {"Gust": 2, "Gust_start": 50}, [-250]
    results = read(store("a", ({}, [-200]), *gusts, late))
    (board,) = results.leaderboard.boards
    groups = board.shifted(board.standings[0].agents[0])
    shifts = ["Gust=0..3", "Gust=2", "Gust=2 Gust_start=50", "Gust=2.5..4", "Gust=10"]
    assert [group.shift for group in groups] == shifts
    assert groups[0].changes == {"Gust": Change(None, (0, 3))}
    assert groups[2].changes == {"Gust": Change(None, 2), "Gust_start": Change(None, 50)}

    (plan,), _ = Gallery(results).chosen()
    plan.draw(figure := Figure())
    ticks = [label.get_text() for label in figure.axes[0].get_xticklabels()]
    assert ticks == ["default (trained)", "0..3", "2", "2.5..4", "10"]


def test_two_sources_of_a_deployed_shift_are_two_conditions(store, read):
    for seed, source in enumerate(["abc", "def"]):
        folder = store("a", ({}, [-200]), ({"gust": 1}, [-300]), seed=seed, shift_source=source)
    shifts = [group.shift for group in read(folder).leaderboard.boards[0].groups]
    assert shifts == ["", "gust=1 (source abc)", "gust=1 (source def)"]


def test_two_sources_of_a_shift_in_training_rank_apart(store, read):
    for source in "abc", "def":
        folder = store(source, ({}, [-200]), shifts={"gust": 1}, shift_source=source)
    titles = [title for title, _ in read(folder).leaderboard.answers]
    assert titles == [f"pendulum v1, gust=1 (source {source})" for source in ("abc", "def")]


def test_a_range_of_whole_numbers_in_training_reads_as_a_range(store, read):
    folder = store("a", ({}, [-200]), ({"obs_delay": 5}, [-300]), shifts={"obs_delay": [0.0, 3.0]})
    (board,) = read(folder).leaderboard.boards
    assert board.title == "pendulum v1, obs_delay=0..3"
    assert board.groups[1].changes == {"obs_delay": Change((0, 3), 5)}
