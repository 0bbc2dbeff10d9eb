"""Choosing the kernels for each operation."""

from .table import PLANNERS as PLANNERS
