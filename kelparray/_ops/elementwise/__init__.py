"""Element-wise functions."""

from .numpy import *
from .primitives import KERNELS as KERNELS
from .standard import *
