"""Policies that were trained elsewhere, through `evaluate`."""

import runpy

import gymnasium
import numpy as np
import pytest

import shiftbench
from shiftbench import InputError


def pump(obs):
    return 0.3 * np.sign(obs[..., 2:])


def test_a_function_scores_what_a_plain_gymnasium_loop_does(scenario, tmp_path):
    path = scenario("[deploy]\nepisodes = 3\nsweep.attack_eps = [2.0]\nattack_steps = 1")
    results = shiftbench.evaluate(pump, "pendulum", tmp_path, label="Pump", scenario=path)
    oracle, expected = gymnasium.make("Pendulum-v1"), np.zeros(3)
    for episode in range(3):
        seen, _ = oracle.reset(seed=episode)
        for _ in range(200):
            seen, reward, *_ = oracle.step(pump(seen))
            expected[episode] += reward
    np.testing.assert_allclose(results.episodes.query("row == 0")["return"], expected, rtol=2e-3)

    batched = shiftbench.evaluate(
        pump, "pendulum", tmp_path / "batched", label="Pump", scenario=path, batched=True
    )
    assert batched.episodes.equals(results.episodes)

    clean, attacked = (row for _, row in shiftbench.load(tmp_path).rows.iterrows())
    assert clean["return"] != attacked["return"]
    assert clean[["train_steps", "train_seconds", "train_flops", "act_flops"]].isna().all()
    assert clean.act_seconds > 0
    with pytest.raises(InputError, match="trained elsewhere"):
        shiftbench.load_policy(tmp_path)


def test_conditions_add_up_for_one_policy_and_start_afresh_for_another(tmp_path):
    def shifts_after(policy, **deploy):
        changes = {f"deploy.{key}": value for key, value in (deploy | {"episodes": 1}).items()}
        shiftbench.evaluate(policy, "pendulum", tmp_path, label="Mine", overrides=changes)
        return shiftbench.load(tmp_path).rows["shift"].tolist()

    shifts_after(pump, obs_noise_var=1)
    assert shifts_after(pump, obs_noise_var=2) == ["", "obs_noise_var=1", "obs_noise_var=2"]
    assert shifts_after(lambda obs: 0.0) == [""]


def test_a_swarm_function_gets_the_whole_teams_observation(tmp_path):
    def still(obs):
        return np.zeros(len(obs.own), int)

    changes = {"deploy.episodes": 1, "deploy.n_agents": 8}
    rows = shiftbench.evaluate(
        still, "move", tmp_path, label="Still", trained_with={"n_agents": 4}, overrides=changes
    ).rows
    assert rows[["train_n", "deploy_n"]].to_numpy().tolist() == [[4, 4], [4, 8]]
    assert rows.speed.max() < 1e-3


@pytest.mark.parametrize(
    ("policy", "error", "message"),
    [
        (lambda obs: obs, InputError, r"shape \(3,\), not \(1,\)"),
        (lambda obs: (obs[:1], None), InputError, "the action alone"),
        (lambda obs: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_faulty_function_raises_before_anything_is_written(tmp_path, policy, error, message):
    with pytest.raises(error, match=message):
        shiftbench.evaluate(policy, "pendulum", tmp_path / "out", label="Mine")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_stable_baselines3_example(tmp_path, monkeypatch, pytestconfig):
    pytest.importorskip("stable_baselines3")
    monkeypatch.chdir(tmp_path)
    example = pytestconfig.rootpath / "examples" / "sb3_sac.py"
    assert runpy.run_path(example)["results"].rows["return"][0] > -200
