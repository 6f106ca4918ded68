import numpy as np
import pandas as pd
import pytest
from scipy import stats

from shiftbench.suite.report.boards import boards, compact, half_width
from shiftbench.suite.report.rows import LEADING, TRAILING


def table(*rows):
    shared = dict.fromkeys([*LEADING, *TRAILING], np.nan) | {
        "task": "target",
        "task_version": 1,
        "variant": "",
        "split": "test",
        "shifted": "",
        "status": "ok",
        "config": "aaaaaa",
        "train_n": 4,
        "deploy_n": 4,
        "episodes": 8,
        "budget": 100,
    }
    return pd.DataFrame([shared | {"label": name, "return": x} | more for name, x, more in rows])


def rankings(*rows):
    return [
        [line[:3] for line in ranking.lines]
        for board in boards(table(*rows))
        for ranking in board.rankings()
    ]


def test_interval_is_students_over_seeds():
    values = pd.Series([1.0, 2, 4, 8])
    assert values.mean() + half_width(values) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval().high
    )
    assert np.isnan(half_width(values[:2]))


def test_a_failed_seed_is_counted_and_never_improves_a_rank():
    assert rankings(
        ("lucky", 9, {}),
        ("lucky", np.nan, {"status": "failed"}),
        ("poor", 1, {}),
        ("good", 5, {}),
    ) == [[["good", "1", "5.00"], ["poor", "1", "1.00"], ["lucky", "1 (+1 failed)", "9.00"]]]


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
def test_what_is_not_comparable_is_not_ranked_together(difference):
    assert len(rankings(("a", 1, {}), ("b", 2, difference))) == 2


def test_two_configurations_under_one_label_are_not_pooled():
    assert rankings(("a", 1, {}), ("a", 3, {"config": "bbbbbb"})) == [
        [["a #bbbbbb", "1", "3.00"], ["a #aaaaaa", "1", "1.00"]]
    ]


def test_grid_has_train_sizes_down_and_deploy_sizes_across():
    resized = {"shifted": "n_agents"}
    (board,) = boards(
        table(
            ("a", 1, {}),
            ("a", 2, {**resized, "deploy_n": 16}),
            ("a", 3, {**resized, "train_n": 16}),
            ("a", 4, {"train_n": 16, "deploy_n": 16}),
            ("a", 99, {"shifted": "n_agents obs_noise_var", "deploy_n": 16}),
        )
    )
    grid = board.grid("return", "n_agents", "deploy_n")
    assert grid.header == ["Agent", "Train N", "M = 4", "M = 16"]
    assert grid.lines == [["a", "4", "1.00", "2.00"], ["a", "16", "3.00", "4.00"]]


def test_compact_numbers():
    assert list(map(compact, [0, 950, 160_000, 1.234e12])) == ["0", "950", "160k", "1.23T"]
