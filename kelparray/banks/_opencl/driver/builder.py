"""Building plans out of launches."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...._core import NARROWED, DType, Layout, Operation
from ..._plan import Composite, Operand, Plan
from .launch import GroupTooLarge, Launch, Recipe
from .programs import expand

if TYPE_CHECKING:
    from ..bank import OpenCLBank

_FLOAT64_SLOWER = 64  # On the consumer cards that also drive a display, and so have a watchdog.


class Builder(Composite):
    """A composite plan that can also hold kernels. No work-group may exceed `group_limit`."""

    bank: "OpenCLBank"

    def __init__(
        self, bank: "OpenCLBank", inputs: Sequence[Layout], outputs: Sequence[Layout], limit: int
    ) -> None:
        super().__init__(bank, inputs, outputs)
        self.group_limit = limit
        self.family, self.tuning = bank.family, bank.tuning
        self._long = False

    def spans(self, count: int, work_each: int, budget: int) -> Iterator[tuple[int, int]]:
        """Share `count` items among launches that do about `budget` work for each compute unit.

        It gives each launch's first item and stop; add its kernel before taking the next.
        """
        doubles = any(x.layout.dtype in NARROWED for x in (*self.inputs, *self.outputs))
        if doubles and not self.bank.on_cpu:
            budget //= _FLOAT64_SLOWER
        most = max(budget * self.bank.units // max(work_each, 1), 1)
        each = ceil_div(count, ceil_div(count, most)) if count else 1
        outer = self._long
        self._long = outer or 4 * count > most
        for first in range(0, max(count, 1), each):
            yield first, min(first + each, count)
        self._long = outer

    def element_spans(self, count: int, elements_each: int) -> Iterator[tuple[int, int]]:
        """`spans` for element-wise work. The cpu family has no watchdog, and gets one launch."""
        whole = self.family == "cpu"
        return (
            iter([(0, count)])
            if whole
            else self.spans(count, elements_each, self.tuning.launch_elements)
        )

    def group_size(self, wanted: int, local_bytes_per_item: int = 0) -> int:
        """The largest power of two up to `wanted` that the device can run."""
        most = min(wanted, self.group_limit, self.bank.local_bytes // max(local_bytes_per_item, 1))
        return 1 << (max(most, 1).bit_length() - 1)

    def index_type(self, operands: Sequence[Operand], *counts: int) -> Any:
        """np.int32 if it reaches every element and count with room for a grid, else np.int64."""
        reach = max([*counts, *(x.layout.high - x.layout.low for x in operands)], default=0)
        return np.int64 if self.tuning.wide_indices or reach >= 2**30 else np.int32

    def kernel(
        self,
        file: str,
        name: str,
        reads: Sequence[Operand],
        writes: Sequence[Operand],
        fixed: Sequence[Any],
        groups: Sequence[int],
        *,
        group: int = 1,
        index: Any = np.int64,
        defines: Mapping[str, Any] | None = None,
        prelude: str = "",
        snippets: Mapping[str, str] | None = None,
        scalars: Sequence[tuple[int, DType]] = (),
        unwritten: Sequence[int] = (),
    ) -> None:
        """Append kernel `name` of kernels/`file`, run as `groups` work-groups of `group` items.

        Its parameters are as `Launch` says. Python integers in `fixed` are passed as `idx`.
        The source is `defines`, common.cl, `prelude`, and the file with `snippets` included.
        `unwritten` numbers the operands that come among `writes` but are only read.
        """
        bits = np.dtype(index).itemsize * 8
        macros = {"INDEX_BITS": bits, "GROUP": group, "WIDTH": 1, **(defines or {})}
        lines = [f"#define {key} {int(v) if type(v) is bool else v}" for key, v in macros.items()]
        text = "\n".join([*lines, '#include "common.cl"', prelude, f'#include "{file}"'])
        fixed = [index(value) if type(value) is int else value for value in fixed]
        count = len(reads) + len(writes)
        written = [i for i in range(len(reads), count) if i not in unwritten]
        recipe = Recipe(
            expand(text, snippets), name, count, written, scalars, fixed,
            (groups[0] * group, *groups[1:]), (group, *[1] * (len(groups) - 1)), self._long,
        )  # fmt: skip
        if (allowed := self.bank.refused.get(recipe.source)) is not None:
            raise GroupTooLarge(
                f"{self.bank.name} cannot run {file} in groups of {group}.", allowed
            )
        self.add(Launch(self.bank, recipe), [*reads, *writes])

    def plan_of(self, op: Operation, inputs: Sequence[Layout], outputs: Sequence[Layout]) -> Plan:
        """Its kernels are built later, together with this plan's own."""
        return self.bank.sketch(op, inputs, outputs)


def ceil_div(a: int, b: int) -> int:
    """`a / b`, rounded up."""
    return -(-a // b)


def magic_of(divisor: int) -> int:
    """What `quotient` in kernels/common.cl multiplies by to divide, as a signed 32-bit number."""
    magic = ceil_div(1 << 31 + (divisor - 1).bit_length(), divisor)
    return (magic + 2**31) % 2**32 - 2**31


def round_up(a: int, multiple: int) -> int:
    """The least multiple of `multiple` that is `a` or more."""
    return ceil_div(a, multiple) * multiple


def power_of_two(at_least: int) -> int:
    """The least power of two that is `at_least` or more."""
    return 1 << max(at_least - 1, 0).bit_length()
