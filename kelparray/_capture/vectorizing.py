"""`vectorize`: a function of numbers applied to arrays, as one kernel where it can be traced."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._array import NUMBER_TYPES, RealArray, needs_grad
from .._core import (
    INT64,
    UINT64,
    DTypeLike,
    Symbol,
    as_dtype,
    computed_as,
    is_bool,
    is_integer,
    symbol,
    walk,
)
from .._ops import as_arrays, asarray
from .._runtime import switched
from .fusing import fused


class _Untraceable(Exception):
    """Why a function cannot be one kernel."""


class vectorize:
    """A function of numbers, made to take arrays that broadcast together.

    >>> ramp = ka.vectorize(lambda x, top: ka.where(x < top, x, top))
    >>> ramp(ka.arange(4), 2).tolist()
    [0, 1, 2, 2]

    One that `fused` accepts becomes a kernel, with a gradient. Any other, such as one with
    `if x > 0`, is called for each element by NumPy on the host, and is a TypeError on a device.
    `otypes` gives the results' dtypes, and the arguments in `excluded` are passed on as they are.
    """

    __module__ = "kelparray"

    def __init__(
        self,
        pyfunc: Callable[..., object] | None = None,
        otypes: str | Iterable[DTypeLike] | None = None,
        doc: str | None = None,
        excluded: Iterable[int | str] | None = None,
        cache: bool = False,
        signature: str | None = None,
    ) -> None:
        self.otypes = None if otypes is None else tuple(map(as_dtype, otypes))
        self.excluded, self.cache, self.signature = set(excluded or ()), cache, signature
        self.pyfunc, self._doc = pyfunc, doc
        if pyfunc is not None:
            self._adopt(pyfunc)

    def _adopt(self, pyfunc: Callable[..., object]) -> None:
        if not callable(pyfunc):
            raise TypeError(f"vectorize takes a function, not {type(pyfunc).__name__}.")
        functools.update_wrapper(self, pyfunc, updated=())
        self.pyfunc, self.__doc__ = pyfunc, self._doc or pyfunc.__doc__
        self._name = getattr(pyfunc, "__name__", type(pyfunc).__name__)
        self._kernels = [
            fused(_traceable(pyfunc, self.otypes, self._name, s)) for s in (False, True)
        ]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The results for all elements. Made without a function, it decorates one instead."""
        if self.pyfunc is None:
            self._adopt(*args, **kwargs)
            return self
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        mapped = [key for key, x in given.items() if key not in self.excluded and _is_data(x)]
        mapped = [key for key in mapped if type(given[key]) not in NUMBER_TYPES] or mapped
        arrays = as_arrays(*(given[key] for key in mapped))
        given.update(zip(mapped, arrays, strict=True))
        try:
            if self.signature is not None:
                raise _Untraceable("it has a signature")
            if any(isinstance(given.get(key), (RealArray, np.ndarray)) for key in self.excluded):
                raise _Untraceable("an excluded argument is an array")
            return _call(self._kernels[bool(needs_grad(*arrays))], given)
        except _Untraceable as reason:
            self._check_on_host(arrays, reason)
        given.update(zip(mapped, (x.data for x in arrays), strict=True))
        options = self.otypes and list(self.otypes), None, self.excluded, self.cache, self.signature
        result = _call(np.vectorize(self.pyfunc, *options), given)
        if isinstance(result, tuple):
            return tuple(asarray(x, device="cpu") for x in result)
        return asarray(result, device="cpu")

    def _check_on_host(self, arrays: list[RealArray], reason: _Untraceable) -> None:
        """Raise unless NumPy can loop over these arrays, with nothing moved or lost."""
        start = f"vectorize: {self._name} cannot be one kernel, because {reason}"
        advice = "Write it with operators, where() and kelparray's element-wise functions, or"
        for x in arrays:
            if x.is_gpu:
                raise TypeError(
                    f"{start}. Python cannot loop over an array on {x.device}. {advice} call it "
                    'on x.to_device("cpu").'
                ) from reason.__cause__
        if needs_grad(*arrays):
            raise TypeError(
                f"{start}, so it has no gradient. {advice} call it on x.detach()."
            ) from reason.__cause__


def _is_data(value: object) -> bool:
    """Whether an argument has elements to map over. None and strings, for example, have not."""
    listed = isinstance(value, (list, tuple, range)) or hasattr(value, "__array__")
    return listed or type(value) in NUMBER_TYPES


def _call(function: Callable[..., Any], given: dict[Any, Any]) -> Any:
    positional = [x for key, x in given.items() if isinstance(key, int)]
    return function(*positional, **{key: x for key, x in given.items() if isinstance(key, str)})


def _widened(value: object) -> object:
    """NumPy hands the function Python's numbers, which do not overflow as narrow ones do."""
    if not isinstance(value, Symbol) or is_bool(value.dtype) or value.dtype == UINT64:
        return value
    return value.astype(INT64 if is_integer(value.dtype) else computed_as(value.dtype))


def _traceable(
    pyfunc: Callable[..., Any], otypes: tuple[DTypeLike, ...] | None, name: str, tracked: bool
) -> Callable[..., object]:
    """The function as a body for `fused`, which raises unless that has the same meaning."""

    def results(given: dict[Any, object], strict: bool = False) -> list[Symbol]:
        try:
            with switched(fusing=strict):  # Otherwise `+=` gives a new value, as for numbers.
                result = _call(pyfunc, given)
            return [symbol(x) for x in (result if isinstance(result, tuple) else [result])]
        except Exception as error:  # It was written for numbers, and may fail in any way.
            raise _Untraceable(f"tracing it raised {error!r}") from error

    def body(*args: object, **kwargs: object) -> object:
        given: dict[Any, object] = dict(enumerate(args))
        given.update(kwargs)
        wide = {key: _widened(x) for key, x in given.items()}
        found, again = results(wide), results(wide)
        # A kernel would give every element the same random number, or the same count.
        if [x.expr for x in found] != [x.expr for x in again]:
            raise _Untraceable("two calls with the same arguments give different results")
        if any(x.op == "add" and is_bool(x.dtype) for x in walk([x.expr for x in found])):
            raise _Untraceable("it adds bools, which gives a count in Python and a bool in arrays")
        # Only a strict trace refuses what changes a gradient, such as no_grad().
        if tracked and [x.expr for x in found] != [x.expr for x in results(wide, strict=True)]:
            raise _Untraceable("it changes in place a value that has two names")
        dtypes = otypes or [x.dtype for x in results(given)]
        if len(dtypes) != len(found):
            raise ValueError(f"vectorize: {name} gives {len(found)} results, not {len(dtypes)}.")
        found = [x.astype(dtype) for x, dtype in zip(found, dtypes, strict=True)]
        return found[0] if len(found) == 1 else tuple(found)

    body.__name__ = name
    return body
