"""Optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This feature needs {module}, which could not be imported ({error}). "
            f'In a kelparray checkout, run: pip install ".[{extra}]"'
        ) from error
