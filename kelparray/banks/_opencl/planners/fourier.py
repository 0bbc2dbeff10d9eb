"""Planning Fourier transforms: one launch for lines that fit near the processor, else several."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ...._core import DType, Fourier, is_complex
from ..._decompose import LARGEST_RADIX, prime_factors
from ..._plan import Operand
from ..codegen import Axis, ctext, merged, number_types, slowest_first
from ..driver import Builder, ceil_div, magic_of, power_of_two
from .map import task_count

if TYPE_CHECKING:
    from ..bank import OpenCLBank

_FORWARD, _INVERSE, _FROM_SIGNAL, _TO_SIGNAL = range(4)
_MOST_BYTES = 2**15  # Of one line. A cpu task has 16, and a work-group as many as fit.
_SECTOR_BYTES = 32
_AXES = 3
_ALWAYS = (2, 3, 4, 5, 8)  # One kernel serves every length that has only these factors.
_PI = 4 * np.arctan(np.longdouble(1))


def plan_fourier(plan: Builder, op: Fourier) -> Any:
    """What is left to the default decomposition comes back as plain complex transforms."""
    x, out = plan.inputs[0], plan.outputs[0]
    capacity = _capacity(plan, np.result_type(out.layout.dtype, np.complex64))
    if prime_factors(op.length) is None or op.length >= 2**31 or capacity < LARGEST_RADIX:
        return NotImplemented
    if op.real:
        if op.length % 2 or op.length > 2 * capacity:
            return NotImplemented
        mode, scale = (_TO_SIGNAL, op.scale) if op.inverse else (_FROM_SIGNAL, op.scale / 2)
        return _add_lines(plan, x, out, mode, op.length // 2, scale)
    mode = _INVERSE if op.inverse else _FORWARD
    if op.length <= capacity:
        return _add_lines(plan, x, out, mode, op.length, op.scale)
    if x.layout.shape[-1] < op.length:
        return NotImplemented
    # The line as a matrix: transform its columns, turn each point, and transform its rows.
    rows = _first_length(op.length, capacity)
    between = plan.temporary(out.layout.dtype, out.layout.shape)
    columns, turned = (_matrix(y, rows).swapped() for y in (x, between))
    _add_lines(plan, columns, turned, mode, rows, 1, op.length)
    rest = op._replace(length=op.length // rows)
    return plan.run(rest, [_matrix(between, rows)], [_matrix(out, rest.length).swapped()])


def _capacity(plan: Builder, dtype: DType) -> int:
    """The most points that a line can have."""
    room = _MOST_BYTES if plan.family == "cpu" else min(_MOST_BYTES, plan.bank.local_bytes)
    return power_of_two(room // dtype.itemsize + 1) // 2


def _first_length(length: int, capacity: int) -> int:
    """A divisor near the square root, and short enough that several columns fit at once."""
    wanted = math.sqrt(length) if length <= capacity**2 else length ** (1 / 3)
    wanted = min(wanted, capacity / 4 if length <= capacity**2 // 4 else capacity)
    divisors = [d for d in range(2, capacity + 1) if length % d == 0]
    return min(
        divisors, key=lambda d: (d < length / capacity <= capacity, abs(math.log(d / wanted)))
    )


def _matrix(x: Operand, rows: int) -> Operand:
    (*shape, length), (*strides, step) = x.layout.shape, x.layout.strides
    return x.view((*shape, rows, length // rows), (*strides, step * (length // rows), step))


def _radices(length: int) -> list[int]:
    """Eights where they can be had, and never a two beside them."""
    factors = prime_factors(length) or []
    twos = factors.count(2)
    fours = {0: 0, 1: 2, 2: 1}[twos % 3] if twos > 1 else 0
    return [2] * (twos == 1) + [4] * fours + [8] * ((twos - 2 * fours) // 3) + factors[twos:]


def _roots(turns: np.ndarray, whole: int) -> np.ndarray:
    """exp(-2 pi i turns / whole), which is exact at each quarter turn."""
    quarters = (8 * turns + whole) // (2 * whole)
    angle = (4 * turns - quarters * whole) * _PI / (2 * whole)
    return (np.cos(angle) - 1j * np.sin(angle)) * np.array([1, -1j, -1, 1j])[quarters % 4]


@lru_cache(maxsize=256)
def _tables(bank: "OpenCLBank", length: int, dtype: DType) -> tuple[Any, Any]:
    """`steps` and `roots`, as kernels/fourier.cl has them."""
    steps, roots, span = [], [], length
    places, digits = np.zeros(length + 1, np.int64), np.arange(length + 1) % length
    for radix in _radices(length):
        gap = span // radix
        steps += [radix, gap, magic_of(gap)]
        roots.append(_roots(np.outer(range(1, radix), range(gap)).ravel(), span))
        places += digits % radix * gap
        digits, span = digits // radix, gap
    roots += [np.zeros(1), _roots(np.arange(length + 1), 2 * length)]
    return bank.table(np.array([*steps, *places], np.int32)), bank.table(
        np.hstack(roots).astype(dtype)
    )


def _cases(length: int, real: DType) -> str:
    """The cases of a switch on the radix."""
    lines = []
    for radix in sorted({*_ALWAYS, *_radices(length)}):
        roots = _roots(np.arange(radix * (radix % 2)), radix)
        circle = ", ".join(
            ctext.literal(real.type(x), real) for z in roots for x in (z.real, -z.imag)
        )
        lines += [
            f"#define RADIX {radix}",
            f"#define CIRCLE {{{circle}}}",
            "case RADIX: EACH_BUTTERFLY",
        ]
        lines += ['#include "fourier_butterfly.cl"', "break;", "#undef RADIX", "#undef CIRCLE"]
    return "\n".join(lines)


def _add_lines(
    plan: Builder, x: Operand, out: Operand, mode: int, length: int, scale: float, whole: int = 0
) -> None:
    """The kernel. With `whole`, each line is turned by its place along the last other axis."""
    shape = out.layout.shape[:-1]
    strides = {name: _in_reals(y)[:-1] for name, y in (("source", x), ("target", out))}
    strides["twist"] = tuple(int(bool(whole) and a == len(shape) - 1) for a in range(len(shape)))
    axes = merged(shape, strides, slowest_first(range(len(shape)), strides["target"]))  # type: ignore[arg-type]
    if len(axes) > _AXES:
        source, target = (plan.temporary(y.layout.dtype, y.layout.shape) for y in (x, out))
        _add_lines(plan, plan.copy(x, source), target, mode, length, scale, whole)
        plan.copy(target, out)
        return
    axes = [Axis(1, dict.fromkeys(strides, 0))] * (_AXES - len(axes)) + axes
    along = {"source": _point_strides(x), "target": _point_strides(out)}
    inner = min(reversed(range(_AXES)), key=lambda a: _cost_as_inner(plan, axes[a], along))
    axes.append(axes.pop(inner))

    dtype = np.result_type(out.layout.dtype, np.complex64)
    real = np.finfo(dtype).dtype
    given = x.layout.shape[-1] * (2 if is_complex(x.layout.dtype) else 1)
    fixed = [*_tables(plan.bank, length, dtype), real.type(scale), mode, length]
    fixed += [len(_radices(length)), given, whole, axes[1].length, axes[2].length]
    for name in strides:
        fixed += [*along.get(name, ()), *(axis.strides[name] for axis in axes)]
    prelude, defines = number_types(dtype, 16 if plan.family == "cpu" else 1)
    for name, value in (("QUARTER_TURN", math.pi / 2), ("HALF_ROOT_TWO", math.sqrt(0.5))):
        defines[name] = ctext.literal(real.type(value), real)
    launches, group, capacity = (_cpu_form if plan.family == "cpu" else _gpu_form)(
        plan, axes, along, length, dtype
    )
    for sizes, groups in launches:
        plan.kernel(
            f"{plan.family}/fourier.cl", "fourier", [x], [out], fixed + sizes, [groups],
            group=group, index=plan.index_type([x, out], 2 * whole, out.layout.size),
            defines=defines | {"CAPACITY": capacity}, prelude=prelude,
            snippets={"radices": _cases(length, real)},
        )  # fmt: skip


def _in_reals(x: Operand) -> tuple[int, ...]:
    return tuple(s * (2 if is_complex(x.layout.dtype) else 1) for s in x.layout.strides)


def _point_strides(x: Operand) -> tuple[int, int]:
    """The reals from one point to the next, and between a point's two parts."""
    step = x.layout.strides[-1]
    return 2 * step, 1 if is_complex(x.layout.dtype) else step


