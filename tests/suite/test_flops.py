"""Expected counts are the textbook ones."""

import jax
import jax.numpy as jnp
import pytest

from shiftbench.suite.core.flops import count_flops, every

A, B = jnp.ones((3, 5)), jnp.ones((5, 7))
SQUARE = jnp.eye(6)
PRODUCT = 2 * 6**3


def repeat(times, body):
    return lambda x: jax.lax.scan(lambda x, _: (body(x), None), x, length=times)[0]


def square(x):
    return x @ x


def bounded_while(x):
    def go_on(state):
        return (state[0] < 9) & (state[1][0, 0] > 0)

    return jax.lax.while_loop(go_on, lambda state: (state[0] + 1, square(state[1])), (0, x))


@pytest.mark.parametrize(
    ("function", "args", "expected"),
    [
        (jnp.matmul, (A, B), 2 * 3 * 5 * 7),
        (jax.vmap(jnp.matmul, (0, None)), (jnp.ones((4, 3, 5)), B), 4 * 2 * 3 * 5 * 7),
        (lambda a: jnp.exp(a).sum(), (A,), 15 + 15),
        (lambda x: (square(x), -x)[1], (SQUARE,), 36),
        (lambda x, i: every(4, i, lambda: square(x), x), (SQUARE, jnp.array(0)), PRODUCT / 4),
        (jax.nn.relu, (A,), 15),
        (lambda a: a.T.reshape(-1)[::2], (A,), 0),
        (lambda i: i * 2 + 1, (jnp.arange(9),), 0),
        (repeat(100, square), (SQUARE,), 100 * PRODUCT),
        (repeat(10, jax.jit(repeat(7, square))), (SQUARE,), 70 * PRODUCT),
        (bounded_while, (SQUARE,), 9 * PRODUCT),
        (lambda x: jax.lax.cond(x[0, 0] > 0, square, jnp.negative, x), (SQUARE,), PRODUCT),
        (lambda x: jax.lax.linalg.triangular_solve(x, x), (SQUARE,), 6**3),
        (lambda x: jnp.zeros(9).at[jnp.arange(3)].add(x), (jnp.ones(3),), 3),
    ],
)
def test_counts(function, args, expected):
    assert count_flops(function, *args) == expected


def test_factorisations_have_their_leading_terms():
    matrix = jnp.eye(512)
    assert count_flops(jnp.linalg.cholesky, matrix) == pytest.approx(512**3 / 3, rel=0.02)
    solving = count_flops(jnp.linalg.solve, matrix, matrix[0])
    assert solving == pytest.approx(2 * 512**3 / 3, rel=0.02)


def test_a_gradient_costs_two_more_products():
    gradient = jax.value_and_grad(lambda a, b: (a @ b).sum(), (0, 1))
    assert count_flops(gradient, A, B) == 3 * 2 * 3 * 5 * 7 + 21
