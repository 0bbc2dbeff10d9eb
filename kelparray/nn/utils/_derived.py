"""Attributes of a module that are computed whenever they are read.

The module is moved to a subclass that has a property for each. Storing the value on every call
would keep a graph alive and stop a replay, and a `__getattr__` on Module would slow all layers.
"""

from __future__ import annotations

from functools import cache
from typing import Protocol

from ..._array import RealArray
from .._module import Module
from .._parameter import Parameter


class Source(Protocol):
    """What stands behind one attribute. `prefix` goes before the name of the module's class."""

    prefix: str

    def read(self, module: Module) -> RealArray:
        """The attribute's value."""

    def write(self, module: Module, value: RealArray) -> None:
        """Assign to the attribute."""


def _property(name: str) -> property:
    return property(
        lambda module: module._sources[name].read(module),
        lambda module, value: module._sources[name].write(module, value),
    )


@cache
def _subclass(base: type[Module], prefix: str, names: tuple[str, ...]) -> type[Module]:
    def reduced(module: Module, protocol: int) -> tuple[object, ...]:
        return _blank, (base, prefix, names), module.__getstate__()

    members: dict[str, object] = {name: _property(name) for name in names}
    members |= {"__slots__": (), "__module__": base.__module__, "__doc__": base.__doc__}
    members |= {"__reduce_ex__": reduced, "_plain_class": base}
    metaclass: type = type(base)
    return metaclass(prefix + base.__name__, (base,), members)


def _blank(base: type, prefix: str, names: tuple[str, ...]) -> Module:
    """What copying and unpickling start from, since the subclass cannot be imported."""
    return Module.__new__(_subclass(base, prefix, names))


def source_of(module: Module, name: str) -> Source | None:
    """What computes this attribute, if anything does."""
    return getattr(module, "_sources", {}).get(name)


def check_module(caller: str, module: Module) -> None:
    """Raise unless the module's class can be changed."""
    if not isinstance(module, Module):
        raise TypeError(f"{caller}: it takes a layer, not a {type(module).__name__}.")
    if type(module) is not module.__class__:
        raise TypeError(f"{caller}: the layer is captured. Call this before ka.capture().")


def parameter_of(caller: str, module: Module, name: str) -> Parameter:
    """The parameter that a computed attribute is to replace."""
    check_module(caller, module)
    kind = type(module).__name__
    if source_of(module, name) is not None:
        raise RuntimeError(
            f"{caller}: {kind}.{name} is already computed from other parameters. Remove that first."
        )
    own = dict(module._own(Parameter))
    if name not in own:
        raise ValueError(
            f"{caller}: {kind} has no parameter {name!r}. Its own are {list(own)}; a child's are "
            "reached by passing the child."
        )
    return own[name]


def set_source(module: Module, name: str, source: Source | None) -> None:
    """Make an attribute computed, in place of any that is stored, or with None stop doing so."""
    own = vars(module)
    sources = {key: other for key, other in own.pop("_sources", {}).items() if key != name}
    if source is not None:
        own.pop(name, None)
        sources[name] = source
    kind = vars(type(module)).get("_plain_class", type(module))
    if sources:
        own["_sources"] = sources
        kind = _subclass(kind, max(other.prefix for other in sources.values()), tuple(sources))
    module.__class__ = kind
