"""The ufunc class, and what its calls and methods do."""

from .calling import Options as Options
from .objects import (
    Binary as Binary,
    BinaryPair as BinaryPair,
    Product as Product,
    Unary as Unary,
    UnaryPair as UnaryPair,
    VectorProduct as VectorProduct,
    ufunc,
)
from .rules import NUMPY_NAMES as NUMPY_NAMES, TooManySteps as TooManySteps

__all__ = ["ufunc"]
