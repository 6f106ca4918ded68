import tomllib
from typing import ClassVar

import pytest

from shiftbench.agents.parts.control import ControlLearner
from shiftbench.agents.parts.tuned import FOLDER, TunedLearner
from shiftbench.agents.ppo import Ppo
from shiftbench.suite.plugins.catalogue import agent_class, installed

AGENTS = {name: agent_class(name) for name in installed("agent")}
LEARNERS = {name: kind for name, kind in AGENTS.items() if issubclass(kind, TunedLearner)}

SHARED = """
[tuned.'gymnasium:*']
envs = 2
epochs = 2
anchors = 2
[tuned.lqr]
envs = 3
epochs = 3
[presets.paper.'*']
restart_after = false
epochs = 4
"""
OWN = """
[tuned.lqr]
epochs = 5
[tuned.'*']
envs = 1
hidden = 1
[tuned.ant]
misspelt = 1
[presets.paper.lqr]
epochs = 6
"""


@pytest.fixture
def learner(tmp_path):
    (tmp_path / "shared.toml").write_text(SHARED)
    (tmp_path / "own.toml").write_text(f"extends = '{tmp_path / 'shared.toml'}'\n{OWN}")

    class Mine(Ppo):
        defaults_file: ClassVar[str] = str(tmp_path / "own.toml")

    return Mine


def test_the_more_specific_table_wins_and_then_the_agents_own(learner):
    assert learner.tuned("pendulum") == {"envs": 1, "hidden": 1}
    assert learner.tuned("gymnasium:Hopper-v5") == {"envs": 2, "hidden": 1, "epochs": 2}
    assert learner.tuned("lqr") == {"envs": 3, "hidden": 1, "epochs": 5}


def test_presets_merge_likewise_and_false_turns_an_option_off(learner):
    assert learner.presets("ant") == {"paper": {"restart_after": False, "epochs": 4}}
    assert learner.presets("lqr") == {"paper": {"restart_after": False, "epochs": 6}}
    assert learner.parse(learner.presets("lqr")["paper"]).restart_after is None


def test_a_learner_without_a_file_has_no_tuned_defaults_or_presets():
    assert ControlLearner.tuned("pendulum") == {}
    assert ControlLearner.presets("pendulum") == {}


def test_an_unknown_option_in_the_agents_own_file_is_left_for_validation_to_refuse(learner):
    assert "misspelt" in learner.tuned("ant")


def test_each_learner_has_a_file_of_its_own_name():
    assert {path.stem for path in FOLDER.glob("*.toml")} == set(LEARNERS)
    assert all(kind.defaults_file == f"{name}.toml" for name, kind in LEARNERS.items())


@pytest.mark.parametrize("path", sorted(FOLDER.rglob("*.toml")), ids=lambda path: path.stem)
def test_every_shipped_table_is_valid_and_each_of_its_options_is_used(path):
    def read(path):
        return tomllib.loads(path.read_text("utf-8"))

    content, name = read(path), path.relative_to(FOLDER).as_posix()
    users = [
        kind
        for kind in LEARNERS.values()
        if name in (kind.defaults_file, read(FOLDER / kind.defaults_file).get("extends"))
    ]
    assert users
    assert set(content) <= {"extends", "tuned", "presets"}
    for tables in (content.get("tuned", {}), *content.get("presets", {}).values()):
        for task, options in tables.items():
            assert task == "*" or task.partition(":")[0] in installed("task")
            assert set(options) <= {option for kind in users for option in kind.model_fields}
            for kind in users:
                for preset in ({}, *kind.presets(task).values()):
                    kind.parse(kind.tuned(task) | preset)
