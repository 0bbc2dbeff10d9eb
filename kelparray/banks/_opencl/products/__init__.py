"""Choosing the kernels for matrix products and convolutions."""

from . import clblast as clblast
from .contraction_gpu import cores_of as cores_of
from .convolution import plan_convolution as plan_convolution
from .matmul import plan_converting as plan_converting, plan_matmul as plan_matmul
