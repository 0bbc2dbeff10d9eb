"""Making arrays."""

from .conversion import (
    ArraySource as ArraySource,
    array,
    asarray,
    dtype_on as dtype_on,
    is_number_list as is_number_list,
    operand as operand,
    operands as operands,
    placed as placed,
)
from .filled import (
    empty,
    empty_like,
    eye,
    full,
    full_like,
    identity,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from .orders import as_order as as_order, axes_in as axes_in, is_fortran as is_fortran
from .ranges import arange, geomspace, linspace, logspace

__all__ = [
    "arange",
    "array",
    "asarray",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "geomspace",
    "identity",
    "linspace",
    "logspace",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]
