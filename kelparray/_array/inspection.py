"""What the namespace and its devices offer."""

__all__: list[str] = []
