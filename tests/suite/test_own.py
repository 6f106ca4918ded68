"""Users' own agents, tasks and policies."""

import runpy
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import shiftbench
from shiftbench import InputError
from shiftbench.suite.planning import plan

EXAMPLES = Path(__file__).parents[2] / "examples"
CONSTANT = """
import jax.numpy as jnp
from shiftbench import Agent, Policy
from helpers import PUSH

class Push(Policy):
    def act(self, key, memory, obs):
        return None, jnp.full((1, 1), PUSH)

class Mine(Agent):
    gain: int = 1
    def init(self, key, spec): return Push()
    def policy(self, state): return state
"""


def write_agent(folder, push):
    folder.mkdir(exist_ok=True)
    (folder / "mine.py").write_text(CONSTANT)
    (folder / "helpers.py").write_text(f"PUSH = {push}\n")


def study(scenario, *names, more=""):
    agents = "".join(f"[[agents]]\nname = '{name}'\nlabel = '{name}'\n" for name in names)
    return scenario(f"seeds = 1\n[deploy]\nepisodes = 2\n[[tasks]]\nname = 'lqr'\n{agents}{more}")


def test_the_tutorials_agent_and_task_reach_the_leaderboard(tmp_path):
    home = shutil.copytree(EXAMPLES, tmp_path / "études")
    changes = {"seeds": [100], "agents.my_agent.py:Reinforce.hidden": 16}
    rows = shiftbench.run(home / "own.toml", tmp_path / "out", overrides=changes).rows
    assert set(rows.status) == {"ok"}
    scores = rows[rows["shift"] == ""].set_index(["task", "label"])["return"]
    assert scores["target", "Reinforce hidden=16"] > 3 + scores["target", "zero"]
    assert scores["my_task.py:Block", "ppo"] > 0.5 * scores["my_task.py:Block", "zero"]
    assert "Reinforce" in (tmp_path / "out/report/index.html").read_text(encoding="utf-8")

    with pytest.raises(InputError, match="never run code unasked"):
        shiftbench.load_policy(tmp_path / "out", hidden=16)
    policy = shiftbench.load_policy(tmp_path / "out", hidden=16, code=home / "my_agent.py")
    assert policy.network.width_size == 16


def test_each_file_gets_its_own_neighbours_and_an_edit_runs_again(scenario, tmp_path):
    write_agent(tmp_path / "a", 1.0)
    write_agent(tmp_path / "b", 2.0)
    path = study(scenario, "a/mine.py:Mine", r"b\mine.py:Mine")
    first = shiftbench.run(path, tmp_path / "out", jobs=1).rows["return"]
    assert first[0] != first[1]
    (tmp_path / "a/helpers.py").write_text("PUSH = 2.00\n")
    assert shiftbench.run(path, tmp_path / "out", jobs=1).rows["return"].tolist() == [first[1]] * 2
    assert len(list(tmp_path.glob("out/runs/*"))) == 3


@pytest.mark.parametrize(
    ("name", "more", "added", "message"),
    [
        ("mine.py:Mine", "gian = 2", "", "did you mean 'gain'"),
        ("mine.py:Mine", "sweep.gain = [1, 'a']", "", "valid integer"),
        ("mine.py:Mien", "", "", "did you mean 'Mine'"),
        ("mine.py:Push", "", "", "subclass of shiftbench.Agent"),
        ("mine.py:Half", "", "class Half(Agent): ...", "must define init, policy"),
        ("mine.py:Odd", "", "class Odd(Mine): steps: int = 1", "option 'steps'"),
        ("mine.py", "", "", "mine.py:Class"),
        ("gone.py:Mine", "", "", "no such file"),
        ("mine.py:Mine", "", "import absent", "line 14: ModuleNotFoundError"),
        ("mine.py:Mine", "", "def (", "SyntaxError"),
    ],
)
def test_faults_in_a_file_are_named(scenario, tmp_path, name, more, added, message):
    write_agent(tmp_path, 1.0)
    (tmp_path / "mine.py").write_text(CONSTANT + added)
    with pytest.raises(InputError, match=message):
        plan(study(scenario, name, more=more))


def test_any_agent_goes_through_one_task_of_a_builtin_scenario(tmp_path, monkeypatch):
    write_agent(tmp_path, 1.0)
    monkeypatch.chdir(tmp_path)
    entries = plan("robustness-control", tasks=["Pendulum"], agents=["./mine.py:Mine", "qmix"])
    assert {(entry.config.task, entry.label) for entry in entries} == {("pendulum", "Mine")}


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
def test_the_stable_baselines3_example(tmp_path, monkeypatch):
    pytest.importorskip("stable_baselines3")
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path(EXAMPLES / "sb3_sac.py")["results"].rows["return"][0] > -200
