"""Random arrays, made on the device that will hold them.

`default_rng(seed, device)` gives a Generator with a stream of its own. The other functions share
the stream that `ka.manual_seed` seeds and that a checkpoint saves.
"""

from . import _stream as _stream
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
from ._stream import (
    as_seed as as_seed,
    default_stream as default_stream,
    fraction as fraction,
    manual_seed as manual_seed,
    words as words,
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
