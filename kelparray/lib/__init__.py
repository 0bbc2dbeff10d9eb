"""The parts of `numpy.lib` that kelparray has."""

from . import stride_tricks as stride_tricks

__all__ = ["stride_tricks"]
