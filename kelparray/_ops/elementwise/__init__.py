"""Element-wise functions."""

from .digits import *
from .numpy import *
from .primitives import KERNELS as KERNELS
from .standard import *
