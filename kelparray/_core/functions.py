"""Every element-wise primitive, once: NumPy function, OpenCL C and derivative.

See `symbols.Function` for the fields. Helpers named `..._{S}` are in kernels/integer.cl,
kernels/real.cl and kernels/complex.cl.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import special
from .dtypes import COMPLEX64, INT32, DType, is_complex
from .symbols import Function, Symbol, checked, over, position, symbol, where

__all__ = ["Symbol", "checked", "over", "position", "symbol", "where"]

_LOG_TWO = math.log(2)


def _libm(name: str, host: Any, gradient: Callable[..., Any], types: Any = None) -> Function:
    """A function that OpenCL C has under the same name."""
    args = "{0}, {1}" if getattr(host, "nin", 1) == 2 else "{0}"
    return Function(name, host, {"f": f"{name}({args})"}, gradient, types)


def _wrapping(operator: str) -> str:
    """Integer arithmetic goes through unsigned types: signed overflow is undefined in C."""
    return f"{{T}}_of({{U}}({{0}}) {operator} {{U}}({{1}}))"


def _keeps_dtype(dtype: DType) -> tuple[DType, DType]:
    if is_complex(dtype):
        raise TypeError("it takes real numbers")
    return dtype, dtype


def _part_of(dtype: DType) -> tuple[DType, DType]:
    return dtype, np.finfo(dtype).dtype


def _complex_from(*dtypes: DType) -> tuple[DType, ...]:
    result = np.result_type(*dtypes, COMPLEX64)
    return np.finfo(result).dtype, np.finfo(result).dtype, result


def _complex_expm1(z: Any) -> Any:
    """NumPy's formula spreads NaN from an infinite part, against the standard's special cases."""
    value = np.where(np.isfinite(z), np.expm1(z), np.exp(z) - 1)
    return np.where(z.imag == 0, special.make_complex(np.expm1(z.real) + 0, z.imag), value)


def _extreme(name: str, largest: bool, gradient: Callable[..., Any]) -> Function:
    """A maximum or minimum. OpenCL's fmax and fmin would drop a NaN."""
    first = "{0} > {1}" if largest else "{0} < {1}"
    code = {
        "b": "{0} | {1}" if largest else "{0} & {1}",
        "iu": first + " ? {0} : {1}",
        "f": "((" + first + ") | ({0} != {0})) ? {0} : {1}",
        "c": ("maximum" if largest else "minimum") + "_{S}({0}, {1})",
    }
    return Function(name, np.maximum if largest else np.minimum, code, gradient)


def _choose(grad: Symbol, first: Symbol) -> tuple[Symbol, Symbol]:
    return where(first, grad, 0), where(first, 0, grad)


def _share(grad: Symbol, wins: Symbol, ties: Symbol) -> tuple[Symbol, Symbol]:
    """Equal operands of a maximum or minimum get half each, as in PyTorch."""
    half = grad * 0.5
    return where(ties, half, where(wins, grad, 0)), where(ties, half, where(wins, 0, grad))


def _power_times_log(a: Symbol, b: Symbol) -> Symbol:
    # What is not chosen stays finite too, or a further derivative would be NaN.
    a = where((a == 0) & (b >= 0), 1, a)
    return a**b * log(a)


def _angle_gradient(grad: Symbol, angle: Symbol, a: Symbol, b: Symbol) -> tuple[Symbol, Symbol]:
    """At the origin it is zero, as in PyTorch."""
    square = where((a == 0) & (b == 0), 1, a * a + b * b)
    return grad * b / square, -grad * a / square


def _sign_gradient(grad: Symbol, unit: Symbol, x: Symbol) -> Symbol | None:
    """A complex sign turns with its argument."""
    if not is_complex(x.dtype):
        return None
    return unit * 1j * (imag(conjugate(unit) * grad) / where(x == 0, 1, abs(x)))


# Arithmetic

