"""One expression node as OpenCL C, for scalars or for vectors of a given width.

In registers a 16-bit float is a float, and a bool is an int: 0 or 1 as a scalar, and a mask of 0 or
-1 in a vector, which is what comparisons give.
"""

import hashlib
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...._core import (
    BOOL,
    FUNCTIONS,
    INT32,
    INT64,
    DType,
    Expr,
    functions,  # noqa: F401 (fills FUNCTIONS)
    is_complex,
    is_float,
    is_integer,
    is_widened,
    kind_of,
)

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}
_OTHERS = {
    "b1": "int",
    "f2": "float",
    "f4": "float",
    "f8": "double",
    "c8": "cfloat",
    "c16": "cdouble",
}
# For each 16-bit float, the file in kernels/ that converts it, and its words for one and many.
_NARROW = {"float16": ("half", "halves"), "bfloat16": ("bfloat", "bfloats")}
# Built-ins whose vector forms are called through kernels/lanes.cl.
_MIXING_LANES = {"float": ("sin", "cos", "tan"), "double": ("pow", "fmod")}


def register_type(dtype: DType, width: int = 1) -> str:
    """The C type that values of `dtype` are computed in."""
    if is_integer(dtype):
        name = "u" * (kind_of(dtype) == "u") + _INTEGERS[dtype.itemsize]
    else:
        name = _OTHERS[f"{kind_of(dtype)}{dtype.itemsize}"]
    return name if width == 1 else f"{name}{width}"


def stored_type(dtype: DType) -> str:
    """The C type that elements of `dtype` are stored as."""
    return "uchar" if dtype == BOOL else "ushort" if is_widened(dtype) else register_type(dtype)


def register_bytes(dtype: DType) -> int:
    """The size of `register_type(dtype)`."""
    return 4 if dtype == BOOL or is_widened(dtype) else dtype.itemsize


def converted(text: str, element: str, width: int) -> str:
    """A value with each element converted as a C cast would."""
    return f"({element})({text})" if width == 1 else f"CONVERT({text}, {element})"


def from_stored(text: str, dtype: DType, width: int) -> str:
    """A stored value as a register value."""
    if dtype == BOOL:
        return converted(f"({text}) != (uchar)0", "int", width)
    return f"from_{_NARROW[dtype.name][width > 1]}({text})" if is_widened(dtype) else text


def to_stored(text: str, dtype: DType, width: int) -> str:
    """A register value as a stored value."""
    if dtype == BOOL:
        return converted(text if width == 1 else f"-{text}", "uchar", width)
    return f"to_{_NARROW[dtype.name][width > 1]}({text})" if is_widened(dtype) else text


def spread(text: str, dtype: DType, width: int) -> str:
    """A scalar in every lane."""
    if width == 1:
        return text
    if is_complex(dtype):
        return f"spread_{register_type(dtype)[1:]}({text})"
    return f"({register_type(dtype, width)})({'-' * (dtype == BOOL)}{text})"


def first_lane(text: str, dtype: DType, width: int) -> str:
    """Lane 0 of a vector, as a scalar."""
    return text if width == 1 else f"{'-' * (dtype == BOOL)}{text}.s0"


def literal(value: Any, dtype: DType) -> str:
    """A constant, exactly."""
    name = register_type(dtype)
    if is_complex(dtype):
        part = np.finfo(dtype).dtype
        return f"({name})({literal(value.real, part)}, {literal(value.imag, part)})"
    if not is_float(dtype):
        return (
            f"({name})({int(value) % 2**64}UL)" if not 0 <= value < 128 else f"({name}){int(value)}"
        )
    if not math.isfinite(value):
        return (
            f"({name})({'NAN' if math.isnan(value) else '-INFINITY' if value < 0 else 'INFINITY'})"
        )
    return f"({float(value).hex()}{'f' if name == 'float' else ''})"


def _template(node: Expr) -> str:
    kind = kind_of(node.args[0].dtype)
    code = FUNCTIONS[node.op].code
    if kind in code:
        return code[kind]
    if kind != "c":
        raise TypeError(f"{node.op} is not defined for {node.args[0].dtype}.")
    return f"{node.op}_{{S}}({', '.join(f'{{{i}}}' for i in range(len(node.args)))})"


def takes_vectors(node: Expr) -> bool:
    """Whether the node's own code works on vectors."""
    if node.op == "source" or any(is_complex(n.dtype) for n in (node, *node.args)):
        return False
    return node.op not in FUNCTIONS or "_{S}" not in _template(node)


def _mixes_lanes(node: Expr) -> bool:
    return node.op in _MIXING_LANES.get(register_type(node.dtype), ())