def _cost_as_inner(plan: Builder, axis: Axis, along: dict[str, tuple[int, int]]) -> float:
    """Lines that are taken together should be neighbours, unless their own points are."""
    apart = sum(min(abs(along[name][0]), abs(axis.strides[name])) > 2 for name in along)
    together = 16 if plan.family == "cpu" else 4
    return (1 + apart) * ceil_div(axis.length, together) * together / axis.length


Launches = tuple[Iterable[tuple[list[int], int]], int, int]


def _cpu_form(
    plan: Builder,
    axes: Sequence[Axis],
    along: dict[str, tuple[int, int]],
    length: int,
    dtype: DType,
) -> Launches:
    jobs = axes[0].length * axes[1].length * ceil_div(axes[2].length, 16)
    each = ceil_div(jobs, task_count(plan, jobs * 16 * length * 2))
    return [([jobs, each], ceil_div(jobs, each))], 1, _capacity(plan, dtype)


def _gpu_form(
    plan: Builder,
    axes: Sequence[Axis],
    along: dict[str, tuple[int, int]],
    length: int,
    dtype: DType,
) -> Launches:
    count, group = math.prod(axis.length for axis in axes), plan.group_size(256)
    across = [int(0 < abs(axes[2].strides[name]) < abs(along[name][0])) for name in along]
    most = _capacity(plan, dtype)
    # Half of the room leaves more groups resident, if it holds enough lines to fill a sector.
    least = length * (_SECTOR_BYTES // dtype.itemsize if any(across) else 1)
    capacity = most // 2 if least <= most // 2 else most
    lines = min(capacity // length, max(group // 4, 1), power_of_two(count))
    bits = lines.bit_length() - 1
    magics = [magic_of(min(axis.length, 2**30)) for axis in (axes[2], axes[1])]
    spans = plan.element_spans(ceil_div(count, 1 << bits), 8 * length << bits)
    launches = (
        ([bits, *across, *magics, a << bits, min(b << bits, count)], b - a) for a, b in spans
    )
    return launches, group, capacity
