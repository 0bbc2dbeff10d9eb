"""Kernels that users write in OpenCL C."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from .._array import Fused, RealArray, needs_grad
from .._core import (
    DType,
    Expr,
    Number,
    ResidencyError,
    ShapeLike,
    Source,
    Symbol,
    as_shape,
    dense_layout,
    kind_of,
    symbol,
)
from .._runtime import View, check_dtype, check_writable, copy, dispatch, host_call, scratch

__all__ = ["ElementwiseKernel", "RawKernel"]

_C_NAMES = "char uchar short ushort int uint long ulong float double"
_DTYPES: dict[str, DType] = dict(zip(_C_NAMES.split(), map(np.dtype, "bBhHiIqQfd"), strict=True))
_DTYPES = {name: np.dtype(dtype.name) for name, dtype in _DTYPES.items()}
_UNSIGNED = re.compile(r"\bunsigned\b\s*(char\b|short\b|int\b|long\b)?")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


def _declarations(text: str, name: str) -> list[tuple[str, str]]:
    pairs = [tuple(part.split()) for part in text.split(",") if part.strip()]
    for pair in pairs:
        if len(pair) != 2 or pair[0] not in _DTYPES or not pair[1].isidentifier():
            raise ValueError(
                f'{name}: {" ".join(pair)!r} is not a declaration such as "float x". '
                f"The types are {_C_NAMES}."
            )
    return [(pair[0], pair[1]) for pair in pairs]


def _check_arrays(name: str, args: Sequence[object]) -> list[RealArray]:
    arrays = [arg for arg in args if isinstance(arg, RealArray)]
    if not arrays or not all(x.is_gpu for x in arrays) or any(type(a) is np.ndarray for a in args):
        raise ResidencyError(f"{name} is OpenCL C, so its arrays must be on a device: .to_gpu().")
    if needs_grad(*arrays):
        raise TypeError(
            f"{name} has no gradient. Call it inside no_grad(), or give it one with "
            "kelparray.autograd.Function."
        )
    return arrays


class ElementwiseKernel:
    """OpenCL C statements that compute the outputs' elements from the inputs'.

    `inputs` and `outputs` are declarations, such as "float x, float scale". Arguments are arrays
    or numbers; they broadcast, and are converted to the declared types. Outputs start as zero, or
    as what `out` holds. `preamble` may define helper functions.
    """

    def __init__(
        self, inputs: str, outputs: str, body: str, name: str = "elementwise", preamble: str = ""
    ) -> None:
        self.name, self._preamble = name, preamble
        self._inputs, self._outputs = _declarations(inputs, name), _declarations(outputs, name)
        if not self._inputs or not self._outputs:
            raise ValueError(f"{name} needs at least one input and one output.")
        parameters = ", ".join(
            f"{kind} {variable}" for kind, variable in self._inputs + self._outputs
        )
        self._bodies = [
            f"({parameters}) {{\n{body}\n; return {variable}; }}" for _, variable in self._outputs
        ]
        self._fused = Fused(self._trace, name)

    def _trace(self, *args: Symbol) -> tuple[Symbol, ...]:
        values = []
        for arg, (kind, variable) in zip(args, self._inputs, strict=False):
            if arg.weak is not int and not np.can_cast(arg.dtype, _DTYPES[kind], "same_kind"):
                raise TypeError(
                    f"{self.name}: {variable} is a {kind}, but its value is {arg.dtype}."
                )
            values.append(arg.astype(_DTYPES[kind]).expr)
        before = args[len(values) :] or [symbol(0)] * len(self._outputs)
        values += [
            x.astype(_DTYPES[kind]).expr for x, (kind, _) in zip(before, self._outputs, strict=True)
        ]
        return tuple(
            symbol(Expr("source", _DTYPES[kind], tuple(values), (self._preamble, body)))
            for (kind, _), body in zip(self._outputs, self._bodies, strict=True)
        )

    def __call__(
        self, *args: RealArray | Number, out: RealArray | Sequence[RealArray] | None = None
    ) -> Any:
        """Queue the kernel. It gives one array, or a tuple with one for each output."""
        if len(args) != len(self._inputs):
            raise TypeError(f"{self.name} takes {len(self._inputs)} arguments, not {len(args)}.")
        targets = out if isinstance(out, (tuple, list)) else [out]
        bank = _check_arrays(self.name, [*args, *targets])[0]._bank
        for kind, _ in (*self._inputs, *self._outputs):
            check_dtype(bank, _DTYPES[kind])
        if out is not None and len(targets) != len(self._outputs):
            raise ValueError(f"{self.name}: out needs {len(self._outputs)} arrays.")
        return self._fused(*args, *([] if out is None else targets), out=out)


class RawKernel:
    """The kernel `name` of an OpenCL C program. `outputs` names the parameters that it writes.

    A `global` pointer takes an array, which it sees in C order; a `local` pointer takes a size in
    bytes; any other parameter takes a number.
    """

    def __init__(self, source: str, name: str, outputs: Sequence[str] | str) -> None:
        self.name, self._source = name, source
        found = re.search(rf"\bvoid\s+{re.escape(name)}\s*\(([^)]*)\)", _COMMENT.sub(" ", source))
        if found is None:
            raise ValueError(f"The source has no `kernel void {name}(...)`.")
        written = {outputs} if isinstance(outputs, str) else set(outputs)
        self._parameters = [self._parse(text, written) for text in found[1].split(",")]
        if not written or written != {n for n, role, _ in self._parameters if role == "output"}:
            names = [n for n, role, _ in self._parameters if role in ("input", "output")]
            raise ValueError(f"{name}: outputs must be some of {names}, not {sorted(written)}.")

    def _parse(self, text: str, written: set[str]) -> tuple[str, str, DType | None]:
        words = [
            word.lstrip("_")
            for word in re.findall(r"\w+", _UNSIGNED.sub(lambda m: f"u{m[1] or 'int'} ", text))
        ]
        variable = (re.findall(r"\w+", text) or [""])[-1]
        dtype = next((_DTYPES[word] for word in words if word in _DTYPES), None)
        if "*" in text:
            role = "local" if "local" in words else "output" if variable in written else "input"
            return variable, role, dtype
        if dtype is None:
            raise ValueError(
                f"{self.name}: the type in {text.strip()!r} must be one of {_C_NAMES}."
            )
        return variable, "scalar", dtype

    def __call__(
        self, global_size: ShapeLike, local_size: ShapeLike | None, *args: RealArray | Number
    ) -> None:
        """Queue the kernel over `global_size` work-items. `local_size` may be None."""
        if len(args) != len(self._parameters):
            raise TypeError(
                f"{self.name} takes {len(self._parameters)} arguments, not {len(args)}."
            )
        _check_arrays(self.name, args)
        grid, group = as_shape(global_size), None if local_size is None else as_shape(local_size)
        if not 1 <= len(grid) <= 3 or (
            group
            and (
                len(group) != len(grid)
                or any(not g or n % g for n, g in zip(grid, group, strict=True))
            )
        ):
            raise ValueError(
                f"{self.name}: the global size {grid} needs one to three lengths, each a multiple "
                f"of the local size's, {group}."
            )
        values: dict[str, list[Any]] = {"input": [], "output": [], "scalar": [], "local": []}
        for arg, (variable, role, dtype) in zip(args, self._parameters, strict=True):
            values[role].append(self._checked(arg, variable, role, dtype))
        check_writable(values["output"], self.name)
        roles = tuple(role for _, role, _ in self._parameters)
        op = Source(self._source, self.name, roles, tuple(values["local"]), grid, group)
        scalars = values["scalar"]

        def run(inputs: Sequence[View], outputs: Sequence[View]) -> None:
            plain = list(map(_plain, outputs))
            dispatch(op, list(map(_plain, inputs)), plain, scalars, op.name)
            for staged, output in zip(plain, outputs, strict=True):
                if staged is not output:
                    copy(staged, output)

        if all(grid):
            host_call(self.name, run, values["input"], values["output"])

    def _checked(
        self, arg: RealArray | Number, variable: str, role: str, dtype: DType | None
    ) -> RealArray | Number:
        if isinstance(arg, RealArray) != (role in ("input", "output")):
            wanted = "a number" if isinstance(arg, RealArray) else "an array"
            raise TypeError(f"{self.name}: {variable} takes {wanted}, not {type(arg).__name__}.")
        if role == "local":
            return as_shape(cast(int, arg))[0]
        if dtype is None:
            return arg
        own = arg.dtype if isinstance(arg, RealArray) else np.result_type(arg, dtype)
        if own != dtype if isinstance(arg, RealArray) else kind_of(own) == "f" != kind_of(dtype):
            raise TypeError(
                f"{self.name}: {variable} is declared as {dtype}, but its value is {own}."
            )
        return dtype.type(arg) if role == "scalar" else arg


def _plain(view: View) -> View:
    """The view, or a copy of it, as a bare pointer can reach it."""
    layout = view._layout
    if layout.contiguous and not view._offset:
        return view
    staged = scratch(view._storage.buffer.bank, dense_layout(layout.dtype, layout.shape))
    copy(view, staged)
    return staged
