"""Reading one version of a file, and writing so that a failure leaves the old one whole."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from .hints import PathLike
from .npy import Malformed

OVERWRITTEN = (
    "the file was overwritten while it was being read. Read it again once it is complete; a "
    "writer that saves under another name and then renames, as ka.save does, disturbs no reader."
)


def overwritten(before: os.stat_result, after: os.stat_result) -> bool:
    """Whether one file was written in place. Renaming another over it leaves it as it was."""
    changed = (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns)
    return changed and os.path.samestat(before, after)


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file, and raise `Malformed` after the block if it was written meanwhile.

    The block must learn everything from the open file: the path may lead to a newer one.
    """
    with open(path, "rb") as file:
        before = os.fstat(file.fileno())
        try:
            yield file
        except Exception as error:
            if overwritten(before, os.fstat(file.fileno())):
                raise Malformed(OVERWRITTEN) from error
            raise
        if overwritten(before, os.fstat(file.fileno())):
            raise Malformed(OVERWRITTEN)


@contextlib.contextmanager
def replacing(path: PathLike, *, durable: bool = True) -> Iterator[Path]:
    """Give a temporary path to write, which replaces `path` if the block succeeds."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    temporary = target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}.tmp")
    try:
        yield temporary
        if durable:
            with open(temporary, "r+b") as file:
                os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            os.chmod(temporary, target.stat().st_mode)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def cache_dir() -> Path:
    """The folder for compiled kernels and other results that can be made again."""
    if chosen := os.environ.get("KELPARRAY_CACHE_DIR"):
        return Path(chosen)
    home = Path(os.path.expanduser("~"))
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or home) / "kelparray"
    if sys.platform == "darwin":
        return home / "Library" / "Caches" / "kelparray"
    return Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache") / "kelparray"
