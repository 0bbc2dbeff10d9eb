"""Choosing the kernels for matrix products and convolutions."""

from . import clblast as clblast
from .convolution import plan_convolution as plan_convolution
from .matmul import plan_matmul as plan_matmul
