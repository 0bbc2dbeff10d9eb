"""Sparse matrices in compressed rows, with SciPy's meaning."""

from . import linalg as linalg
from ._csr import csr_array, issparse

__all__ = ["csr_array", "issparse"]
