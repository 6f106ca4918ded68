"""Against SciPy, and by simulation with a known truth. `-s` prints the rates in docs/reports.md."""

import numpy as np
import pytest
from scipy import stats

from shiftbench.suite.report import statistics
from shiftbench.suite.report.statistics import Sample


def sample(values):
    return Sample(values.mean(-1), values.std(-1, ddof=1), values.shape[-1])


def draw(noise, shape, random):
    """Mean 0 and deviation 1. The skewed kind has a long tail of poor seeds."""
    return random.normal(size=shape) if noise == "normal" else 1 - random.exponential(size=shape)


def test_estimates_equal_scipys():
    first, second = np.array([1.0, 2, 4, 8]), np.array([0.0, 1, 0.5, 2, 2, 9, -3, 1])
    upper = stats.ttest_1samp(first, 0).confidence_interval().high
    assert first.mean() + statistics.half_width(sample(first)) == pytest.approx(upper)
    assert statistics.welch_p(sample(first), sample(second)) == pytest.approx(
        stats.ttest_ind(first, second, equal_var=False).pvalue
    )
    assert statistics.iqm_interval(np.split(second, 2))[0] == pytest.approx(
        stats.trim_mean(second, 0.25)
    )
    assert statistics.improvement([first], [second]) == pytest.approx(
        stats.mannwhitneyu(first, second).statistic / 32
    )


def test_each_task_counts_the_same_however_many_seeds_it_has():
    tasks = [np.zeros(3), np.ones(30)]
    assert statistics.iqm_interval(tasks)[0] == pytest.approx(0.5)
    np.testing.assert_allclose(statistics.profile(tasks, np.array([-1, 0, 1])), [1, 0.5, 0])


def test_pareto_front():
    costs, scores = np.array([3, 1, 2, 2, 4.0]), np.array([5, 1, 5, 4, 6.0])
    assert statistics.pareto_front(costs, scores).tolist() == [1, 2, 4]


@pytest.mark.parametrize(("noise", "least"), [("normal", 0.93), ("skewed", 0.85)])
@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_coverage_of_the_mean(noise, least, seeds):
    found = sample(draw(noise, (20_000, seeds), np.random.default_rng(0)))
    covered = np.mean(np.abs(found.mean) <= statistics.half_width(found))
    print(f"mean, {noise}, {seeds} seeds: {covered:.3f}")
    assert least <= covered < 0.96


@pytest.mark.parametrize("trials", [200, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("noise", "least"), [("normal", 0.93), ("skewed", 0.85)])
@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("means", [[0, 9], [0, 1, 3, 3, 8]], ids=["2 tasks", "5 tasks"])
def test_coverage_of_the_iqm(means, seeds, noise, least, trials):
    random, means = np.random.default_rng(0), np.array(means)[:, None]
    truth = stats.trim_mean((means + draw(noise, (len(means), 200_000), random)).ravel(), 0.25)
    runs = means + draw(noise, (trials, len(means), seeds), random)
    estimates, margins = np.transpose([statistics.iqm_interval(each) for each in runs])
    covered = np.mean(np.abs(estimates - truth) <= margins)
    print(f"IQM, {len(means)} tasks, {noise}, {seeds} seeds, {trials} trials: {covered:.3f}")
    assert covered >= least


def test_equal_agents_rarely_get_a_sole_leader():
    scores = np.random.default_rng(0).normal(size=(500, 4, 5))
    ranks = [statistics.tied_ranks(sorted(map(sample, agents), reverse=True)) for agents in scores]
    assert np.mean([each.count(1) == 1 for each in ranks]) < 0.05
