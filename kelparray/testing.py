"""NumPy's assertions, for arrays anywhere. They read the arrays, and take NumPy's arguments."""

from collections.abc import Callable
from typing import Any

import numpy.testing
from numpy.testing import assert_, assert_no_warnings, assert_raises, assert_raises_regex

from ._ops import downloaded

__all__ = [
    "assert_",
    "assert_allclose",
    "assert_almost_equal",
    "assert_approx_equal",
    "assert_array_almost_equal",
    "assert_array_almost_equal_nulp",
    "assert_array_compare",
    "assert_array_equal",
    "assert_array_less",
    "assert_array_max_ulp",
    "assert_equal",
    "assert_no_warnings",
    "assert_raises",
    "assert_raises_regex",
]


def _reading(name: str, claim: str) -> Callable[..., Any]:
    check = getattr(numpy.testing, name)

    def read_and_check(*args: object, **kwargs: object) -> object:
        __tracebackhide__ = True  # So that pytest shows the caller's line.
        return check(*downloaded(args), **downloaded(kwargs))

    read_and_check.__name__ = read_and_check.__qualname__ = name
    read_and_check.__doc__ = f"Raise AssertionError unless {claim}."
    read_and_check.__wrapped__ = check  # type: ignore[attr-defined]  # For its signature.
    return read_and_check


assert_allclose = _reading("assert_allclose", "two arrays agree within `rtol` and `atol`")
assert_almost_equal = _reading("assert_almost_equal", "two values agree to `decimal` places")
assert_approx_equal = _reading("assert_approx_equal", "two numbers share `significant` digits")
assert_array_almost_equal = _reading(
    "assert_array_almost_equal", "two arrays agree to `decimal` places"
)
assert_array_almost_equal_nulp = _reading(
    "assert_array_almost_equal_nulp", "two arrays agree within `nulp` spacings of the larger"
)
assert_array_compare = _reading("assert_array_compare", "`comparison` holds for each pair")
assert_array_equal = _reading("assert_array_equal", "two arrays are equal, NaNs included")
assert_array_less = _reading("assert_array_less", "each element is less than its partner")
assert_array_max_ulp = _reading("assert_array_max_ulp", "two arrays are at most `maxulp` apart")
assert_equal = _reading("assert_equal", "two arrays, numbers or containers of them are equal")
