"""Views with chosen strides."""

from .._ops import as_strided, sliding_window_view

__all__ = ["as_strided", "sliding_window_view"]
