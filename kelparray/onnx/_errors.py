"""The error for a sound model that cannot run here, and how a model's own text is quoted."""

from collections.abc import Sequence

_LONGEST_NAME = 100


class UnsupportedError(ValueError, NotImplementedError):
    """A model needs operators, attribute values or dtypes that are missing. See its `missing`."""

    __module__ = "kelparray.onnx"

    def __init__(self, message: str, missing: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.missing = list(missing)


def shown(name: str | bytes) -> str:
    """A name from a model, short and with nothing that a terminal would obey."""
    text = str(name)
    text = text if len(text) <= _LONGEST_NAME else text[:_LONGEST_NAME] + "..."
    return text if text.isprintable() else ascii(text)[1:-1]
