"""Compiles programs on first use, and times compiling apart from running."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import equinox as eqx
import jax
from cachetools import LRUCache
from jax.experimental.compilation_cache.compilation_cache import reset_cache
from jaxtyping import PyTree
from platformdirs import user_cache_path

from shiftbench.suite.core.jax_settings import FLOAT32

_MOST_PROGRAMS = 96
"""The compiled programs that a process keeps. A run under `robustness-swarm` uses about 70. Each
takes hundreds of memory maps, of which Linux allows a process 65,530."""
_FASTER_ON_A_CPU: dict[str, Any] = {
    # The default of 256 leaves half of each AVX-512 register unused.
    "xla_cpu_prefer_vector_width": 512,
    # YNNPACK gets the matrix products alone. Its reductions are slow on short axes.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
_programs = LRUCache[Any, Callable[..., Any]](_MOST_PROGRAMS)


class Compiler:
    """Compiles each program once a process, and keeps the two clocks."""

    def __init__(self) -> None:
        self.compile_seconds = 0.0
        self.run_seconds = 0.0

    def bind(
        self, function: Callable[..., Any], fixed: PyTree, donate: bool = False
    ) -> Callable[..., Any]:
        """`function(fixed, ...)`, compiled for the arguments of its first call.

        Whatever in `fixed` is not an array is static. The other arguments and the result hold
        arrays only. With `donate`, a call may overwrite those arguments.
        """
        leaves, structure = jax.tree.flatten(fixed)
        arrays, static = eqx.partition(leaves, eqx.is_array)
        program = None

        def traced(arrays: list[Any], args: tuple[Any, ...]) -> Any:
            return function(jax.tree.unflatten(structure, eqx.combine(arrays, static)), *args)

        @FLOAT32.applied()
        def compiled(args: tuple[Any, ...]) -> Callable[..., Any]:
            inputs, layout = jax.tree.flatten((arrays, args))
            key = function, donate, structure, tuple(static), layout, *map(jax.typeof, inputs)
            jitted = jax.jit(traced, donate_argnums=1 if donate else ())
            return self._compiled(key, lambda: _compile(jitted.lower(arrays, args)))

        def call(*args: Any) -> Any:
            nonlocal program
            program = program or compiled(args)
            return program(arrays, args)

        return call

    @contextmanager
    def running(self) -> Iterator[None]:
        """Adds the time inside, less any compiling, to `run_seconds`. Block before leaving."""
        began = time.perf_counter() - self.compile_seconds
        yield
        self.run_seconds += time.perf_counter() - self.compile_seconds - began

    def _compiled(self, key: Any, build: Callable[[], Any]) -> Callable[..., Any]:
        if key not in _programs:
            began = time.perf_counter()
            _programs[key] = build()
            self.compile_seconds += time.perf_counter() - began
        return _programs[key]


@contextmanager
def disk_cache() -> Iterator[None]:
    """Keeps what is compiled inside on disk: in the user's own cache for JAX, or else in ours."""
    before = jax.config.values
    folder = before["jax_compilation_cache_dir"]
    wanted = {
        "jax_compilation_cache_dir": str(user_cache_path("shiftbench") / "jax")
        if folder is None
        else folder,
        "jax_persistent_cache_min_compile_time_secs": 0.1,
    }

    def use(values: dict[str, Any]) -> None:
        for name in wanted:
            jax.config.update(name, values[name])
        if folder is None:
            reset_cache()

    use(wanted)
    try:
        yield
    finally:
        use(before)


@disk_cache()
def _compile(lowered: jax.stages.Lowered) -> Callable[..., Any]:
    try:
        return lowered.compile(_FASTER_ON_A_CPU)
    except jax.errors.JaxRuntimeError:  # XLA may drop either option in any release
        return lowered.compile()
