"""The one exception for input that cannot be read."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import IO

from .._core import START_BYTES, STREAM_ERRORS, Malformed as Malformed, PathLike, reading, stand_in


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


@contextlib.contextmanager
def opened(path: PathLike) -> Iterator[IO[bytes]]:
    """One version of a dataset's file. Damage found inside the block becomes a `DataError`."""
    try:
        with reading(path) as file:
            if cause := stand_in(file.read(START_BYTES)):
                raise Malformed(cause)
            file.seek(0)
            yield file
    except Malformed as error:
        raise bad_file(path, error) from error
    except STREAM_ERRORS as error:
        raise bad_file(path, f"the file is truncated or corrupt ({error!r}).") from error
