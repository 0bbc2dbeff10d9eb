"""The library's own exception types."""


class ResidencyError(RuntimeError):
    """Data is not where an operation needs it, and moving it is the user's decision."""

    __module__ = "kelparray"


class DeviceError(RuntimeError):
    """A device is missing or lost, or its driver failed."""

    __module__ = "kelparray"


class OutOfMemoryError(MemoryError):
    """A device has no room for a request, even with its caches dropped."""

    __module__ = "kelparray"


class CaptureError(RuntimeError):
    """A captured function did something that cannot be replayed."""

    __module__ = "kelparray"


def format_bytes(count: float) -> str:
    """A byte count in the largest binary unit that keeps it above one."""
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.0f} {unit}" if unit == "bytes" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.1f} TiB"
