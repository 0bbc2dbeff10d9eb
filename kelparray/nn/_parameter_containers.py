"""Modules that hold parameters by position or by name."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Self, TypeAlias, overload

from .._array import RealArray
from ._module import Module
from ._parameter import Parameter

NamedArrays: TypeAlias = "Mapping[str, RealArray] | ParameterDict | Iterable[tuple[str, RealArray]]"


class _Holder(Module):
    def _wrapped(self, value: object) -> Parameter:
        if not isinstance(value, RealArray):
            raise TypeError(
                f"{type(self).__name__} holds parameters, not a {type(value).__name__}. Wrap an "
                "array in nn.Parameter(), and put layers in an nn.ModuleList or nn.ModuleDict."
            )
        return value if isinstance(value, Parameter) else Parameter(value)

    def extra_repr(self) -> str:
        return "\n".join(
            f"({name}): {x.dtype} of shape {x.shape}" for name, x in self._own(Parameter)
        )


class ParameterList(_Holder):
    """A list of parameters that belong to the module that holds it. Plain arrays are wrapped.

    >>> list(nn.ParameterList([ka.ones(2), ka.ones(3)]).state_dict())
    ['0', '1']
    """

    _size = 0  # Counted, and read by name, so that a parametrized entry keeps its place.

    def __init__(self, values: Iterable[RealArray] | None = None) -> None:
        self.extend(() if values is None else values)

    def _name_at(self, index: int) -> str:
        if not -self._size <= operator.index(index) < self._size:
            raise IndexError(f"Index {index} is out of range for {self._size} parameters.")
        return str(operator.index(index) % self._size)

    @overload
    def __getitem__(self, index: int) -> Parameter: ...
    @overload
    def __getitem__(self, index: slice) -> ParameterList: ...
    def __getitem__(self, index: int | slice) -> Parameter | ParameterList:
        if isinstance(index, slice):
            return ParameterList(list(self)[index])
        return getattr(self, self._name_at(index))

    def __setitem__(self, index: int, value: RealArray) -> None:
        setattr(self, self._name_at(index), self._wrapped(value))

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Parameter]:
        return iter([getattr(self, str(index)) for index in range(self._size)])

    def __iadd__(self, values: Iterable[RealArray]) -> Self:
        return self.extend(values)

    def append(self, value: RealArray) -> Self:
        """Add a parameter at the end."""
        self.register_parameter(str(self._size), self._wrapped(value))
        self._size += 1
        return self

    def extend(self, values: Iterable[RealArray]) -> Self:
        """Add parameters at the end."""
        if isinstance(values, RealArray):
            raise TypeError("ParameterList takes a list of arrays, not one array. Put it in [].")
        for parameter in [self._wrapped(value) for value in values]:
            self.append(parameter)
        return self


class ParameterDict(_Holder):
    """A dict of parameters that belong to the module that holds it. Plain arrays are wrapped."""

    def __init__(self, parameters: NamedArrays | None = None) -> None:
        self._keys: list[str] = []
        self.update(() if parameters is None else parameters)

    def __getitem__(self, key: str) -> Parameter:
        if key not in self:
            raise KeyError(key)
        return getattr(self, key)

    def __setitem__(self, key: str, value: RealArray) -> None:
        if key in self:
            setattr(self, key, self._wrapped(value))
        else:
            self.register_parameter(key, self._wrapped(value))
            self._keys = [*self._keys, key]

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def keys(self) -> list[str]:
        """The names."""
        return list(self._keys)

    def values(self) -> list[Parameter]:
        """The parameters."""
        return [self[key] for key in self._keys]

    def items(self) -> list[tuple[str, Parameter]]:
        """The names with their parameters."""
        return [(key, self[key]) for key in self._keys]

    def get(self, key: str, default: RealArray | None = None) -> RealArray | None:
        """The parameter with this name, or else `default`."""
        return self[key] if key in self else default  # noqa: SIM401

    def update(self, parameters: NamedArrays) -> None:
        """Add parameters from a dict or from pairs. As in PyTorch, a plain dict is sorted first."""
        if isinstance(parameters, (OrderedDict, ParameterDict)):
            pairs: Iterable[tuple[str, RealArray]] = parameters.items()
        elif isinstance(parameters, Mapping):
            pairs = sorted(parameters.items(), key=operator.itemgetter(0))
        else:
            pairs = parameters
        for key, value in pairs:
            self[key] = value

    def pop(self, key: str) -> Parameter:
        """Remove a parameter, and return it."""
        parameter = self[key]
        delattr(self, key)
        self._keys = [name for name in self._keys if name != key]
        return parameter

    def clear(self) -> None:
        """Remove every parameter."""
        for key in self._keys:
            self.pop(key)
