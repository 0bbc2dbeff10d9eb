"""Finding the user's line, for warnings and errors that should point to it."""

import dis
import functools
import os
import sys
import warnings
from types import CodeType, FrameType
from typing import cast

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def is_ours(filename: str) -> bool:
    """Whether a source file belongs to this library."""
    return filename.startswith(_PACKAGE)


def _user_frame() -> tuple[FrameType, int]:
    frame, depth = sys._getframe(1), 1
    while frame.f_back is not None and (
        is_ours(frame.f_code.co_filename) or frame.f_globals.get("__name__") == "contextlib"
    ):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def user_line() -> str:
    """The innermost "file:line" on the stack that is outside the library."""
    frame, _ = _user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def called_function(otherwise: str) -> str:
    """The outermost public function between here and the user's line, for an error to name."""
    name, frame = otherwise, cast("FrameType | None", sys._getframe(1))
    while frame is not None and is_ours(frame.f_code.co_filename):
        name, frame = _public_name(frame) or name, frame.f_back
    return name


def called_through(*parts: str) -> bool:
    """Whether all the code between here and the user's line is in these parts of the library."""
    frame, allowed = sys._getframe(1), tuple(_PACKAGE + x.replace("/", os.sep) for x in parts)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(allowed):
        frame = frame.f_back
    return not is_ours(frame.f_code.co_filename)


def _public_name(frame: FrameType) -> str | None:
    name, scope = frame.f_code.co_qualname, frame.f_globals
    owner, method = frame.f_locals.get("self"), frame.f_code.co_name
    if owner is not None and hasattr(type(owner), "nin"):  # A ufunc.
        return owner.__name__ if method.startswith("_") else f"{owner.__name__}.{method}"
    package = sys.modules.get(scope.get("__package__") or "")
    return name if name in scope.get("__all__", getattr(package, "__all__", ())) else None


def user_statement() -> str:
    """What the user's running instruction is: "item +=", "name +=" or, if neither, ""."""
    frame, _ = _user_frame()
    return _statement(frame.f_code, frame.f_lasti)


@functools.lru_cache(maxsize=256)
def _statement(code: CodeType, offset: int) -> str:
    idle = ("SWAP", "EXTENDED_ARG")
    rest = [x.opname for x in dis.get_instructions(code) if x.offset >= offset]
    running, following, *_ = *(name for name in rest if name not in idle), "", ""
    if running != "BINARY_OP":
        return ""
    return "item +=" if following in ("STORE_SUBSCR", "STORE_SLICE") else "name +="


def warn(message: str) -> None:
    """Give a RuntimeWarning, attributed to the user's line."""
    warnings.warn(message, RuntimeWarning, stacklevel=_user_frame()[1])


def in_worker() -> bool:
    """Whether `multiprocessing` started this process."""
    workers = sys.modules.get("multiprocessing")
    return workers is not None and workers.parent_process() is not None
