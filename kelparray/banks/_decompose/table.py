"""The decomposition of each optional operation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..._core import Layout, Operation
from .._plan import Composite, Plan
from . import attention, converting, factorisations, fourier, general, sparse, spectra

if TYPE_CHECKING:
    from .._bank import Bank

_DECOMPOSITIONS = {
    kind: steps
    for topic in (general, attention, converting, fourier, factorisations, spectra, sparse)
    for kind, steps in topic.DECOMPOSITIONS.items()
}


def decompose(
    bank: "Bank", op: Operation, inputs: Sequence[Layout], outputs: Sequence[Layout]
) -> Plan:
    """A plan for `op` that asks `bank` only for simpler operations."""
    if type(op) not in _DECOMPOSITIONS:
        raise NotImplementedError(f"The bank of {bank.name} does not run {type(op).__name__}.")
    plan = Composite(bank, inputs, outputs)
    _DECOMPOSITIONS[type(op)](plan, op)
    return plan.simplest()
