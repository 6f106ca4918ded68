"""Checks that an agent or a task keeps the promises of `interfaces`."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from shiftbench.suite import catalogue, streams
from shiftbench.suite.cost import blank_iteration
from shiftbench.suite.evaluation import deploy
from shiftbench.suite.folder import RunFolder
from shiftbench.suite.interfaces import Agent, BaseTask, Learner, Obs, Policy, Spec, Task
from shiftbench.suite.jax_settings import FLOAT32
from shiftbench.suite.policies import read_policy, save_policy
from shiftbench.suite.shifts import Shifts
from shiftbench.suite.training import train


@FLOAT32.applied()
def check_agent(agent: Agent, task: str | BaseTask, *, run: bool = True) -> None:
    """Raises an AssertionError that names the first promise that the agent breaks on the task.

    Shapes and types are checked by tracing. With `run`, it also trains for two iterations, twice,
    and saves, loads and deploys the policy.
    """
    task = catalogue.make_task(task) if isinstance(task, str) else task
    spec, key = task.spec, streams.key(0, streams.Role.AGENT_INIT)
    _require(not (reason := agent.misfit(spec)), f"it does not fit the task: {reason}")
    _require(type(agent).parse(agent.dump()) == agent, "its options must be plain TOML values")
    policy = eqx.filter_eval_shape(lambda: agent.policy(agent.init(key, spec)))
    _require(isinstance(policy, Policy), "`policy` must return a Policy")
    resizable = "n_agents" in type(task).model_fields
    for n in [spec.n_agents, *([1, spec.n_agents + 3] if resizable else [])]:
        memory = eqx.filter_eval_shape(lambda policy, n=n: policy.initial_memory(n), policy)
        after, action = eqx.filter_eval_shape(
            type(policy).act, policy, key, memory, replace(spec, n_agents=n).blank_obs()
        )
        _same(after, memory, "the memory that `act` returns")
        _check_action(action, spec, n, f"the action of `act` for {n} agents")

    steps = 0
    if isinstance(agent, Learner):
        state, actors, decision, rollout = blank_iteration(task, agent)
        first = jax.ShapeDtypeStruct(decision.action.shape[1:], decision.action.dtype)
        _check_action(first, spec, spec.n_agents, "the action of `explore`")
        _same(decision.memory, actors.memory, "the memory that `explore` returns")
        updated, metrics = eqx.filter_eval_shape(agent.update, key, state, rollout, jnp.zeros(()))
        _same(updated, state, "the state that `update` returns")
        _require(isinstance(metrics, dict), "`update` must return a state and a dict of metrics")
        steps = 2 * rollout.terminated.size
    if run:
        _check_training(agent, task, steps)


def _check_training(agent: Agent, task: BaseTask, steps: int) -> None:
    first, again = (train(task, Shifts(), agent, 0, steps).policy for _ in range(2))
    if jax.default_backend() == "cpu":
        _require(eqx.tree_equal(first, again), "the same seed must give the same policy")
    with TemporaryDirectory() as scratch:
        save_policy(RunFolder(Path(scratch)), first)
        loaded = read_policy(RunFolder(Path(scratch)), agent, task.spec)
    _require(eqx.tree_equal(loaded, first), "all that a policy learns must be in its arrays")
    deploy(loaded, task, Shifts(), 0, 1)


@FLOAT32.applied()
def check_task(task: str | BaseTask) -> None:
    """Raises an AssertionError that names the first promise that the task breaks."""
    task = catalogue.make_task(task) if isinstance(task, str) else task
    spec, key = task.spec, streams.key(0, streams.Role.TRAINING)
    n = spec.n_agents
    _require(min(spec.horizon, spec.test_horizon, n) >= 1, "its horizons and size must be positive")
    _require(len(spec.coordinates) == spec.own_width, "`names` must name each coordinate")
    if isinstance(task, Task):
        state = jax.eval_shape(task.reset, key)
        after, outcome = jax.eval_shape(task.step, key, state, spec.actions.idle(n))
        _same(after, state, "the state that `step` returns")
        _same(outcome.reward, jnp.zeros(n), "the reward")
        _same(outcome.terminated, jnp.array(False), "`terminated`")
    else:
        state = jnp.zeros(spec.own_width)
    _same(jax.eval_shape(task.observe, state), spec.blank_obs(), "the observation, by its spec,")
    for reading in jax.tree.leaves(jax.eval_shape(task.sense, state)) if n > 1 else ():
        _require(reading.shape[:1] == (n,), "each reading must have one row for each agent")
    for name, metric in jax.eval_shape(task.metrics, state).items():
        _require(metric.shape == (), f"the metric {name!r} must be a scalar")
    if spec.scripted:
        _check_action(
            jax.eval_shape(spec.scripted, spec.blank_obs()), spec, n, "the script's action"
        )

    def play(shifts: Shifts) -> Any:
        return deploy(_Wandering(spec), task, shifts, 0, 2).episodes

    _require(play(Shifts()) == play(Shifts()), "episodes must depend on their keys alone")
    for shift in sorted(task.own_shifts - {"message_loss"}):
        weak, strong = (play(Shifts.parse({shift: strength})) for strength in (0.25, 0.75))
        _require(weak != strong, f"{shift} is in `own_shifts`, but changes nothing")


class _Wandering(Policy):
    spec: Spec = eqx.field(static=True)

    def act(self, key: Any, memory: None, obs: Obs) -> tuple[None, Any]:
        return None, self.spec.actions.sample(key, len(obs.own))


def _check_action(action: PyTree, spec: Spec, n: int, what: str) -> None:
    _same(action, spec.actions.idle(n), what)


def _same(found: PyTree, expected: PyTree, what: str) -> None:
    """The same structure, with arrays of the same shapes and types."""

    def described(tree: PyTree) -> dict[str, str]:
        return {
            jax.tree_util.keystr(path): f"{leaf.dtype}{list(leaf.shape)}"
            for path, leaf in jax.tree.leaves_with_path(tree)
            if isinstance(leaf, jax.Array | np.ndarray | jax.ShapeDtypeStruct)
        }

    has, needs = described(found), described(expected)
    for path in needs | has:
        got, wanted = has.get(path, "absent"), needs.get(path, "absent")
        _require(got == wanted, f"{what}{path and f' at {path}'} must be {wanted}, not {got}")


def _require(holds: Any, promise: str) -> None:
    if not holds:
        raise AssertionError(promise)
