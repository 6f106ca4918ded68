"""Does an RL agent still work when deployment differs from training, and at what cost?"""

import lazy_loader

# Names load on first use, so that `shiftbench --help` waits for neither JAX nor pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
