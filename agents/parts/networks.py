"""A multilayer perceptron that takes whole batches."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray


class Mlp(eqx.Module):
    """A multilayer perceptron with ReLU or tanh activations and a linear output layer.

    The output layer's initial weights have variance `last_scale` / fan-in.
    """

    weights: list[Float[Array, "_ _"]]
    biases: list[Float[Array, " _"]]
    tanh: bool = eqx.field(static=True)

    def __init__(
        self, key: PRNGKeyArray, sizes: Sequence[int], last_scale: float = 1.0, tanh: bool = False
    ) -> None:
        self.tanh = tanh
        shapes = list(pairwise(sizes))
        scales = [1.0 if tanh else 2.0] * (len(shapes) - 1) + [last_scale]
        # One draw for all layers: each further call to the generator is slow to compile.
        ends = [0, *accumulate(map(math.prod, shapes))]
        noise = jax.random.normal(key, (ends[-1],))
        self.weights = [
            noise[start:end].reshape(shape) * math.sqrt(scale / shape[0])
            for (start, end), shape, scale in zip(pairwise(ends), shapes, scales, strict=True)
        ]
        self.biases = [jnp.zeros(size) for size in sizes[1:]]

    def __call__(self, inputs: Float[Array, "*batch I"]) -> Float[Array, "*batch O"]:
        x = inputs.reshape(-1, inputs.shape[-1])
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            x = (jnp.tanh if self.tanh else jax.nn.relu)(x @ weight + bias)
        return (x @ self.weights[-1] + self.biases[-1]).reshape(*inputs.shape[:-1], -1)
