"""Device time per kernel and per layer."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .._core import replacing
from ..banks import Bank, all_banks
from .control import switched

_NO_LAYER = "(no layer)"


class KernelTime(NamedTuple):
    """One kernel's run. `start` and `seconds` are by the device's clock."""

    operation: str
    kernel: str
    layer: str
    device: str
    start: float
    seconds: float


class Profile:
    """What `profile()` measured. It is complete once the block has ended; print it for tables."""

    def __init__(self) -> None:
        self.kernels: list[KernelTime] = []

    def by_kernel(self) -> dict[str, float]:
        """Device seconds for each operation's kernels, largest first."""
        return {name: sum(times) for name, times in self._grouped(_kernel_label).items()}

    def by_layer(self) -> dict[str, float]:
        """Device seconds for each layer, its backward pass included, largest first."""
        return {name: sum(times) for name, times in self._grouped(lambda k: k.layer).items()}

    def _grouped(self, label: Callable[[KernelTime], str]) -> dict[str, list[float]]:
        groups: dict[str, list[float]] = {}
        for kernel in self.kernels:
            groups.setdefault(label(kernel), []).append(kernel.seconds)
        return dict(sorted(groups.items(), key=lambda item: -sum(item[1])))

    def __str__(self) -> str:
        total = sum(kernel.seconds for kernel in self.kernels) or 1
        tables = []
        for title, label in (("Kernel", _kernel_label), ("Layer", lambda k: k.layer)):
            groups = self._grouped(label)
            width = max(map(len, [title, *groups]))
            lines = [f"{title:{width}}  Launches  Device ms   Share"]
            lines += [
                f"{name:{width}}  {len(runs):8}  {sum(runs) * 1e3:9.3f}  {sum(runs) / total:6.1%}"
                for name, runs in groups.items()
            ]
            tables.append("\n".join(lines))
        return "\n\n".join(tables)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the kernels as JSON that chrome://tracing and Perfetto open."""
        events = [
            {
                "name": _kernel_label(k), "cat": k.layer, "ph": "X", "pid": 0, "tid": k.device,
                "ts": k.start * 1e6, "dur": k.seconds * 1e6, "args": {"layer": k.layer},
            }
            for k in self.kernels
        ]  # fmt: skip
        with replacing(path) as temporary:
            temporary.write_text(json.dumps({"traceEvents": events}), encoding="utf-8")


def _kernel_label(kernel: KernelTime) -> str:
    return f"{kernel.operation} [{kernel.kernel}]"


class _Collector:
    """What dispatch and the banks report to."""

    def __init__(self) -> None:
        self._current = "", _NO_LAYER
        self._layers: dict[Any, str] = {None: _NO_LAYER}
        self._pending: list[tuple[str, str, str, str, Callable[[], Any]]] = []

    def begin(self, operation: str, layer_cache: Any) -> None:
        if layer_cache not in self._layers:
            same = sum(
                other is not None and other.name == layer_cache.name for other in self._layers
            )
            self._layers[layer_cache] = f"{layer_cache.name} {same + 1}"
        self._current = operation, self._layers[layer_cache]

    def kernel(self, bank: Bank, name: str, span: Callable[[], tuple[int, int] | None]) -> None:
        self._pending.append((self._current[0], name, self._current[1], bank.name, span))

    def times(self) -> Iterator[KernelTime]:
        origins: dict[str, int] = {}
        for operation, kernel, layer, device, span in self._pending:
            if (found := span()) is not None:
                start = found[0] - origins.setdefault(device, found[0])
                yield KernelTime(
                    operation, kernel, layer, device, start / 1e9, (found[1] - found[0]) / 1e9
                )


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Time this thread's kernels with the devices' own clocks. It waits for them at both ends."""
    result, collector = Profile(), _Collector()
    with contextlib.ExitStack() as stack:
        for bank in all_banks():
            bank.set_profiling(True)
            stack.callback(bank.set_profiling, False)
        with switched(profiler=collector):
            yield result
    result.kernels = list(collector.times())
