"""Random arrays, made on the device that will hold them.

`default_rng(seed, device)` gives a Generator with a stream of its own. The other functions share
the stream that `ka.manual_seed` seeds and that a checkpoint saves.
"""

from ._generator import Generator, default_rng
from ._global import (
    choice,
    normal,
    permutation,
    rand,
    randint,
    randn,
    random,
    seed,
    shuffle,
    standard_normal,
    uniform,
)

__all__ = [
    "Generator",
    "choice",
    "default_rng",
    "normal",
    "permutation",
    "rand",
    "randint",
    "randn",
    "random",
    "seed",
    "shuffle",
    "standard_normal",
    "uniform",
]
