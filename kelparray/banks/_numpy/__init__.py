"""The bank that keeps arrays in host memory and computes with NumPy."""

from .bank import NumpyBank

__all__ = ["NumpyBank"]