add = Function(
    "add", np.add, {"b": "{0} | {1}", "iu": _wrapping("+"), "fc": "{0} + {1}"},
    lambda g, y, a, b: (g, g),
)  # fmt: skip
subtract = Function(
    "subtract", np.subtract, {"iu": _wrapping("-"), "fc": "{0} - {1}"},
    lambda g, y, a, b: (g, -g),
)  # fmt: skip
multiply = Function(
    "multiply", np.multiply, {"b": "{0} & {1}", "iu": _wrapping("*"), "f": "{0} * {1}"},
    lambda g, y, a, b: (g * b, g * a),
)  # fmt: skip
divide = Function(
    "divide", np.divide, {"f": "{0} / {1}"},
    lambda g, y, a, b: (g / b, -g * (a / b) / b),
)  # fmt: skip
floor_divide = Function("floor_divide", np.floor_divide, {"iuf": "floor_divide_{S}({0}, {1})"})
remainder = Function(
    "remainder", np.remainder, {"iuf": "remainder_{S}({0}, {1})"},
    lambda g, y, a, b: (g, -g * (a // b)),
)  # fmt: skip
fmod = _libm("fmod", np.fmod, lambda g, y, a, b: (g, -g * rint((a - y) / b)), np.hypot)
pow = Function(
    "pow", np.power, {"iu": "pow_{S}({0}, {1})", "f": "pow({0}, {1})"},
    lambda g, y, a, b: (
        where(b == 0, 0, g * b * a ** where(b == 0, 0, b - 1)),
        g * _power_times_log(a, b),
    ),
)  # fmt: skip
negative = Function(
    "negative", np.negative, {"iu": "{T}_of(-{U}({0}))", "fc": "-{0}"}, lambda g, y, x: -g
)
abs = Function(
    "abs", np.absolute, {"bu": "{0}", "i": "{T}_of(abs({0}))", "f": "fabs({0})"},
    lambda g, y, x: g * sign(x),
)  # fmt: skip
sign: Function = Function(
    "sign", np.sign,
    {
        "i": "clamp({0}, ({T})-1, ({T})1)",
        "u": "min({0}, ({T})1)",
        "f": "{0} > ({T})0 ? ({T})1 : {0} < ({T})0 ? ({T})-1 : fabs({0})",
    },
    _sign_gradient,
)  # fmt: skip
reciprocal = Function(
    "reciprocal", np.reciprocal, {"iu": "reciprocal_{S}({0})", "f": "({T})1 / {0}"},
    lambda g, y, x: -g * y * y,
)  # fmt: skip
maximum = _extreme("maximum", True, lambda g, y, a, b: _share(g, a > b, a == b))
minimum = _extreme("minimum", False, lambda g, y, a, b: _share(g, a < b, a == b))
# The halves of a clip. A value that equals its bound keeps all of the gradient, as in PyTorch.
at_least = _extreme("at_least", True, lambda g, y, x, bound: _choose(g, x >= bound))
at_most = _extreme("at_most", False, lambda g, y, x, bound: _choose(g, x <= bound))
# Its gradient needs only the result, so a network keeps no input for it.
relu = Function(
    "relu", lambda x: np.maximum(x, x.dtype.type(0)),
    {"bu": "{0}", "if": "{0} < ({T})0 ? ({T})0 : {0}"},
    lambda g, y, x: where(y > 0, g, 0), _keeps_dtype,
)  # fmt: skip
copysign = _libm("copysign", np.copysign, lambda g, y, a, b: (g * sign(a) * sign(y), None))
nextafter = _libm("nextafter", np.nextafter, lambda g, y, a, b: (g, None))


def _narrow_nextafter(name: str, largest: str, share: str, least: str) -> Function:
    """A 16-bit float is computed in float32. Just over half of its spacing rounds onward."""
    code = (
        "(({0} != {0}) | ({1} != {1})) ? {0} + {1} : {0} == {1} ? {0} : "
        "fabs({0}) > ({T})LARGEST ? copysign(({T})LARGEST, {0}) : copysign("
        "{0} + copysign(fmax(fabs({0}) * SHARE, ({T})LEAST), {1} - {0}), "
        "{0} == ({T})0 ? {1} : {0})"
    )
    code = code.replace("LARGEST", largest).replace("SHARE", share).replace("LEAST", least)
    return Function(f"{name}_nextafter", np.nextafter, {"f": code}, nextafter.gradient)


NARROW_NEXTAFTER = {
    "float16": _narrow_nextafter("half", "65504", "0x1.004p-11f", "0x1p-24f"),
    "bfloat16": _narrow_nextafter("bfloat", "0x1.fep127f", "0x1.02p-8f", "0x1p-133f"),
}
hypot = _libm("hypot", np.hypot, lambda g, y, a, b: (g * (a / y), g * (b / y)))
gcd = Function("gcd", np.gcd, {"iu": "gcd_{S}({0}, {1})"})
lcm = Function("lcm", np.lcm, {"iu": "lcm_{S}({0}, {1})"})

# A float's exponent. That of zero, infinity or NaN is unspecified.

ldexp: Function = Function(
    "ldexp", np.ldexp, {"f": "ldexp({0}, {1})"}, lambda g, y, x, n: (ldexp(g, n), None),
    lambda x, n: (x, INT32, x),
)  # fmt: skip
ilogb = Function(
    "ilogb", lambda x: np.frexp(x)[1] - np.int32(1), {"f": "ilogb({0})"}, types=lambda x: (x, INT32)
)

# Rounding

floor = Function("floor", np.floor, {"biu": "{0}", "f": "floor({0})"}, types=_keeps_dtype)
ceil = Function("ceil", np.ceil, {"biu": "{0}", "f": "ceil({0})"}, types=_keeps_dtype)
trunc = Function("trunc", np.trunc, {"biu": "{0}", "f": "trunc({0})"}, types=_keeps_dtype)
rint: Function = Function("rint", np.rint, {"fc": "rint({0})"})

# Powers and logarithms

sqrt = _libm("sqrt", np.sqrt, lambda g, y, x: g * 0.5 / y)
cbrt = _libm("cbrt", np.cbrt, lambda g, y, x: g / (3 * y * y))
exp2 = _libm("exp2", np.exp2, lambda g, y, x: g * y * math.log(2))
exp = _libm("exp", np.exp, lambda g, y, x: g * y)
expm1 = _libm("expm1", np.expm1, lambda g, y, x: g * exp(x))
complex_expm1 = Function(
    "complex_expm1", _complex_expm1, {"c": "expm1_{S}({0})"}, expm1.gradient, np.expm1
)
# Written out, it would have a gradient of NaN where the exponential overflows.
logistic = Function(
    "logistic", lambda x: 1 / (1 + np.exp(-x)), {"f": "({T})1 / (({T})1 + exp(-{0}))"},
    lambda g, y, x: g * y * (1 - y), np.cbrt,
)  # fmt: skip
log: Function = _libm("log", np.log, lambda g, y, x: g / x)
log1p = _libm("log1p", np.log1p, lambda g, y, x: g / (x + 1))
log2 = _libm("log2", np.log2, lambda g, y, x: g / (x * math.log(2)))
log10 = _libm("log10", np.log10, lambda g, y, x: g / (x * math.log(10)))
erf = _libm("erf", special.erf, lambda g, y, x: g * exp(-x * x) * (2 / math.sqrt(math.pi)), np.cbrt)
logaddexp = Function(
    "logaddexp", np.logaddexp,
    {
        "f": "{0} == {1} ? {0} + log(({T})2) : "
             "({0} > {1} ? {0} : {1}) + log1p(exp(-fabs({0} - {1})))"
    },
    lambda g, y, a, b: (g * logistic(a - b), g * logistic(b - a)),
)  # fmt: skip
logaddexp2 = Function(
    "logaddexp2", np.logaddexp2,
    {
        "f": "{0} == {1} ? {0} + ({T})1 : "
             "({0} > {1} ? {0} : {1}) + log1p(exp2(-fabs({0} - {1}))) / log(({T})2)"
    },
    lambda g, y, a, b: (g * logistic((a - b) * _LOG_TWO), g * logistic((b - a) * _LOG_TWO)),
)  # fmt: skip

# Trigonometry

sin = _libm("sin", np.sin, lambda g, y, x: g * cos(x))
cos: Function = _libm("cos", np.cos, lambda g, y, x: -g * sin(x))
tan = _libm("tan", np.tan, lambda g, y, x: g * (1 + y * y))
asin = _libm("asin", np.arcsin, lambda g, y, x: g / sqrt(1 - x * x))
acos = _libm("acos", np.arccos, lambda g, y, x: -g / sqrt(1 - x * x))
atan = _libm("atan", np.arctan, lambda g, y, x: g / (1 + x * x))
atan2 = _libm("atan2", np.arctan2, _angle_gradient)
sinh = _libm("sinh", np.sinh, lambda g, y, x: g * cosh(x))
cosh: Function = _libm("cosh", np.cosh, lambda g, y, x: g * sinh(x))
# Some runtimes stop one step short of 1.
tanh = Function(
    "tanh", np.tanh, {"f": "fabs({0}) > ({T})20 ? copysign(({T})1, {0}) : tanh({0})"},
    lambda g, y, x: g * (1 - y * y),
)  # fmt: skip
asinh = _libm(
    "asinh",
    np.arcsinh,
    lambda g, y, x: g / (sqrt(1 + x * x) if is_complex(x.dtype) else hypot(x, 1)),
)
acosh = _libm("acosh", np.arccosh, lambda g, y, x: g / (sqrt(x - 1) * sqrt(x + 1)))
atanh = _libm("atanh", np.arctanh, lambda g, y, x: g / (1 - x * x))

# Comparisons and tests

equal = Function("equal", np.equal, {"biuf": "{0} == {1}"})
not_equal = Function("not_equal", np.not_equal, {"biuf": "{0} != {1}"})
less = Function("less", np.less, {"b": "(!{0}) & {1}", "iuf": "{0} < {1}"})
less_equal = Function("less_equal", np.less_equal, {"b": "(!{0}) | {1}", "iuf": "{0} <= {1}"})
isnan = Function("isnan", np.isnan, {"biuf": "{0} != {0}"})
isinf = Function("isinf", np.isinf, {"biu": "{0} != {0}", "f": "fabs({0}) == ({T})INFINITY"})
isfinite = Function(
    "isfinite", np.isfinite, {"biu": "{0} == {0}", "f": "fabs({0}) < ({T})INFINITY"}
)
signbit = Function("signbit", np.signbit, {"f": "copysign(({T})1, {0}) < ({T})0"})

# Bits. C wraps a shift's count round; NumPy shifts everything out.

bitwise_and = Function("bitwise_and", np.bitwise_and, {"biu": "{0} & {1}"})
bitwise_or = Function("bitwise_or", np.bitwise_or, {"biu": "{0} | {1}"})
bitwise_xor = Function("bitwise_xor", np.bitwise_xor, {"biu": "{0} ^ {1}"})
invert = Function("invert", np.invert, {"b": "!{0}", "iu": "~{0}"})
popcount = Function(
    "popcount", lambda x: np.bitwise_count(x).astype(x.dtype),
    {"i": "{T}_of(popcount(abs({0})))", "u": "popcount({0})"},
    types=lambda x: np.bitwise_count.resolve_dtypes((x, None))[:1] * 2,
)  # fmt: skip
left_shift = Function(
    "left_shift", np.left_shift,
    {"iu": "{U}({1}) < {U}(({T}){bits}) ? {T}_of({U}({0}) << {U}({1})) : ({T})0"},
)  # fmt: skip
right_shift = Function(
    "right_shift", np.right_shift,
    {"iu": "{U}({1}) < {U}(({T}){bits}) ? {0} >> {1} : ({0} >> ({T})({bits} - 1)) >> ({T})1"},
)  # fmt: skip

# The parts of complex numbers

real = Function("real", np.real, {"c": "{0}.x"}, lambda g, y, x: g, _part_of)
imag = Function(
    "imag", np.imag, {"c": "{0}.y"}, lambda g, y, x: make_complex(g.dtype.type(0), g), _part_of
)
make_complex: Function = Function(
    "make_complex", special.make_complex, {"f": "complex_{S}({0}, {1})"},
    lambda g, y, a, b: (real(g), imag(g)), _complex_from,
)  # fmt: skip


def conjugate(x: Symbol) -> Symbol:
    """The complex conjugate. A real number is its own."""
    return make_complex(real(x), -imag(x)) if is_complex(x.dtype) else x
