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


class Failure(str):
    """The text of a check that a kernel makes, with the exception type to raise it as."""

    kind: type[Exception]

    def __new__(cls, kind: type[Exception], text: str) -> "Failure":
        self = super().__new__(cls, text)
        self.kind = kind
        return self


def failed_check(message: str) -> Exception:
    """The exception for a kernel's check. Plain text speaks of a bad index."""
    return message.kind(str(message)) if isinstance(message, Failure) else IndexError(message)


def format_bytes(count: float) -> str:
    """A byte count in the largest binary unit that keeps it above one."""
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.0f} {unit}" if unit == "bytes" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.1f} TiB"
