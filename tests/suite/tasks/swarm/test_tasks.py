import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from shiftbench import make_task
from shiftbench.agents.references import Idle, Script
from shiftbench.suite.engine.deployment import deploy
from shiftbench.suite.shifts.selection import Shifts
from tests.randomness import KEY

NAMES = ["move", "target", "coverage", "line"]
STAY, LEFT, RIGHT = 0, 1, 2


def layouts(name, count=200, **options):
    keys = jax.random.split(KEY, count)
    return map(np.asarray, jax.jit(jax.vmap(make_task(name, **options).place))(keys))


def play(name, starts, landmarks, *actions):
    """The task, its last state, and each step's rewards."""
    task = make_task(name, n_agents=len(starts))

    @jax.jit
    def run(starts, landmarks, actions):
        state = task.arrange(starts, landmarks)
        return jax.lax.scan(lambda state, action: task.step(None, state, action), state, actions)

    state, outcomes = run(np.float32(starts), np.float32(landmarks), np.int32(actions))
    return task, jax.device_get(state), np.asarray(outcomes.reward)


@pytest.mark.parametrize("name", ["target", "coverage", "line"])
@pytest.mark.parametrize("n", [1, 2, 37])
def test_nobody_starts_in_contact_or_arrived_and_landmarks_have_room(name, n):
    for starts, landmarks in zip(*layouts(name, n_agents=n), strict=True):
        distances = cdist(starts, landmarks)
        assert (np.diag(distances) if name == "target" else distances).min() > 0.225
        assert pdist(starts).min(initial=1) > 0.3
        assert pdist(landmarks).min(initial=1) > 0.3


@pytest.mark.parametrize(("arena", "half_width"), [("paper-min", 2), ("paper-max", 6)])
@pytest.mark.parametrize("name", NAMES)
def test_the_papers_arenas_have_the_printed_size(name, arena, half_width):
    starts, landmarks = layouts(name, n_agents=16, arena=arena)
    assert 0.99 * half_width < np.abs(starts).max() <= half_width
    assert np.abs(landmarks).max() <= half_width
    if name == "target":
        assert np.linalg.norm(starts - landmarks, axis=-1).min() > 0.225


def test_line_slots_are_evenly_spaced_and_starts_lie_in_a_band():
    for starts, slots in zip(*layouts("line", 20, n_agents=37), strict=True):
        np.testing.assert_allclose(slots, np.linspace(slots[0], slots[-1], 37), atol=1e-5)
        assert np.linalg.norm(slots[-1] - slots[0]) == pytest.approx(0.6 * 36, rel=1e-5)
        assert cdist(starts, slots).min(1).max() < 2.5


def test_target_rewards_worked_by_hand():
    """Agent 0 moves 0, 0.02 and 0.035 to its goal. Agent 1 rests on its own, far away."""
    task, state, reward = play("target", [[0, 0], [5, 5]], [[1, 0], [5, 5.1]], *[[RIGHT, STAY]] * 3)
    np.testing.assert_allclose(reward, [[0, 0.1], [0.04, 0.1], [0.07, 0.1]], atol=1e-6)
    expected = {
        "success": 0.5,
        "collisions": 0,
        "speed": (0.2 + 0.35 + 0.4625) / 6,
        "arrival_time": (1 + 1 / 3) / 2,
        "all_arrived": 0,
    }
    assert jax.tree.map(float, task.metrics(state)) == pytest.approx(expected, abs=1e-5)


def test_each_contact_costs_a_quarter():
    starts = [[0, 0], [0.2, 0], [0.4, 0]]
    task, state, reward = play("target", starts, [[0, 9], [1, 9], [2, 9]], [STAY] * 3)
    np.testing.assert_allclose(reward, [[-0.25, -0.5, -0.25]], atol=1e-6)
    assert task.metrics(state)["collisions"] == pytest.approx(4 / 3)


def test_move_pays_for_speed_only_within_range():
    """Speed is 0.5 after one push, and capped after two. Agent 1 is out of range."""
    task, state, reward = play("move", [[0, 0], [5, 5]], [[0, 0], [9, 9]], *[[RIGHT, LEFT]] * 2)
    np.testing.assert_allclose(reward, [[0.1 * 0.5 / 0.65, 0], [0.1, 0]], atol=1e-6)
    assert set(task.metrics(state)) == {"collisions", "speed"}


def test_a_landmark_counts_once_and_the_loser_is_sent_to_a_free_one():
    starts, landmarks = [[-0.2, 0], [0.15, 0], [3, 0]], [[0, 0], [3, 0.1], [0, 7]]
    task, state, reward = play("coverage", starts, landmarks, [STAY] * 3)
    np.testing.assert_allclose(reward, [[0, 0.1, 0.1]], atol=1e-6)
    np.testing.assert_allclose(state.aims.goal, [[0, 7], [0, 0], [3, 0.1]])
    np.testing.assert_array_equal(state.aims.sighted.taken, [[1, 1, 0], [0, 1, 0], [0, 1, 0]])
    assert task.metrics(state)["success"] == pytest.approx(2 / 3)


def test_an_agent_between_two_landmarks_covers_one():
    task, state, _ = play("coverage", [[0, 0], [5, 5]], [[0.1, 0], [-0.1, 0]], [STAY] * 2)
    assert task.metrics(state)["success"] == 0.5


@pytest.mark.parametrize("n", [1, 2])
@pytest.mark.parametrize("name", ["move", "coverage"])
def test_agents_at_one_point_stay_finite_and_match_the_spec(name, n):
    task, state, reward = play(name, [[0, 0]] * n, [[0, 0]] * n, [STAY] * n, [RIGHT] * n)
    obs, spec = jax.jit(task.observe)(state), task.spec
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((obs, reward)))
    assert obs.flat.shape == (n, spec.flat_width)
    assert obs.global_state.shape == (spec.state_width,)
    assert (obs.mask.sum(1) == n - 1).all()
    assert not obs.neighbours[~obs.mask].any()


@pytest.mark.parametrize("name", NAMES)
def test_the_script_solves_an_odd_size(name):
    task = make_task(name, n_agents=37)
    scores = deploy(Script(task.spec.scripted), task, Shifts(), 0, 16).episodes
    assert np.mean(scores["speed"]) > 0.6 if name == "move" else np.mean(scores["success"]) > 0.8


def test_doing_nothing_scores_nothing():
    task = make_task("coverage", n_agents=4)
    scores = deploy(Idle(task.spec.actions), task, Shifts(), 0, 16).episodes
    assert max(scores["success"]) == 0
    assert set(scores["arrival_time"]) == {1}
