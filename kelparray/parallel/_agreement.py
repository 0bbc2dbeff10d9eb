"""Checks that all ranks have the same thing, with errors that name the difference."""

import json
import zlib

from ..nn import Module
from ._world import ParallelError, named_ranks, world

_DIFFERENCES_LISTED = 20


def require_same(caller: str, what: str, facts: dict[str, str]) -> None:
    """Raise on every rank unless all have the same facts, in the same order."""
    activity = f"comparing {what} in {caller}"
    # A checksum first: a large model's facts, times many ranks, are megabytes.
    if len(set(world().meet(activity, zlib.crc32(json.dumps(facts).encode())))) == 1:
        return
    first, *others = world().gather(activity, facts)
    found: dict[tuple[str, str, str], list[int]] = {}
    for rank, theirs in enumerate(others, 1):
        keys = [key for key in first | theirs if first.get(key) != theirs.get(key)]
        differences = [(key, first.get(key, "absent"), theirs.get(key, "absent")) for key in keys]
        if not keys:
            pairs = enumerate(zip(first, theirs, strict=True), 1)
            differences = [(f"entry {n}", a, b) for n, (a, b) in pairs if a != b][:1]
        for difference in differences:
            found.setdefault(difference, []).append(rank)
    lines = [
        f"{key}: {ours} on rank 0, but {other} on {named_ranks(ranks)}"
        for (key, ours, other), ranks in found.items()
    ]
    if (more := len(lines) - _DIFFERENCES_LISTED) > 0:
        lines[_DIFFERENCES_LISTED:] = [f"and {more} more"]
    raise ParallelError(f"{caller}: the ranks' {what} differ.\n  " + "\n  ".join(lines))


def facts_of(model: Module) -> dict[str, str]:
    """A model's arrays and layers, by name."""
    facts = {}
    for kind, members in ("parameter", model.named_parameters()), ("buffer", model.named_buffers()):
        for name, x in members:
            order = "" if x._layout.contiguous else f" with strides {x.strides}"
            frozen = ", frozen" if kind == "parameter" and not x.requires_grad else ""
            facts[f"{kind} {name}"] = f"{x.dtype} of shape {x.shape}{order}{frozen}"
    for name, layer in model.named_modules():
        # Built-in settings only: a user's own text may well mention the rank or its device.
        settings = Module.extra_repr(layer)
        facts[f"layer {name}" if name else "the model"] = f"{type(layer).__name__}({settings})"
    return facts
