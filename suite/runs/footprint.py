"""A rough model of a program's time on one CPU core and of its memory, read from its jaxpr."""

from typing import Any

from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params

from shiftbench.suite.core.flops import primitive_flops, total

# Fitted to the built-in agents on an AMD EPYC core.
_PRODUCT_FLOP = 1 / 150e9
_OTHER_FLOP = 1 / 8e9
_OPERATION = 0.07e-6
_COPIES = 2
"""For transposes and for buffers that XLA keeps longer than it must."""

_DENSE = "dot_general", "cholesky", "triangular_solve", "conv_general_dilated"
_STORED = *_DENSE, "gather", "concatenate", "sort", "scan", "while", "cond", "random_bits"


def seconds(jaxpr: Jaxpr) -> float:
    def primitive(equation: JaxprEqn) -> float:
        rate = _PRODUCT_FLOP if equation.primitive.name in _DENSE else _OTHER_FLOP
        return _OPERATION + rate * primitive_flops(equation)

    return total(jaxpr, primitive)


def peak_bytes(jaxpr: Jaxpr) -> float:
    """A program's memory: its inputs, and the peak of results that XLA cannot fuse away."""
    return sum(map(_bytes, jaxpr.invars)) + _COPIES * _temporaries(jaxpr)


def _temporaries(jaxpr: Jaxpr) -> float:
    last_use = {id(v): at for at, equation in enumerate(jaxpr.eqns) for v in equation.invars}
    last_use |= {id(variable): len(jaxpr.eqns) for variable in jaxpr.outvars}
    alive: list[tuple[int, float]] = []
    peak = 0.0
    for at, equation in enumerate(jaxpr.eqns):
        inner = max(map(_temporaries, jaxprs_in_params(equation.params)), default=0.0)
        alive = [(until, size) for until, size in alive if until >= at]
        for variable in equation.outvars:
            until = last_use.get(id(variable), at)
            if equation.primitive.name in _STORED or at + 8 < until < len(jaxpr.eqns):
                alive.append((until, _bytes(variable)))
        peak = max(peak, inner + sum(size for _, size in alive))
    return peak


def _bytes(variable: Any) -> float:
    value = variable.aval
    return value.size * value.dtype.itemsize if hasattr(value, "dtype") else 0
