"""Saves and loads policies as named arrays. A policy file holds no code."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from shiftbench.suite import catalogue, streams
from shiftbench.suite.environment import shifted_spec
from shiftbench.suite.errors import InputError
from shiftbench.suite.folder import RunFolder, read_arrays, write_arrays
from shiftbench.suite.interfaces import Agent, BaseTask, Policy, Spec
from shiftbench.suite.jax_settings import FLOAT32
from shiftbench.suite.records import EXTERNAL, Entry, RunConfig, Settings
from shiftbench.suite.shifts import Shifts
from shiftbench.suite.user_files import file_name, forget_files

Code = str | Path | Sequence[str | Path]


def rebuild(config: RunConfig, home: Path | None) -> tuple[BaseTask, Shifts, Agent]:
    """What a record was trained with. Without `home`, only installed names are accepted."""
    task = catalogue.build_task(config.task, config.task_options, home)
    agent = catalogue.agent_class(config.agent, home).parse(config.agent_options)
    return task, Shifts.parse(config.shifts), agent


def with_own_code(config: RunConfig, code: Code) -> RunConfig:
    """Points the files that a record names at the user's copies, which alone may be run."""
    paths = [Path(each).absolute() for each in ([code] if isinstance(code, str | Path) else code)]
    names = {}
    for kind in ("task", "agent"):
        if file := file_name(getattr(config, kind)):
            wanted = Path(file.file).name
            if not (copies := [path for path in paths if path.name == wanted]):
                raise InputError(
                    f"this policy needs {file}, and results never run code unasked; "
                    f"if you trust your copy of {wanted}, give its path as `code`"
                )
            names[kind] = f"{copies[0]}:{file.attribute}"
    return RunConfig(**config.model_dump() | names)


def save_policy(run: RunFolder, policy: Policy) -> None:
    leaves = jax.tree.leaves_with_path(eqx.filter(policy, eqx.is_array))
    write_arrays(run.policy, {_name(path): np.asarray(leaf) for path, leaf in leaves})


def restore_policy(run: RunFolder, config: RunConfig, home: Path | None) -> Policy:
    task, shifts, agent = rebuild(config, home)
    return read_policy(run, agent, shifted_spec(task, shifts))


def read_policy(run: RunFolder, agent: Agent, spec: Spec) -> Policy:
    arrays = read_arrays(run.policy)

    def fill(path: Any, leaf: Any) -> Any:
        if not isinstance(leaf, jax.ShapeDtypeStruct):
            return leaf
        if _name(path) not in arrays or arrays[_name(path)].shape != leaf.shape:
            raise InputError(f"{run.policy} has no array {_name(path)} of shape {leaf.shape}")
        return jnp.asarray(arrays[_name(path)])

    def untrained() -> Policy:
        return agent.policy(agent.init(streams.key(0, streams.Role.AGENT_INIT), spec))

    return jax.tree.map_with_path(fill, eqx.filter_eval_shape(untrained))


@FLOAT32.applied()
def load_policy(folder: str | Path, /, *, code: Code = (), **columns: Any) -> Policy:
    """The policy of the one run whose rows have these values.

    For example, `load_policy("results", label="skarl", train_n=16, seed=100)`. An agent or a task
    from a file needs `code`: the path of that file, or a list of both paths.
    """
    run, entry = find_policy(folder, code, columns)
    return restore_policy(run, entry.config, Path())


def find_policy(
    folder: str | Path, code: Code, columns: Settings, any_seed: bool = False
) -> tuple[RunFolder, Entry]:
    from shiftbench.suite.report.loading import load  # pandas is slow to import in a worker

    run, entry = load(folder).choose(columns, any_seed)
    if entry.config.agent == EXTERNAL:
        raise InputError(f"{entry.label} was trained elsewhere, and only its scores are kept")
    if not run.trained:
        raise InputError(f"{entry.label} on {entry.config.task} failed in training")
    forget_files()
    return run, entry.model_copy(update={"config": with_own_code(entry.config, code)})


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
