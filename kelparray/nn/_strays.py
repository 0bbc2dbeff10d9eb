"""Finding strays: layers and parameters that a model holds only in a plain container."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Collection, Iterable, Iterator, Reversible
from functools import cached_property, lru_cache
from itertools import chain, islice
from types import CodeType
from typing import TYPE_CHECKING, Any, TypeGuard

from .._array import RealArray
from .._core import tree, warn
from .._runtime import self_guarding
from ._parameter import Parameter

if TYPE_CHECKING:
    from ._module import Module

_ALWAYS_SEARCHED = 32  # The items at the start of a container that every check looks at.
_BULK = 1024  # Plain data of more items than this, at any depth, is searched in full only once.


class _Entry:
    """What is known of a living module. In its attributes, this would be copied and pickled."""

    def __init__(self, module: Module) -> None:
        key, living = id(module), _living
        self.module = weakref.ref(module, lambda _: living.pop(key, None))
        self.bulk: dict[int, int] = {}  # The lengths of its big containers of plain data, by id.


_living: dict[int, _Entry] = {}
# Where each member was last seen: its owners, with its name in each. It may be out of date.
_owners: dict[int, list[tuple[_Entry, str]]] = {}


@self_guarding
def enrol(module: Module) -> _Entry:
    """Note a module, so that its children can find the model that they are part of."""
    if id(module) not in _living:
        _living[id(module)] = _Entry(module)
    return _living[id(module)]


def warn_of_strays(root: Module) -> None:
    """Warn of each attribute, in `root` or below, that holds a stray."""
    model = _Model(root)
    for module in model.modules:
        entry, bulk = enrol(module), dict[int, int]()
        for name, value in list(vars(module).items()):
            if not tree.members(value) or _is_module(value):
                continue
            if any(map(model.lacks, _held(value, entry.bulk, bulk))):
                warn(
                    f"{type(module).__name__}.{name} holds layers or parameters in a plain "
                    f"{type(value).__name__}, so they are not trained, saved or switched by "
                    "eval(). Put layers in an nn.ModuleList or nn.ModuleDict, and make each "
                    "parameter an attribute."
                )
        entry.bulk = bulk


def _is_module(value: object) -> TypeGuard[Module]:
    return hasattr(type(value), "_own_buffers")  # Module imports this file.


def _key(member: object) -> int:
    """A member's identity. A captured module shares its attributes with the original."""
    return id(vars(member) if _is_module(member) else member)


def _members(module: Module) -> list[tuple[str, Module | RealArray]]:
    """A module's own children, parameters and buffers."""
    buffers = vars(module).get("_buffer_is_saved", ())
    return [
        (name, x)
        for name, x in list(vars(module).items())
        if isinstance(x, Parameter) or _is_module(x) or (name in buffers and x is not None)
    ]


# What a container holds


def _held(value: object, before: dict[int, int], bulk: dict[int, int]) -> list[Module | RealArray]:
    """The modules and parameters in nested containers.

    `bulk` gets the lengths of the big containers that have none. Of those that were so `before`,
    only the start and the new items are searched, since training loops call `parameters()`.
    """
    found: list[Module | RealArray] = []

    def inside(container: object) -> Iterable[object] | None:
        if isinstance(container, Parameter) or _is_module(container):
            found.append(container)
            return None
        items = tree.members(container)
        if items is None or len(items) <= _ALWAYS_SEARCHED:
            return items
        known = before.get(id(container), 0)
        is_known = 0 < known <= 2 * len(items)  # A far shorter one may be another with its id.
        members, count = _search(_newest(items, len(items) - known) if is_known else items)
        found.extend(members)
        if members or not (is_known or count > _BULK):
            return ()
        bulk[id(container)] = len(items)
        return islice(items, _ALWAYS_SEARCHED)

    for _ in tree.walk(value, inside):
        pass
    return found


def _newest(items: Collection[object], count: int) -> Iterable[object]:
    if count <= 0:
        return ()
    return islice(reversed(items), count) if isinstance(items, Reversible) else items


def _search(start: Iterable[object]) -> tuple[list[Module | RealArray], int]:
    """The modules and parameters, and the number of items at every depth.

    It goes a level at a time and looks at one item of each type, many times faster than a walk.
    """
    found: list[Module | RealArray] = []
    items: list[Any] = list(start)
    opened: dict[int, object] = {}
    count = 0
    while items:
        count += len(items)
        samples = dict(zip(map(type, items), items, strict=True))
        wanted = {k for k, x in samples.items() if isinstance(x, Parameter) or _is_module(x)}
        nested = {k for k, x in samples.items() if tree.members(x) is not None} - wanted
        if wanted:
            found += [x for x in items if type(x) in wanted]
        if not nested:
            break
        inner = {id(x): x for x in items if type(x) in nested and id(x) not in opened}
        opened |= inner
        items = list(chain.from_iterable(tree.members(x) or () for x in inner.values()))
    return found, count


# What a model has


class _Model:
    """A module, with those below it and the living models that it is part of."""

    def __init__(self, root: Module) -> None:
        self.modules = list({id(module): module for _, module in root._walk("")}.values())
        self._root, self._surveyed = root, False
        self._lacked: dict[int, bool] = {}

    @cached_property
    def _below(self) -> set[int]:
        members = (x for module in self.modules for _, x in _members(module))
        return set(map(_key, chain(self.modules, members)))

    def lacks(self, member: Module | RealArray) -> bool:
        """Whether this is, or has, a parameter, buffer or mode that the model does not reach."""
        key = _key(member)
        if key not in self._lacked:
            self._lacked[key] = False  # Modules may refer to each other.
            self._lacked[key] = key not in self._below and self._is_missed(member)
        return self._lacked[key]

    def _is_missed(self, member: Module | RealArray) -> bool:
        if self._is_related(member):
            return False
        kind: type = member.__class__
        if not isinstance(member, RealArray) and not _has_modes(kind):
            return any(self.lacks(x) for _, x in _members(member))
        if self._surveyed:
            return True
        self._surveyed = True
        _survey()
        return not self._is_related(member)

    def _is_related(self, member: Module | RealArray) -> bool:
        return not _lineage(member).isdisjoint(_lineage(self._root))


def _survey() -> None:
    """Find the owners of every member of every living module."""
    global _owners
    owners: dict[int, list[tuple[_Entry, str]]] = {}
    for entry in _living.copy().values():
        if (module := entry.module()) is not None:
            for name, member in _members(module):
                owners.setdefault(_key(member), []).append((entry, name))
    _owners = owners


def _lineage(member: Module | RealArray) -> set[int]:
    """The keys of a member and of the modules known to be above it."""
    keys = [_key(member)]
    seen = set(keys)
    for key in keys:
        for entry, name in _owners.get(key, ()):
            owner = entry.module()
            if owner is not None and _key(vars(owner).get(name)) == key and _key(owner) not in seen:
                seen.add(_key(owner))
                keys.append(_key(owner))
    return seen


@lru_cache(maxsize=256)
def _has_modes(kind: type) -> bool:
    """Whether a class's own code uses `training`, or it has a `train` of its own."""
    for base in kind.__mro__:
        if "_own_buffers" in vars(base):  # Module itself.
            continue
        if "train" in vars(base):
            return True
        for member in vars(base).values():
            function = member.fget if isinstance(member, property) else member
            if inspect.isfunction(function):
                code = getattr(inspect.unwrap(function), "__code__", function.__code__)
                if "training" in _names(code):
                    return True
    return False


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
