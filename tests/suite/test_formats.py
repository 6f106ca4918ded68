"""Folders written by each released format must open whole, for ever. Never regenerate them."""

import io
import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import shiftbench
from shiftbench.suite.core.spaces import Obs
from shiftbench.suite.report.publishing import write_report
from shiftbench.suite.report.spreadsheets import to_csv
from shiftbench.suite.shifts.selection import Shifts
from shiftbench.suite.store.base import FORMAT

HOME = Path(__file__).parent / "formats"
ON_ANOTHER_SCALE = ["normalised", "top_return", "top_is"]
"""Up to release 0.4, `random` was 0 and a scripted controller 1."""
pytestmark = pytest.mark.parametrize("version", range(1, FORMAT + 1))


def test_tables_have_the_values_that_were_exported_then(version, tmp_path):
    results = shiftbench.load(HOME / str(version))
    then = pd.read_csv(HOME / f"{version}.csv", dtype={"config": str}).dropna(axis=1, how="all")
    now = pd.read_csv(io.BytesIO(to_csv(results.rows)), dtype={"config": str})
    measured = then.columns.difference(ON_ANOTHER_SCALE)
    pd.testing.assert_frame_equal(now[measured], then[measured])
    assert len(results.episodes) == 2 * (then.status == "ok").sum()
    assert set(results.curves.run) == set(then.dropna(subset="train_steps").run)
    write_report(results, tmp_path)
    assert "diverged on pendulum" in (tmp_path / "index.html").read_text(encoding="utf-8")


def test_an_old_export_is_normalised_as_its_folder_is(version):
    folder, table = (shiftbench.load(HOME / f"{version}{end}").rows for end in ("", ".csv"))
    columns = ["normalised", "floor_score", "top_score", "top_is", "task_options"]
    assert folder.query("task == 'pendulum' and status == 'ok'").normalised.notna().all()
    pd.testing.assert_frame_equal(table[columns], folder[columns])


def test_policies_act_as_they_did_then(version):
    folder = HOME / str(version)
    then = json.loads((HOME / f"{version}.json").read_text())
    assert set(then) == set(
        shiftbench.load(folder).rows.query("status == 'ok' and agent != 'external'").run
    )
    for run, outputs in then.items():
        np.testing.assert_allclose(respond(folder, run).ravel(), outputs, rtol=1e-3, atol=1e-6)


def test_loading_a_policy_builds_no_table(version, monkeypatch):
    monkeypatch.setattr("shiftbench.suite.report.results.build_rows", pytest.fail)
    policy = shiftbench.load_policy(HOME / str(version), agent="zero", task="pendulum", seed=100)
    assert isinstance(policy, shiftbench.Policy)


def respond(folder, run):
    """Q-values where there are any, and otherwise actions, for fixed observations."""
    policy = shiftbench.load_policy(folder, run=run)
    config = shiftbench.load(folder).find(run=run)[1].config
    spec = Shifts.parse(config.shifts).change_spec(shiftbench.make_task(config.task).spec)

    def wave(*shape):
        return np.sin(np.arange(6 * np.prod(shape), dtype=np.float32)).reshape(6, *shape)

    neighbours = wave(spec.neighbours, spec.neighbour_width)
    obs = Obs(
        wave(spec.own_width), neighbours, wave(spec.neighbours) > -2, wave(spec.broadcast_width)
    )
    if callable(policy):
        return jax.jit(lambda: policy(obs))()
    return jax.jit(lambda: policy.act(jax.random.key(0), None, obs)[1])()
