"""Matrix products and their kin."""

from ..creation import operands as operands
from .general import *
from .general import vectors_last as vectors_last
from .matrix import *
from .matrix import adjoint as adjoint, conjugated as conjugated, product as product
