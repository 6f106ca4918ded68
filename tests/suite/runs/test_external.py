"""Policies that were trained elsewhere, through `evaluate`."""

import runpy

import gymnasium
import numpy as np
import pytest

import shiftbench
from shiftbench import InputError

pytestmark = pytest.mark.usefixtures("without_figures")


def pump(obs):
    return 0.3 * np.sign(obs[..., 2:])


def test_a_function_scores_what_a_plain_gymnasium_loop_does(scenario, tmp_path):
    path = scenario(
        "[deploy]\nepisodes = 3\nsweep.attack_eps = [2.0]\nattack_steps = 1\nattack = 'pgd'"
    )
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
    assert (attacked["shift"], attacked.attack) == ("attack_eps=2 attack_steps=1", "search")
    with pytest.raises(InputError, match="trained elsewhere"):
        shiftbench.load_policy(tmp_path)


class Remembering:
    """A controller that takes the speed from the last two angles."""

    last = None

    def reset(self):
        self.last = None

    def __call__(self, obs):
        angle = np.arctan2(obs[1], obs[0])
        before, self.last = angle if self.last is None else self.last, angle
        return np.array([-20 * np.sin(angle - before)], np.float32)


@pytest.mark.parametrize("resets", [True, False])
def test_a_function_with_state_scores_what_it_does_in_a_plain_loop(tmp_path, resets):
    oracle, controller, expected = gymnasium.make("Pendulum-v1"), Remembering(), np.zeros(3)
    for episode in range(3):
        seen, _ = oracle.reset(seed=episode)
        if resets:
            controller.reset()
        for _ in range(200):
            seen, reward, *_ = oracle.step(controller(seen))
            expected[episode] += reward
    mine = Remembering()
    options = {"overrides": {"deploy.episodes": 3}, "reset": mine.reset if resets else None}
    found = shiftbench.evaluate(mine, "pendulum", tmp_path, label="Mine", **options)
    np.testing.assert_allclose(found.episodes["return"], expected, rtol=1e-3)


def test_an_attack_on_a_function_with_state_is_refused(tmp_path):
    attacked = {"deploy.episodes": 1, "deploy.attack_eps": 0.1}
    with pytest.raises(InputError, match="two answers to one observation"):
        shiftbench.evaluate(Remembering(), "pendulum", tmp_path, label="Mine", overrides=attacked)
    assert not [*tmp_path.iterdir()]


def test_a_call_changes_what_another_stored_only_if_it_is_told_to(tmp_path):
    def after(policy, noise, **options):
        changes = {"deploy.episodes": 1, "deploy.obs_noise_var": noise}
        shiftbench.evaluate(
            policy, "pendulum", tmp_path, label="Mine", overrides=changes, **options
        )
        rows = shiftbench.load(tmp_path).rows
        return sorted(each.obs_noise_var.tolist() for _, each in rows.groupby("config"))

    assert after(pump, 1) == [[0, 1]]
    assert after(pump, 2, if_exists="append") == [[0, 1, 2]]
    assert after(pump, 3) == [[0, 1, 2], [0, 3]]
    assert after(lambda obs: 0.0, 4, if_exists="replace") == [[0, 4]]


def test_a_shift_that_the_task_lacks_is_refused_as_by_run(tmp_path):
    with pytest.raises(InputError, match="friction_scale does not apply to pendulum"):
        shiftbench.evaluate(
            pump, "pendulum", tmp_path, label="Mine", overrides={"deploy.friction_scale": 2}
        )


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
