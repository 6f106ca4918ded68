"""The committed table, the pages that are made from it, and its use as a baseline."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from shiftbench import check, load
from shiftbench.suite.cli import app
from shiftbench.suite.core.settings import describe
from shiftbench.suite.report.markdown import to_markdown
from shiftbench.suite.report.spreadsheets import to_csv
from shiftbench.suite.report.terminal import print_leaderboard
from shiftbench.suite.report.under_shift import kept
from shiftbench.suite.scenario.planning import plan
from shiftbench.suite.standard.verdict_page import to_verdict_page

REPORTS = Path(__file__).parents[3] / "reports"

UNMEASURED = {
    "walker": {"obs_noise_var", "obs_bias", "obs_dropout", "attack_eps"},
    "ant": {"mass_scale"},
}
"""The shifts that docs/leaderboard.md lists as missing from the table."""

pytestmark = pytest.mark.xdist_group("published")


@pytest.fixture(scope="module")
def published():
    return load("standard")


def test_the_pages_are_those_of_the_table(published):
    """`python -m shiftbench.suite.standard reports` writes them again."""
    assert to_markdown(published.leaderboard) == (REPORTS / "leaderboard.md").read_text("utf-8")
    assert to_verdict_page(published.rows) == (REPORTS / "verdicts.md").read_text("utf-8")


def test_the_file_has_the_normalised_scores_that_loading_it_gives(published):
    written = pd.read_csv(REPORTS / "standard.csv", usecols=["normalised"]).normalised
    np.testing.assert_allclose(written, published.rows.normalised, rtol=1e-5)


def test_a_denser_swarm_keeps_what_its_return_does(published):
    """On Target the floor is 0, so the share kept is the ratio of returns: 9.46 / 9.96."""
    (board,) = (each for each in published.leaderboard.boards if each.title == "target v1")
    met = {(group.name, group.shift): group for group in board.groups if group.train_n == 16}
    assert kept(met["mfrl", ""], met["mfrl", "density=1.5"]) == pytest.approx(0.95, abs=1e-3)
    assert np.isnan(kept(met["zero", ""], met["zero", "density=1.5"]))


def test_the_share_kept_moves_with_the_return_everywhere(published):
    moves = [
        (kept(clean, shifted) - 1) * (shifted.mean("return") - clean.mean("return"))
        for board in published.leaderboard.boards
        for standing in board.standings
        for clean in standing.everyone
        for shifted in board.shifted(clean)
        if not shifted.failed
    ]
    assert np.nanmin(moves) > -1e-12


def test_nobody_exceeds_the_best_known_score(published):
    clean = (g for board in published.leaderboard.boards for g in board.groups if not g.shift)
    assert max(group.mean("normalised") for group in clean) == pytest.approx(1, abs=1e-5)


def test_references_with_discrete_actions_were_searched(published):
    """They score the same under both attacks, and no learner does."""
    attacked = published.rows.query("task == 'target' and attack_eps > 0").groupby("agent")
    searched = attacked.attack.agg(lambda used: set(used) == {"search"})
    same = attacked.apply(lambda rows: rows.groupby("shift")["return"].mean().nunique() == 1)
    assert set(searched.index[searched]) == set(same.index[same]) == {"zero", "random", "scripted"}


def test_it_has_every_line_seed_and_condition_that_the_set_plans(published):
    planned = {}
    for entry in plan("standard"):
        variant = describe({k: v for k, v in entry.variant.items() if k != "n_agents"})
        line = planned.setdefault((entry.config.task, variant, entry.train_n, entry.label), {})
        unmeasured = UNMEASURED.get(entry.config.task, set())
        line[entry.seed] = sum(unmeasured.isdisjoint(each.shifts) for each in entry.conditions)
    lines = published.rows.groupby(["task", "variant", "train_n", "label"])
    assert {line: rows.seed.value_counts().to_dict() for line, rows in lines} == planned


def test_all_agents_meet_a_condition_on_the_same_episodes(published):
    """Otherwise they would rank apart, and the verdicts would compare unlike things."""
    conditions = published.rows.groupby(["task", "variant", "train_n", "shift"])
    assert conditions.episodes.nunique().max() == 1


def test_both_parts_on_ant_deploy_alike():
    """They differ in their seeds alone, so each has its own list of conditions."""
    (sac, *_), (other, *_) = plan("standard-ant-sac"), plan("standard-locomotion", tasks=["ant"])
    assert sac.conditions == other.conditions


def test_beside_a_users_rows_the_terminal_shows_only_their_settings(published, tmp_path, capsys):
    mine = published.rows.query("task == 'target' and train_n == 64 and label == 'vdn'")
    (tmp_path / "mine.csv").write_bytes(to_csv(mine.assign(label="Mine")))
    print_leaderboard(load("standard", tmp_path / "mine.csv"))
    printed = capsys.readouterr().out
    assert set(re.findall(r"(\w+) v\d+, N = (\d+)", printed)) == {("target", "64")}
    assert all(word in printed for word in ["Mine", "skarl", "more tables"])
    assert "pendulum" not in printed


def test_a_users_other_configuration_of_our_agent_is_told_from_ours(published, tmp_path):
    mine = published.rows.query("task == 'lqr' and label == 'ppo'")
    (tmp_path / "mine.csv").write_bytes(to_csv(mine.assign(config="abcdef", run="mine")))
    (board,) = load(tmp_path / "mine.csv", "standard").own_leaderboard.boards
    assert {"ppo #abcdef", "ppo (published)", "sac"} <= {group.name for group in board.groups}


def test_the_reports_stay_under_20_mb():
    assert sum(path.stat().st_size for path in REPORTS.rglob("*")) < 20e6


@pytest.mark.slow
def test_a_rows_command_gives_a_row_that_passes_the_gate(
    published, tmp_path, monkeypatch, without_workers
):
    chosen = "task == 'pendulum' and label == 'ppo' and shift == 'obs_delay=1'"
    monkeypatch.chdir(tmp_path)
    command = shlex.split(published.rows.query(chosen).command.iloc[0])
    assert CliRunner().invoke(app, command[1:]).exit_code == 0
    verdict = check(load("again"), published, partial=True)
    assert (verdict.passed, verdict.compared) == (True, 2)


def test_a_table_of_the_users_own_goes_before_the_published_one(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    with (REPORTS / "standard.csv").open(encoding="utf-8") as table:
        Path("standard").write_text(next(table) + next(table), "utf-8")
    assert len(load("standard").rows) == 1
    assert "your own" in caplog.text
