"""Linear algebra, as in the array API standard and `numpy.linalg`.

QR, eigenvalues and singular values have no gradients, nor has what builds on them.
"""

from numpy.linalg import LinAlgError

from .._ops import matmul, matrix_transpose, tensordot, vecdot
from ._factors import (
    EigResult as EigResult,
    QRResult as QRResult,
    SVDResult as SVDResult,
    cholesky,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    qr,
    svd,
    svdvals,
)
from ._least_squares import cond, lstsq, matrix_rank, pinv
from ._norms import matrix_norm, norm, vector_norm
from ._numpy_forms import NUMPY_FORMS as _NUMPY_FORMS  # noqa: F401
from ._products import cross, diagonal, matrix_power, multi_dot, outer, trace
from ._solvers import (
    SlogdetResult as SlogdetResult,
    det,
    inv,
    slogdet,
    solve,
    solve_triangular,
    tensorinv,
    tensorsolve,
)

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
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "vecdot",
    "vector_norm",
]
