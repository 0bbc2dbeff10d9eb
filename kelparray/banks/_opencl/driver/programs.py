"""Kernel source files, and programs cached in memory and on disk."""

import contextlib
import hashlib
import json
import re
import threading
import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import pyopencl as cl

from ...._core import DeviceError, cache_dir, count, replacing
from .joining import can_join, joined

_INCLUDE = re.compile(r'^#include (?:"(.+)"|<(.+)>)$', re.MULTILINE)
_PROGRAMS_KEPT = 2048
_MOST_JOINED = 32
_DIGEST_BYTES = 32


@cache
def _read(name: str) -> str:
    package = Path(__file__).parents[3]
    # Inside the package when installed; beside it in a checkout.
    folder = package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"
    return (folder / name).read_text(encoding="utf-8")


def expand(text: str, snippets: Mapping[str, str] | None = None) -> str:
    """Replace `#include "file"` from kernels/, and `#include <name>` from `snippets`."""
    given = snippets or {}
    return _INCLUDE.sub(lambda m: expand(_read(m[1]) if m[1] else given[m[2]], given), text)


def _build_error(device: cl.Device, source: str, report: str) -> DeviceError:
    """The compiler's log, with the source line under each message that has a line number."""
    lines, shown = source.splitlines(), []
    for message in report.splitlines():
        if not message.strip() or message.startswith(("clBuildProgram", "Build on <", "(options")):
            continue
        shown.append(message)
        place = re.search(r":(\d+):\d+|, line (\d+)", message)
        if place and 0 < (number := int(place[1] or place[2])) <= len(lines):
            shown.append(f"    {number} | {lines[number - 1].strip()}")
    log = "\n".join(shown) or report
    return DeviceError(f"A kernel did not compile on {device.name.strip()}:\n{log}")


class Programs:
    """The programs built for one device."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self._context, self._device = context, device
        self._built: dict[str, Any] = {}
        self._homes: dict[str, tuple[str, str]] = {}  # A joined program's text, and the suffix.
        self._joins = device.platform.name != "Oclgrind"
        self._lock = threading.Lock()
        self._options = ["-cl-std=CL1.2", "-w"]
        if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        if device.platform.name.lower() == "rusticl":
            self._options.append("-DMESA")
        facts = (device.platform.version, device.name, device.version, device.driver_version)
        self._identity = repr((facts, device.max_work_group_size, self._options))
        # Oclgrind's reports need the source. PoCL has a cache of its own, and asking it for a
        # binary makes it compile everything a second time.
        self.on_disk = device.platform.name not in ("Oclgrind", "Portable Computing Language")

    def get(self, source: str) -> Any:
        """The built program for this source text."""
        with self._lock:
            program = self._built.get(source)
            if program is None:
                count("compiles")
                path = self._path(source, ".bin")
                program = (self.on_disk and self._load(path)) or self._compile(source, path)
                if len(self._built) >= _PROGRAMS_KEPT:
                    del self._built[next(iter(self._built))]
                    self._homes.clear()
                self._built[source] = program
            return program

    def find(self, source: str) -> tuple[cl.Program, str]:
        """A program that has this source's kernels, and the suffix that their names have there."""
        text, suffix = self._home_of(source) or (source, "")
        return self.get(text), suffix

    def expect(self, sources: Iterable[str]) -> None:
        """These are about to be needed: build the new ones together."""
        new = [
            x
            for x in dict.fromkeys(sources)
            if self._joins and can_join(x) and not self._home_of(x)
        ]
        for first in range(0, len(new) - 1, _MOST_JOINED):
            members = new[first : first + _MOST_JOINED]
            text = joined(members)
            with contextlib.suppress(DeviceError):  # Then each is built, and reported, alone.
                self.get(text)
                self._homes.update((x, (text, f"_{i}")) for i, x in enumerate(members))
                self._store_homes(members, text)

    # Drivers' caches and ours know only whole programs. So that a later process need not want the
    # very same company for a kernel, each source has a file that names the program that it is in.

    def _path(self, source: str, extension: str) -> Path:
        digest = hashlib.sha256((self._identity + source).encode()).hexdigest()
        return cache_dir() / "kernels" / f"{digest[:40]}{extension}"

    def _home_of(self, source: str) -> tuple[str, str] | None:
        if source in self._built:
            return source, ""
        if self._joins and source not in self._homes:
            with contextlib.suppress(OSError, ValueError, TypeError):
                link = self._path(source, ".in")
                path = link.with_name(link.read_text("utf-8"))
                text = joined(members := json.loads(path.read_text("utf-8")))
                if self._path(text, ".json") == path:  # Otherwise it is damaged.
                    self._homes.update((x, (text, f"_{i}")) for i, x in enumerate(members))
        return self._homes.get(source)

    def _store_homes(self, members: list[str], text: str) -> None:
        path = self._path(text, ".json")
        files = {path: json.dumps(members)} | {self._path(x, ".in"): path.name for x in members}
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            for target, content in files.items():
                with replacing(target, durable=False) as temporary:
                    temporary.write_text(content, "utf-8")

    def _build(self, program: cl.Program) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # pyopencl warns of any compiler output.
            return program.build(self._options, cache_dir=False)

    def _load(self, path: Path) -> Any:
        try:
            stored = path.read_bytes()
            binary = stored[_DIGEST_BYTES:]
            # A driver may crash on a damaged binary, so it never sees one.
            if hashlib.sha256(binary).digest() == stored[:_DIGEST_BYTES]:
                return self._build(cl.Program(self._context, [self._device], [binary]))
        except (OSError, cl.Error):
            pass
        return None

    def _compile(self, source: str, path: Path) -> Any:
        try:
            program = self._build(cl.Program(self._context, source))
        except cl.Error as error:
            raise _build_error(self._device, source, str(error)) from None
        if self.on_disk:
            with contextlib.suppress(OSError, cl.Error):  # The cache only ever saves time.
                path.parent.mkdir(parents=True, exist_ok=True)
                # Mali compiles when a kernel is made, and only then has a finished binary.
                kernels = [new_kernel(program, name) for name in program.kernel_names.split(";")]
                binary = program.binaries[0]
                del kernels
                with replacing(path, durable=False) as temporary:
                    temporary.write_bytes(hashlib.sha256(binary).digest() + binary)
        return program


def new_kernel(program: cl.Program, name: str) -> Any:
    """A kernel object with arguments of its own."""
    try:
        return cl.Kernel(program, name)
    except cl.Error:
        raise
    except Exception:
        # pyopencl keeps a database for a calling convention that we do not use, and raises if
        # its folder is unusable. This is the switch that PYOPENCL_NO_CACHE sets.
        cl._PYOPENCL_NO_CACHE = True
        return cl.Kernel(program, name)
