"""Saves and loads policies as named arrays. A policy file holds no code."""

from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from shiftbench.suite import catalogue, streams
from shiftbench.suite.errors import InputError
from shiftbench.suite.folder import RunFolder, read_arrays, write_arrays
from shiftbench.suite.interfaces import Agent, BaseTask, Policy
from shiftbench.suite.records import RunConfig


def rebuild(config: RunConfig) -> tuple[BaseTask, Agent]:
    """The task and the agent of a record. Its names can only be those of installed ones."""
    task = catalogue.make_task(config.task, **config.task_options)
    return task, catalogue.agent_class(config.agent).parse(config.agent_options)


def save_policy(run: RunFolder, policy: Policy) -> None:
    leaves = jax.tree.leaves_with_path(eqx.filter(policy, eqx.is_array))
    write_arrays(run.policy, {_name(path): np.asarray(leaf) for path, leaf in leaves})


def restore_policy(run: RunFolder, config: RunConfig) -> Policy:
    task, agent = rebuild(config)
    arrays = read_arrays(run.policy)

    def fill(path: Any, leaf: Any) -> Any:
        if not isinstance(leaf, jax.ShapeDtypeStruct):
            return leaf
        if _name(path) not in arrays or arrays[_name(path)].shape != leaf.shape:
            raise InputError(f"{run.policy} has no array {_name(path)} of shape {leaf.shape}")
        return jnp.asarray(arrays[_name(path)])

    def untrained() -> Policy:
        return agent.policy(agent.init(streams.key(0, streams.Role.AGENT_INIT), task.spec))

    return jax.tree.map_with_path(fill, eqx.filter_eval_shape(untrained))


def load_policy(folder: str | Path, /, **columns: Any) -> Policy:
    """The policy of the one run whose rows have these values.

    For example, `load_policy("results", label="skarl", train_n=16, seed=100)`.
    """
    from shiftbench.suite.report.results import load  # pandas is slow to import in a worker

    run, entry = load(folder).find(**columns)
    if not run.trained:
        raise InputError(f"{entry.label} on {entry.config.task} failed in training")
    return restore_policy(run, entry.config)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
