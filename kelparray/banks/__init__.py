"""Banks are where arrays live and are computed. This module has what a new one needs."""

from .._core import (
    Convolution,
    Expr,
    Layout,
    Map,
    Matmul,
    Reduce,
    Rowwise,
    Scan,
    Scatter,
    Sort,
    Term,
)
from ._bank import Bank, Buffer, Device as Device
from ._buffer import Stray as Stray, next_serial as next_serial
from ._numpy import NumpyBank, view_of as view_of
from ._plan import (
    Arguments as Arguments,
    Composite as Composite,
    Plan,
    Replayer as Replayer,
    Request as Request,
)
from ._pool import BlockCache as BlockCache, MemoryStats as MemoryStats, size_class as size_class
from ._registry import (
    HOST as HOST,
    DeviceLike as DeviceLike,
    all_banks as all_banks,
    banks_of as banks_of,
    find_bank as find_bank,
    known_banks as known_banks,
    register_bank,
)

__all__ = [
    "Bank", "Buffer", "Plan", "Layout", "NumpyBank", "register_bank", "Expr", "Term", "Map",
    "Reduce", "Rowwise", "Matmul", "Convolution", "Scatter", "Scan", "Sort",
]  # fmt: skip
