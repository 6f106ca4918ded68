"""Against SciPy, and by simulation with a known truth. `-s` prints the rates in docs/reports.md."""

import numpy as np
import pytest
from scipy import stats

from shiftbench.suite.report import statistics
from shiftbench.suite.report.statistics import Sample


def draw(noise, shape, random):
    """Mean 0 and deviation 1. The skewed kind has a long tail of poor seeds."""
    return random.normal(size=shape) if noise == "normal" else 1 - random.exponential(size=shape)


def test_estimates_equal_scipys():
    first, second = np.array([1.0, 2, 4, 8]), np.array([0.0, 1, 0.5, 2, 2, 9, -3, 1])
    upper = stats.ttest_1samp(first, 0).confidence_interval().high
    assert first.mean() + statistics.half_width(Sample.of(first)) == pytest.approx(upper)
    assert statistics.welch_p(Sample.of(first), Sample.of(second)) == pytest.approx(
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
    found = Sample.of(draw(noise, (20_000, seeds), np.random.default_rng(0)))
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


@pytest.mark.parametrize("noise", ["normal", "skewed"])
@pytest.mark.parametrize(("agents", "seeds"), [(2, 5), (4, 5), (7, 5), (7, 20)])
def test_equal_agents_rarely_get_a_sole_leader(agents, seeds, noise):
    scores = draw(noise, (1000, agents, seeds), np.random.default_rng(0))
    ranks = [statistics.tied_ranks(sorted(each, key=np.mean, reverse=True)) for each in scores]
    alone, split = np.mean([(each.count(1) == 1, each[-1] > 1) for each in ranks], 0)
    print(f"{agents} agents, {noise}, {seeds} seeds: a sole leader {alone}, any split {split}")
    assert alone < 0.05
    assert split < 0.03 * agents


def test_a_noisy_leader_does_not_tie_the_others_together():
    noise = np.array([-1.0, 0, 1])
    assert statistics.tied_ranks([10 + 9 * noise, 9 + noise / 10, 5 + noise / 10]) == [1, 1, 3]


def test_seeds_that_run_away_do_not_tie_by_their_own_variance():
    steady, runaway = np.linspace(-10, -9, 5), -np.logspace(2, 8, 5)
    assert statistics.welch_p(Sample.of(steady), Sample.of(runaway)) > 0.3
    assert statistics.tied_ranks([steady, runaway]) == [1, 2]


@pytest.mark.parametrize("lead", np.linspace(0, 2, 9))
def test_the_rank_test_equals_scipys(lead):
    first, second = np.random.default_rng(0).normal(size=(2, 20))
    first = first[:12] + lead
    found = stats.mannwhitneyu(first, second, False, "greater", method="asymptotic")
    assert statistics.outranks(first, second) == (found.pvalue < 0.005)