def apply(node: Expr, args: Sequence[str], width: int) -> str:
    """The C for a function, cast or `where` node, given the C for its arguments."""
    if node.op == "cast":
        return _cast(args[0], node.args[0].dtype, node.dtype, width)
    if node.op == "source":
        return f"{_source_name(node)}({', '.join(args)})"
    if node.op == "where":
        mask = (
            args[0]
            if width == 1
            else converted(args[0], _INTEGERS[register_bytes(node.dtype)], width)
        )
        return f"{mask} ? {args[1]} : {args[2]}"
    dtype = node.args[0].dtype
    element, vector = register_type(dtype), register_type(dtype, width)
    if width > 1 and node.op == "make_complex":
        return f"pair_{element}({', '.join(args)})"
    if width > 1 and _mixes_lanes(node):
        return f"{node.op}_lanes_{element}({', '.join(args)})"
    unsigned = f"u{_INTEGERS[min(register_bytes(dtype), 8)]}"
    if width > 1:
        to_unsigned, back = f"as_{unsigned}{width}", f"as_{vector}"
    else:  # C would promote a small unsigned type to int, which can overflow.
        to_unsigned = f"({unsigned})" if register_bytes(dtype) >= 4 else f"(uint)({unsigned})"
        back = f"({vector})"
    text = _template(node).replace("{T}_of", back)
    text = text.format(*args, T=vector, S=element, U=to_unsigned, bits=dtype.itemsize * 8)
    return converted(text, "int", width) if node.dtype == BOOL and width > 1 else text


def _cast(text: str, source: DType, target: DType, width: int) -> str:
    element, suffix = register_type(target), "" if width == 1 else width
    if is_complex(source):
        if target == BOOL:
            return f"{text}.x != 0 || {text}.y != 0"
        return f"convert_{element[1:]}2({text})"
    if is_complex(target):
        return f"({element})({_cast(text, source, np.finfo(target).dtype, 1)}, 0)"
    zero = f"({register_type(source, width)})0"
    if target == BOOL:
        return converted(f"{text} != {zero}", "int", width)
    if source == BOOL and width > 1:
        text = f"-{text}"
    if is_float(source) and is_integer(target):
        # Out of range, C is undefined. Saturate in a wide type, and wrap from there as x86 does.
        wide = "int" if target.itemsize < 4 or element == "int" else "long"
        whole = f"convert_{wide}{suffix}_sat({text} != {text} ? {zero} : {text})"
        result = converted(whole, element, width)
        if element != "ulong":
            return result
        positive = converted(f"{text} > {zero}", "long", width)
        return f"{positive} ? convert_ulong{suffix}_sat({text}) : {result}"
    if (source, target) == (INT32, INT64):
        return f"INT_TO_LONG({text}, {converted(text, element, width)}, {suffix})"
    if (register_type(source), element, width) == ("double", "float", 1):
        # Given C's casts of both parts of a complex number, Intel's CPU compiler can loop for ever.
        text = f"convert_float({text})"
    else:
        text = converted(text, element, width)
    return (
        from_stored(to_stored(text, target, width), target, width) if is_widened(target) else text
    )


def _source_name(node: Expr) -> str:
    return "user_" + hashlib.sha256(repr(node.attr).encode()).hexdigest()[:12]


def _user_code(nodes: Sequence[Expr]) -> list[str]:
    own = [node for node in nodes if node.op == "source"]
    texts = [node.attr[0] for node in own]
    texts += [f"INLINE {register_type(n.dtype)} {_source_name(n)}{n.attr[1]}" for n in own]
    # Indented, its #include lines are left to the compiler.
    texts = [textwrap.indent(text, " ") for text in dict.fromkeys(texts)]
    # A user's own statements may contract, as they would in a kernel of their own.
    start = "// The user's own code\n#pragma OPENCL FP_CONTRACT ON"
    return texts and [start, *texts, "#pragma OPENCL FP_CONTRACT OFF"]


def _instance(file: str, element: str, size: int) -> str:
    return (
        f"#define ELEMENT {element}\n#define ELEMENT_BYTES {size}\n"
        f'#include "{file}"\n#undef ELEMENT\n#undef ELEMENT_BYTES'
    )


def prelude(
    nodes: Iterable[Expr], stored: Iterable[DType], family: str, width: int, parted: bool = False
) -> str:
    """The helpers that these nodes need, and those for moving vectors of the `stored` dtypes.

    With `parted`, complex numbers are among those vectors.
    """
    nodes, stored = list(nodes), list(stored)
    dtypes = {*stored, *(node.dtype for node in nodes)}
    parts = [f'#include "{_NARROW[dtype.name][0]}.cl"' for dtype in dtypes if is_widened(dtype)]
    calls = [n for n in nodes if n.op in FUNCTIONS and "_{S}" in _template(n)]
    for dtype in {node.args[0].dtype for node in calls if not is_complex(node.args[0].dtype)}:
        file = "real.cl" if is_float(dtype) else "integer.cl"
        parts.append(_instance(file, register_type(dtype), register_bytes(dtype)))
    if width > 1:
        vectors = [d for d in stored if not is_complex(d)]
        vectors += [np.finfo(d).dtype for d in dtypes if parted and is_complex(d)]
        parts += [_instance(f"{family}/vector.cl", stored_type(d), d.itemsize) for d in vectors]
        parts += ['#include "lanes.cl"'] * any(map(_mixes_lanes, nodes))
    parts = sorted(set(parts))
    for size, part in ((8, "float"), (16, "double")):
        if any(is_complex(dtype) and dtype.itemsize == size for dtype in dtypes):
            parts.append(f"typedef {part}2 c{part};")
            if parted and width > 1:
                parts.append(_instance("cpu/complex_vector.cl", part, size // 2))
            if any(np.dtype(f"c{size}") in (n.dtype, n.args[0].dtype) for n in calls):
                parts.append(_instance("complex.cl", part, size // 2))
    return "\n".join(parts + _user_code(nodes))
