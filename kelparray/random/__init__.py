"""Random arrays, made on the device that will hold them.

`default_rng(seed, device)` gives a Generator with a stream of its own. The other functions share
the stream that `ka.manual_seed` seeds and that a checkpoint saves.
"""

import importlib as _importlib
import typing as _typing

from . import _stream as _stream
from ._stream import (
    as_seed as as_seed,
    default_stream as default_stream,
    fraction as fraction,
    manual_seed as manual_seed,
    words as words,
)

__all__ = [
    "Generator",
    "RandomState",
    "beta",
    "binomial",
    "bytes",
    "chisquare",
    "choice",
    "default_rng",
    "dirichlet",
    "exponential",
    "f",
    "gamma",
    "geometric",
    "get_state",
    "gumbel",
    "hypergeometric",
    "laplace",
    "logistic",
    "lognormal",
    "logseries",
    "multinomial",
    "multivariate_normal",
    "negative_binomial",
    "noncentral_chisquare",
    "noncentral_f",
    "normal",
    "pareto",
    "permutation",
    "poisson",
    "power",
    "rand",
    "randint",
    "randn",
    "random",
    "random_integers",
    "random_sample",
    "ranf",
    "rayleigh",
    "sample",
    "seed",
    "set_state",
    "shuffle",
    "standard_cauchy",
    "standard_exponential",
    "standard_gamma",
    "standard_normal",
    "standard_t",
    "triangular",
    "uniform",
    "vonmises",
    "wald",
    "weibull",
    "zipf",
]

# `import kelparray` needs only the stream, so the distributions are loaded on first use.
if _typing.TYPE_CHECKING:
    from ._generator import Generator, default_rng
    from ._global import (
        RandomState,
        bytes,
        choice,
        get_state,
        normal,
        permutation,
        rand,
        randint,
        randn,
        random,
        random_integers,
        random_sample,
        ranf,
        sample,
        seed,
        set_state,
        shuffle,
        standard_normal,
        uniform,
    )
    from ._global_counts import *
    from ._global_floats import *
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        for part in ("_global", "_global_counts", "_global_floats"):
            found = vars(_importlib.import_module(f"{__name__}.{part}"))
            globals().update({key: found[key] for key in __all__ if key in found})
        return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
