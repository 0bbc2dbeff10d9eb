"""Linear algebra, as in the array API standard and `numpy.linalg`.

Products, norms, traces and diagonals run on the device, with gradients. Factorisations and
solvers download their operands, call NumPy and upload the result; they have no gradients.
"""

from numpy.linalg import LinAlgError

from .._ops import matmul, matrix_transpose, tensordot, vecdot
from ._factorisations import (
    cholesky,
    cond,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    inv,
    lstsq,
    matrix_rank,
    pinv,
    qr,
    slogdet,
    solve,
    svd,
    svdvals,
)
from ._norms import matrix_norm, norm, vector_norm
from ._numpy_forms import NUMPY_FORMS as _NUMPY_FORMS  # noqa: F401
from ._products import cross, diagonal, matrix_power, outer, trace

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
