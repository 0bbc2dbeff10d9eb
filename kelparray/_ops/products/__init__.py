"""Matrix products and their kin."""

from ..creation import operands as operands
from .general import *
from .general import vectors_last as vectors_last
from .matrix import *
from .matrix import (
    adjoint as adjoint,
    conjugated as conjugated,
    product as product,
    product_operation as product_operation,
)
from .precision import (
    as_saved as as_saved,
    autocast_dtype as autocast_dtype,
    finished as finished,
    mixable as mixable,
)
