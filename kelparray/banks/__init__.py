"""Banks are where arrays live and are computed. This module has what a new one needs."""

from .._core.expr import Expr
from .._core.layout import Layout
from .._core.operations import Convolution, Map, Matmul, Reduce, Rowwise, Scan, Scatter, Sort, Term
from ._bank import Bank, Buffer
from ._numpy import NumpyBank
from ._plan import Plan
from ._registry import register_bank

__all__ = [
    "Bank", "Buffer", "Plan", "Layout", "NumpyBank", "register_bank", "Expr", "Term", "Map",
    "Reduce", "Rowwise", "Matmul", "Convolution", "Scatter", "Scan", "Sort",
]  # fmt: skip
