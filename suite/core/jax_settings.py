"""The JAX settings that results depend on. They hold inside our own work, and nowhere else."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import jax


class JaxSettings(NamedTuple):
    matmul_precision: str | None
    x64: bool

    @staticmethod
    def current() -> "JaxSettings":
        values = jax.config.values
        return JaxSettings(values["jax_default_matmul_precision"], values["jax_enable_x64"])

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Holds the settings on this thread, as a context manager or as a decorator."""
        with jax.default_matmul_precision(self.matmul_precision), jax.enable_x64(self.x64):
            yield


FLOAT32 = JaxSettings(matmul_precision="highest", x64=False)
"""A GPU otherwise multiplies in TF32, whose 10 bits are too few for the kernel solves."""


@contextmanager
def full_precision() -> Iterator[None]:
    """Full float32 products, for functions that users call on arrays of their own."""
    with jax.default_matmul_precision(FLOAT32.matmul_precision):
        yield
