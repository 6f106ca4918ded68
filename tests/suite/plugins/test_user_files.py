"""Agents and tasks from users' own files."""

import shutil
from pathlib import Path

import pytest

import shiftbench
from shiftbench import InputError
from shiftbench.suite.scenario.planning import plan

EXAMPLES = Path(__file__).parents[3] / "examples"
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


@pytest.mark.slow
def test_the_tutorials_agent_and_task_reach_the_leaderboard(tmp_path, without_workers):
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


def test_each_file_gets_its_own_neighbours_and_an_edit_runs_again(
    scenario, tmp_path, without_workers
):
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


@pytest.mark.parametrize("option", ["seed", "budget", "flops"])
def test_a_tasks_option_cannot_replace_a_column(scenario, tmp_path, option):
    wider = f"class Wider(Block):\n    {option}: int = 0\n"
    (tmp_path / "task.py").write_text((EXAMPLES / "my_task.py").read_text() + wider)
    path = scenario('tasks = {name = "task.py:Wider"}\nagents = {name = "zero"}')
    assert plan(path)
    with pytest.raises(InputError, match=f"option '{option}', like a column"):
        plan(path, {f"deploy.{option}": 1})


@pytest.mark.parametrize("metric", ["seed", "budget", "return", "obs_delay"])
def test_a_tasks_metric_cannot_replace_a_column(scenario, tmp_path, metric):
    wider = f"class Wider(Block):\n    def metrics(self, state): return {{'{metric}': 1.0}}\n"
    (tmp_path / "task.py").write_text((EXAMPLES / "my_task.py").read_text() + wider)
    path = scenario('tasks = {name = "task.py:Wider"}\nagents = {name = "zero"}')
    with pytest.raises(InputError, match=f"metric '{metric}', like another column"):
        plan(path, {"deploy.obs_delay": 1})


def test_any_agent_goes_through_one_task_of_a_builtin_scenario(tmp_path, monkeypatch):
    write_agent(tmp_path, 1.0)
    monkeypatch.chdir(tmp_path)
    entries = plan("robustness-control", tasks=["Pendulum"], agents=["./mine.py:Mine", "qmix"])
    assert {(entry.config.task, entry.label) for entry in entries} == {("pendulum", "Mine")}
