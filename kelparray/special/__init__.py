"""Special functions on the device, under SciPy's names.

With its array API dispatch on, `scipy.special` finds these by name, and through them the tests
of `scipy.stats` get their p-values without leaving the device.
"""

from .._ops import erf
from ._bessel import i0, i0e, i1, i1e
from ._distributions import chdtr, chdtrc, fdtr, fdtrc, stdtr
from ._elementary import entr, expit, logit, xlog1py
from ._gamma import gammaln, multigammaln, polygamma, psi, zeta
from ._incomplete import betainc, betaincc, gammainc, gammaincc
from ._normal import erfc, erfinv, inverse_erf as inverse_erf, log_ndtr, ndtr, ndtri

__all__ = [
    "betainc",
    "betaincc",
    "chdtr",
    "chdtrc",
    "entr",
    "erf",
    "erfc",
    "erfinv",
    "expit",
    "fdtr",
    "fdtrc",
    "gammainc",
    "gammaincc",
    "gammaln",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "log_ndtr",
    "logit",
    "multigammaln",
    "ndtr",
    "ndtri",
    "polygamma",
    "psi",
    "stdtr",
    "xlog1py",
    "zeta",
]
