"""`python -m kelparray devices`: what there is, its limits, and whether it works."""

import sys
from typing import Any

import numpy as np

from .._core import DeviceError, format_bytes
from .._ops import asarray
from ..banks import Bank, all_banks, banks_of

_HEADINGS = ("Device", "Memory", "Largest array", "float64", "Units", "Group", "Local memory")


def _self_test(bank: Bank) -> str:
    """A map, a product and a reduction, against NumPy."""
    a = (np.arange(24 * 40, dtype=np.float32) % 7).reshape(24, 40)
    try:
        x = asarray(a, device=bank.device)
        got = ((x + 1) @ x.T).sum(axis=0).numpy()
    except (DeviceError, MemoryError) as error:
        return f"FAILED: {error}"
    return "ok" if np.array_equal(got, ((a + 1) @ a.T).sum(axis=0)) else "FAILED: wrong values"


def _size(nbytes: int) -> str:
    return "-" if nbytes >= sys.maxsize else format_bytes(nbytes)


def _row(bank: Bank) -> list[str]:
    return [
        bank.name,
        _size(bank.pool.capacity),
        _size(bank.max_buffer_bytes),
        "yes" if bank.has_float64 else "no",
        *(str(getattr(bank, limit, "-")) for limit in ("units", "group_limit")),
        _size(getattr(bank, "local_bytes", sys.maxsize)),
        getattr(bank, "family", "-"),
        _self_test(bank),
    ]


def run() -> int:
    """Print the table. The status is 1 if a device fails its test."""
    banks = all_banks()
    rows = [[*_HEADINGS, "Kernels", "Self-test"], *map(_row, banks)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print()
    for bank in banks:
        print(f"{bank.name}: {bank.description}")
    try:
        found: list[Any] = banks_of("gpu")
    except DeviceError as error:
        print(f"\n{error}")
    else:
        from ..banks._opencl import repairs, skipped

        for repair in dict.fromkeys(repairs):
            print(repair)
        for reason in skipped:
            print(f"Left out: {reason}")
        if all(bank.on_cpu for bank in found):
            print(
                '\nNo GPU was found, so "gpu" runs on the CPU. If there is one, install its '
                "vendor's OpenCL driver (see docs/install.md)."
            )
    return int(any(row[-1] != "ok" for row in rows[1:]))
