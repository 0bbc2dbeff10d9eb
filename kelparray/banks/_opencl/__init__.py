"""The bank that keeps arrays on an OpenCL device. Importing it loads pyopencl."""

from collections.abc import Sequence

from ..._core.errors import DeviceError
from .._bank import Bank


def find_banks() -> Sequence[Bank]:
    """A bank for each usable OpenCL device, best first."""
    try:
        import pyopencl  # noqa: F401
    except ImportError as error:
        raise DeviceError(
            f"No OpenCL: pyopencl could not be imported ({error}). Run: pip install pyopencl"
        ) from error
    from .discovery import discover

    return discover()
