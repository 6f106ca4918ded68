"""Saves and loads policies as named arrays. A policy file holds no code."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from shiftbench.suite.core import streams
from shiftbench.suite.core.agent import Agent, Policy
from shiftbench.suite.core.errors import InputError
from shiftbench.suite.core.jax_settings import FLOAT32
from shiftbench.suite.core.settings import Settings
from shiftbench.suite.core.spaces import Spec
from shiftbench.suite.plugins.user_files import file_name, forget_files
from shiftbench.suite.scenario.building import rebuild
from shiftbench.suite.store.choosing import RUN_COLUMNS, choose_run
from shiftbench.suite.store.folder import Folder, RunFolder, read_arrays, write_arrays
from shiftbench.suite.store.records import EXTERNAL, Entry, RunConfig

Code = str | Path | Sequence[str | Path]


def own_copy(name: str, code: Code) -> str:
    """Points a name that a record holds at the user's copy of its file, which alone may be run."""
    if not (file := file_name(name)):
        return name
    paths = [Path(each).absolute() for each in ([code] if isinstance(code, str | Path) else code)]
    wanted = Path(file.file).name
    if not (copies := [path for path in paths if path.name == wanted]):
        raise InputError(
            f"this policy needs {file}, and results never run code unasked; "
            f"if you trust your copy of {wanted}, give its path as `code`"
        )
    return f"{copies[0]}:{file.attribute}"


def _with_own_code(config: RunConfig, code: Code) -> RunConfig:
    names: Settings = {kind: own_copy(getattr(config, kind), code) for kind in ("task", "agent")}
    names["shift_files"] = {key: own_copy(file, code) for key, file in config.shift_files.items()}
    return RunConfig(**config.model_dump() | names)


def save_policy(run: RunFolder, policy: Policy) -> None:
    leaves = jax.tree.leaves_with_path(eqx.filter(policy, eqx.is_array))
    write_arrays(run.policy, {_name(path): np.asarray(leaf) for path, leaf in leaves})


def restore_policy(run: RunFolder, config: RunConfig, home: Path | None) -> Policy:
    task, shifts, agent = rebuild(config, home)
    return read_policy(run, agent, shifts.change_spec(task.spec))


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

    For example, `load_policy("results", label="skarl", train_n=16, seed=100)`. An agent, a task
    or a training shift from a file needs `code`: the path of that file, or a list of paths.
    """
    run, entry = find_policy(folder, code, columns)
    return restore_policy(run, entry.config, Path())


def find_policy(
    folder: str | Path, code: Code, columns: Settings, any_seed: bool = False
) -> tuple[RunFolder, Entry]:
    """The chosen run, and its entry with users' files replaced by those in `code`."""
    (source := Folder(Path(folder))).require_results()
    entries = [(source, entry) for entry in source.entries()]
    if columns.keys() - RUN_COLUMNS:
        from shiftbench.suite.report.results import Results  # pandas is slow to import

        entries = Results(entries).entries_with(columns)
    run, entry = choose_run(entries, columns, any_seed)
    if entry.config.agent == EXTERNAL:
        raise InputError(f"{entry.label} was trained elsewhere, and only its scores are kept")
    if not run.trained:
        raise InputError(f"{entry.label} on {entry.config.task} failed in training")
    forget_files()
    return run, entry.model_copy(update={"config": _with_own_code(entry.config, code)})


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
