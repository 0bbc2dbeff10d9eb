"""Checkpoints of a job: ordinary ones, which one rank writes and all read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

from .. import _checkpoint
from .._checkpoint import Stateful
from .._core import PathLike
from ._agreement import require_same
from ._world import ParallelError, named_ranks, refuse_in_capture, world

_T = TypeVar("_T")


def save_checkpoint(
    path: PathLike,
    model: Stateful,
    optimizer: Stateful | None = None,
    scheduler: Stateful | None = None,
    extra: object = None,
) -> None:
    """`ka.save_checkpoint` on rank 0. Every rank calls it, and returns once the file is whole."""

    def save() -> None:
        if world().rank == 0:
            _checkpoint.save_checkpoint(path, model, optimizer, scheduler, extra)

    _together("save_checkpoint", save)


def load_checkpoint(
    path: PathLike,
    model: Stateful,
    optimizer: Stateful | None = None,
    scheduler: Stateful | None = None,
    *,
    random_state: bool = True,
) -> Any:
    """`ka.load_checkpoint` on every rank, whatever number of ranks or devices wrote the file.

    If the ranks do not all read the same checkpoint at `path`, none loads anything.
    """
    caller = "load_checkpoint"

    def read() -> tuple[dict[str, Stateful], _checkpoint.Saved]:
        parts = _checkpoint.named_parts(caller, path, model, optimizer, scheduler)
        return parts, _checkpoint.read(path)

    parts, saved = _together(caller, read)
    if world().size > 1:
        require_same(caller, "files", {"checksum": saved.checksum})
    return _together(caller, lambda: _checkpoint.restore(saved, parts, random_state))


def _together(caller: str, action: Callable[[], _T]) -> _T:
    """The result of `action`. If it fails on any rank, all raise, so that they stay in step."""
    refuse_in_capture(caller)
    result, failure = None, None
    try:
        result = action()
    except Exception as error:
        failure = error
    reports = world().gather(f"in {caller}", failure and f"{type(failure).__name__}: {failure}")
    failed = [rank for rank, report in enumerate(reports) if report]
    if failure is not None and len(failed) == len(reports):
        raise failure
    if failed:
        raise ParallelError(
            f"{caller} failed on {named_ranks(failed)}. {reports[failed[0]]}"
        ) from failure
    return cast(_T, result)
