"""The one late binding: RealArray's methods call the packages that are built on RealArray."""

import types
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .. import _interop as interop, _ops as ops
else:
    interop, ops = types.ModuleType("interop"), types.ModuleType("ops")


def bind(operations: types.ModuleType, protocols: types.ModuleType) -> None:
    """Fill `ops` and `interop`. Importing kelparray does so before any array exists."""
    vars(ops).update(vars(operations))
    vars(interop).update(vars(protocols))
