"""The SKARL agent: its options, and its gradient step in function space."""

import math
from functools import partial
from typing import Any, ClassVar, Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from shiftbench.agents.parts.mixers import MixerName, make_mixer
from shiftbench.agents.parts.networks import Mlp
from shiftbench.agents.parts.optimisation import descend, linear_decay
from shiftbench.agents.parts.q_learning import ADAM, Clock, LossAndGradient, Model, QLearner, QState
from shiftbench.agents.rkhs.embedding import KernelFunctions
from shiftbench.agents.rkhs.landmarks import SELECT, Method
from shiftbench.agents.rkhs.nystrom import project
from shiftbench.agents.skarl.cylindrical import CylindricalQ, generated_weights
from shiftbench.agents.skarl.kernel_names import KernelName, named_kernel
from shiftbench.suite.core.agent import Rollout
from shiftbench.suite.core.options import OneOrMore
from shiftbench.suite.core.spaces import Metrics, Obs, Spec

FRESH_ANCHORS = 4
"""The number of latent points that join the anchors in each update, as one neighbourhood would."""


class Skarl(QLearner):
    """Kernel mean-field Q-learning for swarms of any size (SKARL)."""

    defaults_file: ClassVar[str] = "skarl.toml"

    kernels: OneOrMore[KernelName] = ("gaussian:0.5", "gaussian:1", "polynomial:2", "polynomial:3")
    """The kernels to embed with, one or more.

    Each is gaussian:GAMMA, polynomial:DEGREE, laplacian:GAMMA, linear or sigmoid:SLOPE.
    """
    features: PositiveInt = 8
    """The number D of kernel functions, rounded up to a multiple of the number of kernels."""
    anchors: int = Field(32, ge=1, le=1024)
    """The number L of anchor points on which the kernel functions are expanded."""
    landmarks: Method = "uniform"
    """The method that chooses which anchors to keep after each functional gradient step."""
    gradient: Literal["rkhs", "euclidean"] = "rkhs"
    """How the kernel functions learn: by RKHS gradient and projection, or by Adam (`euclidean`)."""
    lions: bool = True
    """Whether the Q-function has the first-order Lions correction."""
    mixer: MixerName = "vdn"
    """The mixer that combines the agents' values into the team's."""
    mixer_hidden: PositiveInt = 64
    """The width of the mixer's hypernetworks, for `qmix` and `qplex`."""
    neighbours: Literal["local", "swarm"] = "local"
    """Which agents are embedded: the nearest in relative terms, or all others in absolute terms."""
    latent: PositiveInt = 4
    """The width of a neighbour's embedding."""
    encoder_hidden: PositiveInt = 16
    """The width of the embedding network's two hidden layers."""
    outer: PositiveInt = 8
    """The width of the hidden layer of h, which maps the mean embedding to Q-values."""
    kernel_rate: PositiveFloat = 0.1
    """The initial learning rate of the kernel functions; `learning_rate` is the networks'."""
    normalise: bool = True
    """Whether the functional gradient is divided by its running root mean square."""
    decay_updates: PositiveFloat = 20_000.0
    """The time scale of the learning rates' power-law decay, in gradient steps.

    With age = 1 + steps / this, the networks' rate falls as age^-0.6, and the kernel functions'
    as age^-0.8.
    """
    tikhonov: PositiveFloat = 1e-7
    """The penalty on the RKHS norm in each projection onto the anchors."""

    # Each observation brings a kernel value for every neighbour, anchor and kernel.
    rows_in_cache: ClassVar[int] = 320

    @model_validator(mode="after")
    def _has_an_rkhs(self) -> Self:
        for name in self.kernels:
            if self.gradient == "rkhs" and not named_kernel(name).positive_definite:
                raise ValueError(
                    f"the kernel {name!r} is not positive definite, so it has no RKHS to take a "
                    'gradient in; set gradient = "euclidean" to use it'
                )
        return self

    def make_model(self, key: PRNGKeyArray, spec: Spec) -> Model:
        keys = jax.random.split(key, 4)
        kernels = tuple(map(named_kernel, self.kernels))
        channels = math.ceil(self.features / len(kernels))
        anchors = jax.random.uniform(keys[0], (self.anchors, self.latent), minval=-1)
        whole_swarm = self.neighbours == "swarm"
        particle = spec.broadcast_width if whole_swarm else spec.neighbour_width
        own = spec.own_width + whole_swarm * spec.broadcast_width
        weights = generated_weights(len(kernels) * channels, self.outer, spec.action_count)
        network = CylindricalQ(
            encoder=Mlp(keys[1], [particle, self.encoder_hidden, self.encoder_hidden, self.latent]),
            functions=KernelFunctions(
                kernels, anchors, jnp.zeros((len(kernels), self.anchors, channels))
            ),
            hypernetwork=self.make_head(keys[2], own, weights),
            outer=self.outer,
            lions=self.lions,
            whole_swarm=whole_swarm,
        )
        return Model(network, make_mixer(self.mixer, keys[3], spec, self.mixer_hidden))

    def update(
        self, key: PRNGKeyArray, state: QState, rollout: Rollout, progress: Float[Array, ""]
    ) -> tuple[QState, Metrics]:
        state, metrics = super().update(key, state, rollout, progress)
        return state, {**metrics, "anchors": _functions(state.model).anchors}

    def make_optimiser(self, model: Model) -> PyTree:
        if self.gradient == "euclidean":
            return ADAM.init(model)
        mean_square = jnp.zeros_like(_functions(model).weights[:, :1])
        return ADAM.init(_replace_functions(model, None)), mean_square

    def gradient_step(
        self,
        key: PRNGKeyArray,
        model: Model,
        optimiser: PyTree,
        loss_and_gradient: LossAndGradient,
        obs: Obs,
        clock: Clock,
    ) -> tuple[Model, PyTree, Array]:
        """Takes the step of Eq. 7, on two time scales: the kernel functions' rate decays faster."""
        age = 1 + clock.updates / self.decay_updates
        network_rate = linear_decay(self.learning_rate, self.final_rate, clock.progress) * age**-0.6
        kernel_rate = linear_decay(self.kernel_rate, self.final_rate, clock.progress) * age**-0.8
        networks, g = _replace_functions(model, None), _functions(model)

        if self.gradient == "euclidean":
            value, gradient = loss_and_gradient(model)
            direction, optimiser = ADAM.update(gradient, optimiser)
            g = descend(g, _functions(direction), kernel_rate)
            networks = descend(networks, _replace_functions(direction, None), network_rate)
            return _replace_functions(networks, g), optimiser, value

        fresh_key, landmark_key = jax.random.split(key)
        g = g.with_anchors(_sample_latent(fresh_key, model, obs))
        value, gradient = loss_and_gradient(_replace_functions(model, g))
        direction, adam = ADAM.update(_replace_functions(gradient, None), optimiser[0])
        rkhs_gradient, mean_square = self._normalised(
            _functions(gradient).weights, optimiser[1], clock
        )
        g = self._step_and_project(landmark_key, g, kernel_rate * rkhs_gradient)
        networks = descend(networks, direction, network_rate)
        return _replace_functions(networks, g), (adam, mean_square), value

    def _normalised(
        self, rkhs_gradient: Array, mean_square: Array, clock: Clock
    ) -> tuple[Array, Array]:
        """Returns the gradient divided by its running RMS, and the new running mean square.

        The raw gradient is so small that the kernel functions would stay at zero.
        """
        weight = jnp.maximum(0.01, 1 / (clock.updates + 1))
        mean_square += weight * (jnp.mean(rkhs_gradient**2, 1, keepdims=True) - mean_square)
        if self.normalise:
            rkhs_gradient *= jax.lax.rsqrt(mean_square + 1e-20)
        return rkhs_gradient, mean_square

    def _step_and_project(
        self, key: PRNGKeyArray, g: KernelFunctions, change: Float[Array, "R n C"]
    ) -> KernelFunctions:
        """Lowers the functions' values at their anchors by `change`, and keeps L anchors."""
        grams = g.grams()
        keep = SELECT[self.landmarks](key, g.anchors, grams.mean(0), self.anchors)
        fit = jax.vmap(partial(project, tikhonov=self.tikhonov), (0, None, 0))
        weights = fit(grams, keep, grams @ g.weights - change)
        return KernelFunctions(g.kernels, g.anchors[keep], weights)


def _functions(model: Any) -> KernelFunctions:
    return model.network.functions


def _replace_functions(model: Model, functions: KernelFunctions | None) -> Model:
    return eqx.tree_at(_functions, model, functions, is_leaf=lambda node: node is None)


def _sample_latent(key: PRNGKeyArray, model: Any, obs: Obs) -> Float[Array, "F m"]:
    particles = jax.lax.collapse(model.network.particles(obs), 0, -1)
    return model.network.encode(jax.random.choice(key, particles, (FRESH_ANCHORS,)))
