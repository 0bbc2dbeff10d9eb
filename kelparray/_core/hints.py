"""Names for what public functions accept. Those that involve arrays are in `_array/_hints.py`."""

import os
from collections.abc import Sequence
from typing import Literal, SupportsIndex

import numpy as np
import numpy.typing

Number = bool | int | float | complex | np.number | np.bool_
RealNumber = float | np.floating | np.integer
ShapeLike = SupportsIndex | Sequence[SupportsIndex]
AxisLike = ShapeLike | None  # None is every axis.
DTypeLike = numpy.typing.DTypeLike | None
Order = Literal["C", "F", "A", "K"]
PathLike = str | os.PathLike[str]
