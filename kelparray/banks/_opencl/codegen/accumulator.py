"""The running state of a reduction, and the C that starts, combines and folds it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...._core import (
    INT64,
    DType,
    Expr,
    Symbol,
    constant,
    functions as fn,
    is_bool,
    is_complex,
    is_inexact,
    is_integer,
    result_of,
    symbol,
    walk,
)
from . import ctext
from .emitter import Emitter

_COMBINE = {"sum": fn.add, "prod": fn.multiply, "max": fn.maximum, "min": fn.minimum}


class Running(NamedTuple):
    """One term of a reduction. An argmax or argmin has two fields: the value and its position."""

    kind: str
    fields: tuple[Expr, ...]


def identity(kind: str, dtype: DType) -> Expr:
    """The value that leaves an accumulation of this kind unchanged."""
    value: Any = {"sum": 0, "prod": 1}.get(kind)
    if value is None:
        lowest = kind.endswith("max")
        if is_integer(dtype):
            value = np.iinfo(dtype).min if lowest else np.iinfo(dtype).max
        elif is_bool(dtype):
            value = not lowest
        else:
            value = -np.inf if lowest else np.inf
            value = complex(value, value) if is_complex(dtype) else value
    return constant(value, dtype)


def _combined(kind: str, a: Sequence[Symbol], b: Sequence[Symbol]) -> list[Symbol]:
    if kind in _COMBINE:
        return [_COMBINE[kind](a[0], b[0])]
    beats = b[0] > a[0] if kind == "argmax" else b[0] < a[0]
    ties = b[0] == a[0]
    if is_inexact(a[0].dtype):
        beats = beats | (fn.isnan(b[0]) & ~fn.isnan(a[0]))
        ties = ties | (fn.isnan(b[0]) & fn.isnan(a[0]))
    wins = beats | (ties & (b[1] < a[1]))
    return [fn.where(wins, b[0], a[0]), fn.where(wins, b[1], a[1])]


class Accumulator:
    """The C types `Total` and `Lanes`, with `no_lanes`, `combine`, `combine_lanes` and `fold`.

    Each name ends in `suffix`. The fields are f0, f1 and so on.
    """

    def __init__(self, terms: Sequence[Running], suffix: str = "") -> None:
        self.suffix = suffix
        self.fields = [field for term in terms for field in term.fields]
        self.identities: list[Expr] = []
        self.combined: list[Expr] = []
        self.answers: list[int] = []  # The field that holds each term's result.
        count = len(self.fields)
        for term in terms:
            own = list(enumerate(term.fields, len(self.identities)))
            a, b = ([symbol(result_of(i + k, f.dtype)) for i, f in own] for k in (0, count))
            self.combined += [value.expr for value in _combined(term.kind, a, b)]
            self.identities.append(identity(term.kind, term.fields[0].dtype))
            self.identities += [identity("min", INT64)] * (len(own) - 1)
            self.answers.append(own[-1][0])

    def nbytes(self, width: int) -> int:
        """An upper bound on the size of `Lanes`, padding included."""
        return max(ctext.register_bytes(f.dtype) for f in self.fields) * len(self.fields) * width

    def code(self, width: int) -> str:
        """The definitions."""
        s = self.suffix
        parts = []
        for kind, combine, lanes in (("Total", "combine", 1), ("Lanes", "combine_lanes", width)):
            members = [
                f"{ctext.register_type(f.dtype, lanes)} f{i};" for i, f in enumerate(self.fields)
            ]
            parts.append(f"typedef struct {{ {' '.join(members)} }} {kind}{s};")
            parts.append(f"INLINE {kind}{s} {combine}{s}({kind}{s} a, {kind}{s} b) {{")
            parts.append(self._combine_body(f"{kind}{s}", lanes) + "}")
        parts.append(f"INLINE Lanes{s} no_lanes{s}(void) {{")
        parts.append(f"return (Lanes{s}){{{', '.join(self._identities(width))}}}; }}")
        parts.append(f"INLINE Total{s} fold{s}(Lanes{s} a) {{")
        fields, step = range(len(self.fields)), width // 2
        while step:
            swizzle = "".join(f"{lane ^ step:x}" for lane in range(width))
            others = ", ".join(f"a.f{i}.s{swizzle}" for i in fields)
            parts.append(f"a = combine_lanes{s}(a, (Lanes{s}){{{others}}});")
            step //= 2
        firsts = ", ".join(
            ctext.first_lane(f"a.f{i}", field.dtype, width) for i, field in enumerate(self.fields)
        )
        parts.append(f"return (Total{s}){{{firsts}}}; }}")
        return "\n".join(parts) + "\n"

    def _identities(self, width: int) -> list[str]:
        return [
            ctext.spread(ctext.literal(n.value, n.dtype), n.dtype, width) for n in self.identities
        ]

    def _combine_body(self, kind: str, width: int) -> str:
        def field_of(node: Expr, args: Sequence[str], width: int) -> str | None:
            if node.op != "result":
                return None
            side, field = divmod(node.attr, len(self.fields))
            return f"{'ab'[side]}.f{field}"

        emitter = Emitter(field_of)
        code = emitter.define(walk(self.combined), lambda node: width)
        values = ", ".join(emitter.names[root] for root in self.combined)
        return f"{code}return ({kind}){{{values}}};"

    def value(self, fields: Sequence[str], width: int, masked: bool) -> str:
        """Code that declares `value`. If `masked`, lanes past the row's end change nothing."""
        lines = [f"Lanes{self.suffix} value = {{{', '.join(fields)}}};"]
        if masked and width > 1:
            lines.append("if (lanes < WIDTH) {")
            for i, (field, blank) in enumerate(
                zip(self.fields, self._identities(width), strict=True)
            ):
                choice = Expr("where", field.dtype)
                text = ctext.apply(choice, ["(LANES < lanes)", f"value.f{i}", blank], width)
                lines.append(f"value.f{i} = {text};")
            lines.append("}")
        return "\n".join(lines) + "\n"
