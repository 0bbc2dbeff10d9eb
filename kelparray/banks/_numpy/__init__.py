"""The bank that keeps arrays in host memory and computes with NumPy."""

from .bank import NumpyBank, view_of as view_of

__all__ = ["NumpyBank"]
