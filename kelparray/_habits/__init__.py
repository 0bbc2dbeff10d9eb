"""PyTorch's functions whose names NumPy does not use. Each has PyTorch's meaning."""

from .arithmetic import *
from .draws import *
from .making import *
from .picking import *
from .picking import (
    add_slices as add_slices,
    fill_under as fill_under,
    scatter_into as scatter_into,
)
from .shapes import *
