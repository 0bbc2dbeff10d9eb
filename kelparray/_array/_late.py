"""The one late binding: RealArray's methods call the packages that are built on RealArray."""

import sys
import types
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import kelparray as namespace

    from .. import _interop as interop, _ops as ops
else:
    interop, ops = types.ModuleType("interop"), types.ModuleType("ops")
    namespace = sys.modules["kelparray"]  # It loads `nn` and the like when they are first named.

__all__ = ["bind", "interop", "namespace", "ops"]


def bind(operations: types.ModuleType, protocols: types.ModuleType) -> None:
    """Fill `ops` and `interop`. Importing kelparray does so before any array exists."""
    vars(ops).update(vars(operations))
    vars(interop).update(vars(protocols))
