"""The tests' sources of chance."""

import jax
import numpy as np
from hypothesis import strategies as st

KEY = jax.random.key(0, impl="philox4x32")
"""Of the kind that the harness uses."""

generators = st.integers(0, 2**16).map(np.random.default_rng)
