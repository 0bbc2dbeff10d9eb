"""Building arrays from pieces, and splitting them."""

__all__: list[str] = []
