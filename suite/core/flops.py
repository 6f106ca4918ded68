"""Counts floating-point operations from a jaxpr, by one rule for every agent and task.

XLA's own cost analysis counts the body of a loop once, whatever its length. docs/results.md
states the rules used here.
"""

import re
from collections.abc import Callable
from math import log2, prod
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, JaxprEqn, Literal, jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr
from jaxtyping import Array, PyTree

_ELEMENTWISE = frozenset(
    """abs acos acosh add add_any asin asinh atan atan2 atanh cbrt ceil clamp cos cosh digamma div
    erf erf_inv erfc exp exp2 expm1 floor integer_pow lgamma log log1p logistic max min mul neg pow
    rem round rsqrt sign sin sinh sqrt square sub tan tanh""".split()  # noqa: SIM905
)
_REDUCTIONS = frozenset(
    """argmax argmin cumlogsumexp cummax cummin cumprod cumsum reduce_max reduce_min reduce_prod
    reduce_sum top_k""".split()  # noqa: SIM905
)
_SCATTERS = frozenset(["scatter-add", "scatter-max", "scatter-min", "scatter-mul"])

# Leading terms for one m x n matrix, with k = min(m, n).
_FACTORISATIONS: dict[str, Callable[[int, int, int], float]] = {
    "cholesky": lambda m, n, k: n**3 / 3,
    "lu": lambda m, n, k: m * n * k - k**3 / 3,
    "qr": lambda m, n, k: 2 * (2 * m * n * k - 2 * k**3 / 3),
    "eigh": lambda m, n, k: 9 * n**3,
    "svd": lambda m, n, k: 6 * m * n * k + 20 * k**3,
}


def count_flops(function: Callable[..., Any], *args: Any) -> float:
    """The operations in one call of `function`. Nothing runs: it is only traced."""
    return total(trace(function, *args), primitive_flops)


def trace(function: Callable[..., Any], *args: Any) -> Jaxpr:
    """The program, less results that nothing uses."""
    traced = eqx.filter_make_jaxpr(function)(*args)[0].jaxpr
    return dce_jaxpr(traced, [True] * len(traced.outvars))[0]


def every(period: int, step: Array, compute: Callable[[], PyTree], otherwise: PyTree) -> PyTree:
    """`compute()` when `step` is a multiple of `period`. It counts as 1 / period of its cost."""
    if period == 1:
        return compute()
    with jax.named_scope(f"once_in_{period}"):
        return jax.lax.cond(step % period == 0, compute, lambda: otherwise)


def total(jaxpr: Jaxpr, cost: Callable[[JaxprEqn], float]) -> float:
    """The sum of `cost` over each primitive, as often as it runs."""
    return sum((_equation(equation, cost) for equation in jaxpr.eqns), 0.0)


def _equation(equation: JaxprEqn, cost: Callable[[JaxprEqn], float]) -> float:
    name, params = equation.primitive.name, equation.params
    if name == "custom_linear_solve":
        return total(params["jaxprs"].solve.jaxpr, cost)
    inner = [total(jaxpr, cost) for jaxpr in jaxprs_in_params(params)]
    if name == "scan":
        return params["length"] * sum(inner)
    if name == "while":
        return _loop_bound(params["cond_jaxpr"].jaxpr) * sum(inner)
    if name == "cond":
        period = re.search(r"once_in_(\d+)", str(equation.source_info.name_stack))
        return max(inner) / (int(period[1]) if period else 1)
    if inner and name not in _SCATTERS:
        return sum(inner)
    return cost(equation)


def _loop_bound(condition: Jaxpr) -> int:
    """The n of an integer test `counter < n` in a loop's condition, or 1 if it has none."""
    for equation in condition.eqns:
        limit = equation.invars[1] if equation.primitive.name == "lt" else None
        if isinstance(limit, Literal) and jnp.issubdtype(jnp.result_type(limit.val), jnp.integer):
            return int(limit.val)
    return 1


def primitive_flops(equation: JaxprEqn) -> float:
    name, params = equation.primitive.name, equation.params
    inputs: list[Any] = [variable.aval for variable in equation.invars]
    if not any(jnp.issubdtype(getattr(value, "dtype", bool), jnp.inexact) for value in inputs):
        return 0
    outputs: list[Any] = [variable.aval for variable in equation.outvars]
    if name in _ELEMENTWISE:
        return outputs[0].size
    if name in _REDUCTIONS:
        return inputs[0].size
    if name in _SCATTERS:
        return inputs[2].size
    if name == "sort":
        return inputs[0].size * log2(max(inputs[0].shape[params["dimension"]], 1))
    if name == "dot_general":
        (contracted, _), _ = params["dimension_numbers"]
        return 2 * outputs[0].size * prod(inputs[0].shape[axis] for axis in contracted)
    if name == "conv_general_dilated":
        filters = inputs[1].shape[params["dimension_numbers"].rhs_spec[0]]
        return 2 * outputs[0].size * inputs[1].size / filters
    if name == "triangular_solve":
        return inputs[0].shape[-1] * inputs[1].size
    if name in _FACTORISATIONS:
        *batch, m, n = inputs[0].shape
        return prod(batch) * _FACTORISATIONS[name](m, n, min(m, n))
    return 0
