"""The one exception for input that cannot be read."""

import os

from .._core.npy import Malformed as Malformed

PathLike = str | os.PathLike[str]


class DataError(ValueError):
    """A file, or one record of it, is truncated, corrupt or in another format.

    `path` and `record` say where, and are None if they do not apply. Loaders can skip a sample
    that raises this, and no other exception.
    """

    def __init__(self, message: str, *, path: str | None = None, record: int | None = None) -> None:
        super().__init__(message)
        self.path = path
        self.record = record


def bad_file(path: PathLike, problem: object, record: int | None = None) -> DataError:
    """An error that names the file, and the record if there is one."""
    place = os.fspath(path) if record is None else f"{os.fspath(path)}, record {record}"
    return DataError(f"{place}: {problem}", path=os.fspath(path), record=record)
