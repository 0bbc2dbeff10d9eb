"""Converted copies of datasets on disk, made once and reused."""

import contextlib
import errno
import glob
import hashlib
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from ..._core import PathLike, files

_FORMAT_VERSION = 1


def cached_file(
    identity: tuple[object, ...],
    nbytes: int,
    build: Callable[[Path], None],
    *,
    folder: PathLike | None = None,
    scratch_bytes: int = 0,
) -> Path:
    """The cache file for `identity`; if there is none, `build(path)` writes its `nbytes`."""
    home = Path(os.path.abspath(files.cache_dir() / "data" if folder is None else folder))
    digest = hashlib.sha256(repr((_FORMAT_VERSION, identity)).encode()).hexdigest()
    path = home / f"{digest[:32]}.cache"
    if _is_whole(path, nbytes):
        return path
    try:
        home.mkdir(parents=True, exist_ok=True)
        with _sole_builder(path):
            if not _is_whole(path, nbytes):
                needed, free = nbytes + scratch_bytes, shutil.disk_usage(home).free
                if needed > free:
                    raise OSError(errno.ENOSPC, f"It needs {needed:,} bytes; {free:,} are free")
                with files.replacing(path) as temporary:
                    build(temporary)
    except OSError as error:
        raise OSError(
            error.errno,
            f"Cannot make a dataset cache in {home}: {error.strerror or error}. "
            "Set KELPARRAY_CACHE_DIR to a writable folder with enough room.",
        ) from error
    return path


def _is_whole(path: Path, nbytes: int) -> bool:
    return os.path.isfile(path) and path.stat().st_size == nbytes


@contextlib.contextmanager
def _sole_builder(path: Path) -> Iterator[None]:
    """Let one process of many convert a file. Without locks each does, which is still safe."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    with open(path.with_suffix(".lock"), "ab") as lock:
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
            # With the lock held, a temporary file can only be that of a killed process.
            for leftover in path.parent.glob(f".{glob.escape(path.name)}.*.tmp"):
                leftover.unlink()
        yield
