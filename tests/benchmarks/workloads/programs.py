"""What the workloads that are one compiled program share."""

from abc import ABC, abstractmethod
from functools import lru_cache

import jax
import numpy as np

from shiftbench.suite.engine.compilation import Compiler


def key():
    return jax.random.key(0, impl="philox4x32")


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


class Program(ABC):
    """Compiled as the harness compiles, and timed without that."""

    timeout = 240
    repeat = (5, 10, 3.0)

    @abstractmethod
    def build(self, *params):
        """A function of (fixed, carry) that gives the next carry and a result, and those two."""

    def setup(self, *params):
        self.function, self.fixed, carry = _built(type(self), params)
        self.carry = jax.tree.map(jax.numpy.copy, carry)
        self.call = Compiler().bind(self.function, self.fixed, donate=True)
        self.time_call()

    def time_call(self, *params):
        self.carry, result = jax.block_until_ready(self.call(self.carry))
        return result


@lru_cache(maxsize=1)
def _built(kind, params):
    """asv calls `setup` before every sample."""
    function, fixed, carry = kind().build(*params)
    arrays = jax.tree.map(lambda x: jax.device_put(x) if isinstance(x, np.ndarray) else x, fixed)
    return function, arrays, carry
