"""Modules that hold other modules."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, TypeAlias, overload

from ._module import Module

NamedModules: TypeAlias = Mapping[str, Module] | Iterable[tuple[str, Module]]


def _checked(owner: Module, module: object) -> Module:
    if not isinstance(module, Module):
        if isinstance(module, type):
            found = f"the class {module.__name__}. Call it to make one"
        elif isinstance(module, (list, tuple)):
            found = f"a {type(module).__name__}. Unpack it with *"
        else:
            found = f"a {type(module).__name__}"
        raise TypeError(f"{type(owner).__name__} holds modules, not {found}.")
    return module


class _Ordered(Module):
    """Children that are reached by position."""

    def _list(self) -> list[Module]:
        return [value for value in vars(self).values() if isinstance(value, Module)]

    def _renumber(self, modules: list[Module]) -> None:
        for name, _ in self._own(Module):
            delattr(self, name)
        self.extend(modules)

    def _name_at(self, index: int) -> str:
        members = self._own(Module)
        if not -len(members) <= operator.index(index) < len(members):
            raise IndexError(f"Index {index} is out of range for {len(members)} modules.")
        return members[index][0]

    def __len__(self) -> int:
        return len(self._list())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._list())

    def __setitem__(self, index: int, module: Module) -> None:
        setattr(self, self._name_at(index), _checked(self, module))

    def __delitem__(self, index: int | slice) -> None:
        modules = self._list()
        del modules[index]
        self._renumber(modules)

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        number = len(self)
        while str(number) in vars(self):  # A slice keeps the names that it had.
            number += 1
        self.add_module(str(number), _checked(self, module))
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end."""
        for module in [_checked(self, module) for module in modules]:
            self.append(module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before position `index`, and number them all again."""
        modules = self._list()
        modules.insert(index, _checked(self, module))
        self._renumber(modules)
        return self

    def pop(self, key: int = -1) -> Module:
        """Remove the module at a position, and return it."""
        module = getattr(self, self._name_at(key))
        del self[key]
        return module


class Sequential(_Ordered):
    """Modules that are applied in order. Give them one by one, or as a dict by name.

    >>> model = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 2))
    >>> model(ka.ones((4, 3), ka.float32)).shape
    (4, 2)
    """

    @overload
    def __init__(self, *args: Module) -> None: ...
    @overload
    def __init__(self, modules: Mapping[str, Module], /) -> None: ...
    def __init__(self, *args: Any) -> None:
        if len(args) == 1 and isinstance(args[0], Mapping):
            for name, module in args[0].items():
                self.add_module(name, _checked(self, module))
        else:
            self.extend(args)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(self._own(Module)[index]))
        return getattr(self, self._name_at(index))

    def __add__(self, other: Sequential) -> Sequential:
        if not isinstance(other, Sequential):
            return NotImplemented
        return Sequential(*self, *other)

    def forward(self, input: Any) -> Any:
        for module in self._list():
            input = module(input)
        return input


class ModuleList(_Ordered):
    """A list of modules whose parameters belong to the module that holds it.

    >>> blocks = nn.ModuleList(nn.Linear(2, 2) for _ in range(3))
    >>> len(list(blocks.parameters()))
    6
    """

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(() if modules is None else modules)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return ModuleList(self._list()[index])
        return getattr(self, self._name_at(index))


class ModuleDict(Module):
    """A dict of modules whose parameters belong to the module that holds it."""

    def __init__(self, modules: NamedModules | None = None) -> None:
        self.update(() if modules is None else modules)

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return vars(self)[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, _checked(self, module))

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __contains__(self, key: str) -> bool:
        return isinstance(vars(self).get(key), Module)

    def __len__(self) -> int:
        return len(self.items())

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def items(self) -> list[tuple[str, Any]]:
        """The names with their modules."""
        return self._own(Module)

    def keys(self) -> list[str]:
        """The names."""
        return [name for name, _ in self.items()]

    def values(self) -> list[Any]:
        """The modules."""
        return [module for _, module in self.items()]

    def update(self, modules: NamedModules) -> None:
        """Add modules from a dict or from pairs."""
        for name, module in dict(modules).items():
            self[name] = module

    def pop(self, key: str) -> Module:
        """Remove a module, and return it."""
        module = self[key]
        delattr(self, key)
        return module

    def clear(self) -> None:
        """Remove every module."""
        for name in self.keys():
            delattr(self, name)
