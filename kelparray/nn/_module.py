"""Module. A module's parameters, buffers and children are its plain attributes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

import numpy as np

from .._array import ArrayLike, RealArray, RemovableHandle, _residency
from .._core import DTypeLike, is_float, state, tree
from .._ops import dtype_on, empty_like
from .._runtime import CacheStats, LayerCache, cache_stats, is_unset, mark_unset, self_guarding
from ..banks import HOST, Device, DeviceLike, find_bank
from ._hooks import Hook, added, call
from ._loading import IncompatibleKeys, load
from ._parameter import Parameter, adopt, take_over
from ._strays import enrol, warn_of_strays

T = TypeVar("T")
Result = TypeVar("Result", covariant=True)


class _Gives(Protocol[Result]):
    """Lets a type checker see that calling a module gives what its `forward` does."""

    _layer_cache: LayerCache
    _hooks: Sequence[Hook]

    @property
    def forward(self) -> Callable[..., Result]: ...


class Module:
    """The base of layers and models. Assign parameters and layers, and write `forward`.

    >>> class Net(nn.Module):
    ...     def __init__(self):
    ...         self.head = nn.Linear(3, 2)
    ...
    ...     def forward(self, x):
    ...         return F.relu(self.head(x))
    >>> Net()(ka.ones((4, 3), ka.float32)).shape
    (4, 2)
    """

    __module__ = "kelparray.nn"
    training: bool
    _buffer_is_saved: dict[str, bool]
    _layer_cache: LayerCache
    _hooks: Sequence[Hook] = ()

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        # Here and not in __init__, so that a subclass need not call that first, or at all.
        self = super().__new__(cls)
        vars(self).update(training=True, _buffer_is_saved={}, _layer_cache=LayerCache(cls.__name__))
        enrol(self)
        return self

    def __init__(self) -> None:
        pass

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The computation. Call the module itself, so that it uses its cache."""
        raise NotImplementedError(f"{type(self).__name__} has no forward() method.")

    def __call__(self: _Gives[T], *args: Any, **kwargs: Any) -> T:
        outer = state.layer_cache
        state.layer_cache = self._layer_cache
        try:
            return call(self, args, kwargs) if self._hooks else self.forward(*args, **kwargs)
        finally:
            state.layer_cache = outer

    if TYPE_CHECKING:  # Members may be added by name, as `register_buffer` does.

        def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: object) -> None:
        if value is not None:
            self._check_replacement(name, value)
        super().__setattr__(name, value)
        if isinstance(value, (Parameter, Module)):
            self._buffer_is_saved.pop(name, None)
        elif isinstance(value, RealArray) and name in self._buffer_is_saved:
            take_over(value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._buffer_is_saved.pop(name, None)

    def _check_replacement(self, name: str, value: object) -> None:
        """Refuse a value that would make a member vanish from the module without a word."""
        old = vars(self).get(name)
        if isinstance(old, Parameter) and not isinstance(value, Parameter):
            member, fate = "a parameter", "trained"
            remedy = (
                "Wrap it in nn.Parameter(), or copy the values with "
                f"`{name}[...] = values` inside `with ka.no_grad():`"
            )
        elif isinstance(old, Module) and not isinstance(value, (Module, Parameter)):
            member, fate = "a child module", "one of the layers"
            remedy = "Assign a Module, such as nn.Identity(), or delete the attribute first"
        elif name in self._buffer_is_saved and not isinstance(value, (RealArray, Module)):
            member, fate = "a buffer", "saved or moved"
            remedy = "Convert it with ka.asarray()"
        else:
            return
        raise TypeError(
            f"{type(self).__name__}.{name} is {member}, and a {type(value).__name__} in its place "
            f"would not be {fate}. {remedy}."
        )

    # Members

    def _register(self, name: str, value: object, kind: type, replaceable: bool) -> None:
        if not isinstance(name, str) or not name or "." in name:
            raise KeyError(f"A member's name is a non-empty string without dots, not {name!r}.")
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"{name!r} must be a {kind.__name__}, not {type(value).__name__}.")
        if not replaceable and getattr(self, name, None) is not None:
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}.")
        vars(self)[name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter under a computed name."""
        self._register(name, param, Parameter, isinstance(vars(self).get(name), Parameter))

    def register_buffer(self, name: str, tensor: RealArray | None, persistent: bool = True) -> None:
        """Add an array that is not trained. A persistent one is part of `state_dict`."""
        self._register(name, tensor, RealArray, name in self._buffer_is_saved)
        self._buffer_is_saved[name] = persistent
        if tensor is not None:
            take_over(tensor)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child under a computed name."""
        self._register(name, module, Module, isinstance(vars(self).get(name), Module))

    def _own(self, kind: type[T]) -> list[tuple[str, T]]:
        return [(name, value) for name, value in vars(self).items() if isinstance(value, kind)]

    def _own_buffers(self) -> list[tuple[str, RealArray]]:
        found = [(name, vars(self).get(name)) for name in self._buffer_is_saved]
        return [(name, value) for name, value in found if isinstance(value, RealArray)]

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The direct children with their names, each once."""
        return _each_once(iter(self._own(Module)))

    def children(self) -> Iterator[Module]:
        """The direct children, each once."""
        return (child for _, child in self.named_children())

    def _walk(self, prefix: str) -> Iterator[tuple[str, Module]]:
        yield prefix, self
        for name, child in self._own(Module):
            yield from child._walk(_joined(prefix, name))

    def named_modules(self, *, prefix: str = "") -> Iterator[tuple[str, Module]]:
        """This module and all below it with their dotted names, each once."""
        return _each_once(self._walk(prefix))

    def modules(self) -> Iterator[Module]:
        """This module and all below it, each once."""
        return (module for _, module in self.named_modules())

    def _members(
        self, of: Callable[[Module], list[tuple[str, T]]], prefix: str, recurse: bool
    ) -> Iterator[tuple[str, T]]:
        for path, module in self._walk(prefix) if recurse else [(prefix, self)]:
            for name, value in of(module):
                yield _joined(path, name), value

    def named_parameters(
        self, prefix: str = "", recurse: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their dotted names. A tied one comes once."""
        self._warn_of_strays()
        return _each_once(self._members(_parameters_of, prefix, recurse))

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters. A tied one comes once."""
        return (parameter for _, parameter in self.named_parameters("", recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True
    ) -> Iterator[tuple[str, RealArray]]:
        """The buffers, such as running statistics, with their dotted names."""
        return _each_once(self._members(Module._own_buffers, prefix, recurse))

    def buffers(self, recurse: bool = True) -> Iterator[RealArray]:
        """The buffers, such as running statistics."""
        return (buffer for _, buffer in self.named_buffers("", recurse))

    def get_submodule(self, target: str) -> Module:
        """The module with this dotted name."""
        module = dict(self._walk("")).get(target)
        if module is None:
            raise AttributeError(f"{type(self).__name__} has no module named {target!r}.")
        return module

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Modes and gradients

    def train(self, mode: bool = True) -> Self:
        """Switch this module and its children to training, or back."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: the mode is True or False, not {mode!r}.")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Switch to evaluation: no dropout, and running statistics for batch normalisation."""
        self._warn_of_strays()
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget every parameter's gradient, or fill it with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad[...] = 0

    # Hooks

    def _add_hook(self, hook: Hook, prepend: bool) -> RemovableHandle:
        return added(vars(self).setdefault("_hooks", []), hook, prepend)

    def register_forward_pre_hook(
        self, hook: Callable[..., object], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before each `forward`. It may return other arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and returns None or both.
        """
        return self._add_hook(Hook("before", hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Callable[..., object],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after each `forward`. It may return another output.

        With `with_kwargs`, those come after `args`. With `always_call` it runs after an error too.
        """
        return self._add_hook(Hook("after", hook, with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(
        self, hook: Callable[..., object], prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, grad_output)` when backward gets here. It may return other ones."""
        return self._add_hook(Hook("backward before", hook), prepend)

    def register_full_backward_hook(
        self, hook: Callable[..., object], prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` in backward. It may return a `grad_input`.

        Those are tuples, for the positional arguments and for the results.
        """
        return self._add_hook(Hook("backward", hook), prepend)

    # Residency

    def _arrays(self) -> list[RealArray]:
        """Every array that an attribute holds, however deep in modules and containers."""
        self._warn_of_strays()
        found = tree.walk(self, _members_of)
        return list({id(x): x for x in found if isinstance(x, RealArray)}.values())

    @self_guarding  # What it reads decides no result.
    def _warn_of_strays(self) -> None:
        """Layers and parameters in a plain container run, but are neither trained nor saved."""
        warn_of_strays(self)

    def to_gpu(self, device: DeviceLike = None) -> Self:
        """Move parameters, gradients, buffers and other array attributes, in place.

        An optimizer made earlier keeps working. If the move fails, nothing has moved.
        """
        arrays = self._arrays()
        _residency.move(arrays, _residency.gpu_for(arrays, device))
        return self

    def to_cpu(self) -> Self:
        """Move everything to the host, in place, as `to_gpu` moves it away."""
        _residency.move(self._arrays(), HOST)
        return self

    def cpu(self) -> Self:
        """`to_cpu()`."""
        return self.to_cpu()

    def to(self, device: Device | DTypeLike = None, dtype: DTypeLike = None) -> Self:
        """Move to a device, convert as `astype` does, or both. A dtype alone may come first."""
        if not isinstance(device, Device | None) and (
            not isinstance(device, str) or device.startswith(("float", "bfloat"))
        ):
            if dtype is not None or not isinstance(device, (str, type, np.dtype)):
                raise TypeError(f'to: {device!r} is not a device. Write to("gpu", ka.float32).')
            device, dtype = None, device
        if device is None:
            return self if dtype is None else self.astype(dtype)
        bank = find_bank(device)
        if dtype is not None and dtype_on(bank, dtype) != np.float64:
            self.astype(dtype)  # First, since the new device may lack float64, as the old one may.
        _residency.move(self._arrays(), bank)
        return self if dtype is None else self.astype(dtype)

    def astype(self, dtype: DTypeLike) -> Self:
        """Convert the float parameters and buffers, in place. Make the optimizer afterwards."""
        arrays = [x for x in (*self.parameters(), *self.buffers()) if is_float(x.dtype)]
        if any(not is_float(dtype_on(x._bank, dtype)) for x in arrays):
            raise TypeError(f"astype: a module's parameters are floats, not {dtype!r}.")
        converted = [
            (x, _converted(x, dtype), None if x.grad is None else x.grad.astype(dtype))
            for x in arrays
            if x.dtype != dtype
        ]
        for x, values, grad in converted:
            adopt(x, values)
            x.grad = grad
        return self

    def half(self) -> Self:
        """`astype(float16)`."""
        return self.astype("float16")

    def bfloat16(self) -> Self:
        """`astype(bfloat16)`."""
        return self.astype("bfloat16")

    def float(self) -> Self:
        """`astype(float32)`."""
        return self.astype("float32")

    def double(self) -> Self:
        """`astype(float64)`."""
        return self.astype("float64")

    # State

    def _saved(self) -> list[tuple[str, RealArray]]:
        buffers = [item for item in self._own_buffers() if self._buffer_is_saved[item[0]]]
        return [*self._own(Parameter), *buffers]

    def state_dict(self, *, prefix: str = "") -> dict[str, RealArray]:
        """Parameters and persistent buffers by dotted name. They share the module's memory.

        >>> list(nn.Sequential(nn.Linear(3, 2)).state_dict())
        ['0.weight', '0.bias']
        """
        self._warn_of_strays()
        members = self._members(Module._saved, "", True)
        return {prefix + name: value.detach() for name, value in members}

    def load_state_dict(
        self, state_dict: Mapping[str, ArrayLike], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy values in, from NumPy arrays or from arrays on any device.

        Wrong shapes, and with `strict` missing and unexpected keys, are listed in a ValueError,
        and then nothing has changed. Returns `(missing_keys, unexpected_keys)`.

        With `assign`, nothing is copied: the module takes the given arrays' memory, and so their
        dtypes and devices. Make the optimizer afterwards.
        """
        own = dict(self._members(Module._saved, "", True)) if assign else self.state_dict()
        return load(type(self).__name__, own, state_dict, strict, assign)

    # The layer cache

    def cache_stats(self) -> CacheStats:
        """The blocks and plans that this module and its children cache, with hits and misses."""
        return cache_stats([module._layer_cache for module in self.modules()])

    def release_cache(self) -> None:
        """Forget the cached plans, here and below, and give the idle blocks back to the driver."""
        for module in self.modules():
            module._layer_cache.release()

    # Printing

    _shown: tuple[str, ...] = ()  # The attributes that a built-in layer prints.

    def extra_repr(self) -> str:
        """The settings that `repr` shows. Override it in a layer of your own."""
        values = {name: getattr(self, name) for name in self._shown}
        if "bias" in values and not isinstance(values["bias"], bool):
            values["bias"] = values["bias"] is not None
        return ", ".join(f"{name}={value!r}" for name, value in values.items())

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        children = [f"({name}): {child!r}" for name, child in self._own(Module)]
        if not children and len(lines) < 2:
            return f"{type(self).__name__}({''.join(lines)})"
        body = "\n".join(lines + children).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"


def _converted(x: RealArray, dtype: DTypeLike) -> RealArray:
    if not is_unset(x):
        return x.detach().astype(dtype)
    mark_unset(result := empty_like(x, dtype))
    return result


def _members_of(value: object) -> Iterable[object] | None:
    return vars(value).values() if isinstance(value, Module) else tree.members(value)


def _parameters_of(module: Module) -> list[tuple[str, Parameter]]:
    return module._own(Parameter)


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _each_once(members: Iterator[tuple[str, T]]) -> Iterator[tuple[str, T]]:
    seen: set[int] = set()
    for name, value in members:
        if id(value) not in seen:
            seen.add(id(value))
            yield name, value
