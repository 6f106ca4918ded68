"""VDN, QMIX and QPLEX: one network over the concatenated observation, and three mixers."""

from typing import ClassVar

import jax
from jaxtyping import Array, PRNGKeyArray
from pydantic import PositiveInt

from shiftbench.agents.parts.mixers import Additive, MixerName, make_mixer
from shiftbench.agents.parts.networks import Mlp
from shiftbench.agents.parts.q_learning import Model, QLearner, QNetwork
from shiftbench.suite.core.spaces import Obs, Spec


class FlatQ(QNetwork):
    """Computes Q-values from an agent's own features and its neighbours', concatenated."""

    head: Mlp

    def __call__(self, obs: Obs) -> Array:
        return self.head(obs.flat)


class Vdn(QLearner):
    """Value decomposition: the team's value is the sum of its agents'."""

    defaults_file: ClassVar[str] = "vdn.toml"

    def make_model(self, key: PRNGKeyArray, spec: Spec) -> Model:
        return Model(FlatQ(self.make_head(key, spec.flat_width, spec.action_count)), Additive())


class LearnedMixing(Vdn):
    """Value decomposition with a learned mixing network, as in QMIX and QPLEX."""

    mixer: ClassVar[MixerName]

    mixer_hidden: PositiveInt = 64
    """The width of the mixer's hypernetworks, which read the global state."""

    def make_model(self, key: PRNGKeyArray, spec: Spec) -> Model:
        network_key, mixer_key = jax.random.split(key)
        network = super().make_model(network_key, spec).network
        return Model(network, make_mixer(self.mixer, mixer_key, spec, self.mixer_hidden))


class Qmix(LearnedMixing):
    """Value decomposition through a monotonic, state-dependent mixer."""

    defaults_file: ClassVar[str] = "qmix.toml"
    mixer: ClassVar[MixerName] = "qmix"


class Qplex(LearnedMixing):
    """Value decomposition through a duplex dueling mixer with attention."""

    defaults_file: ClassVar[str] = "qplex.toml"
    mixer: ClassVar[MixerName] = "qplex"
