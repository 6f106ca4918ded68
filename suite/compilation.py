"""Compiles programs ahead of their use, so that compiling and running are timed apart."""

import os
import time
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
from platformdirs import user_cache_path

_KEPT = 64
_programs: dict[Any, Callable[..., Any]] = {}


def configure_jax() -> None:
    """Settings for a process that trains and deploys."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(user_cache_path("shiftbench") / "jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    # GPUs otherwise multiply in TF32, whose 10 bits are too few for the kernel solves.
    jax.config.update("jax_default_matmul_precision", "highest")


class Compiler:
    """Compiles each program once a process, and adds up the time that takes."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def __call__(
        self, function: Callable[..., Any], *args: Any, donate: bool = False
    ) -> Callable[..., Any]:
        """`function`, compiled for arguments like `args`. Whatever is not an array is static.

        With `donate`, a call may overwrite every argument but the first.
        """
        leaves, structure = jax.tree.flatten(args)
        kinds = tuple(jax.typeof(leaf) if eqx.is_array(leaf) else leaf for leaf in leaves)
        signature = function, donate, structure, kinds
        if signature not in _programs:
            began = time.perf_counter()
            jitted: Any = eqx.filter_jit(function, donate="all-except-first" if donate else "none")
            _programs[signature] = jitted.lower(*args).compile()
            self.seconds += time.perf_counter() - began
            if len(_programs) > _KEPT:
                del _programs[next(iter(_programs))]
        return _programs[signature]


def timed(program: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    """The result of a call, and the seconds until the device has finished it."""
    began = time.perf_counter()
    result = jax.block_until_ready(program(*args))
    return result, time.perf_counter() - began
