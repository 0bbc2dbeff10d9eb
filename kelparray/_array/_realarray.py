"""The array class: what it holds, where it lives, and its place in the graph."""

from __future__ import annotations

import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from .._core import (
    DeviceError,
    DType,
    DTypeLike,
    Layout,
    ResidencyError,
    Shape,
    ShapeLike,
    as_ints,
    dense_layout,
    in_worker,
    is_integer,
    state,
)
from .._runtime import Storage, View, check_sound, transfer
from ..banks import HOST, Bank, Buffer, Device, DeviceLike, find_bank
from ._aliasing import assign, lent
from ._engine import Edge
from ._late import ops
from ._memory import Memory
from ._methods import Methods
from ._operators import Operators
from ._protocols import Interop
from ._tensor_methods import TensorMethods

if TYPE_CHECKING:
    from ._hints import ArrayLike, Key
    from ._hooks import RemovableHandle

_NUMPYS_OPTIONS = {"shape", "dtype", "order", "device"}


class Mark:
    """Stands for a view in the graph, among the views that were taken from it."""

    __slots__ = ("above", "pin", "__weakref__")

    def __init__(self, above: Mark | None) -> None:
        self.above = above
        # Once its own gradient is wanted: its edge, the base's, and the bytes between them.
        self.pin: tuple[Edge, Edge | None, int] | None = None


class RealArray(Operators, Methods, TensorMethods, Memory, Interop, View):
    """An n-dimensional array that lives in one place, and moves only when asked.

    It follows NumPy, and with `requires_grad` it records gradients as a PyTorch tensor does.
    Make one with `asarray`, `zeros` and the like. As with NumPy's class, `RealArray(shape, dtype)`
    is `empty`.

    >>> x = ka.asarray([[1.0, 2.0], [3.0, 4.0]])
    >>> (x @ x.T + 1).tolist()
    [[6.0, 12.0], [12.0, 26.0]]
    """

    __module__ = "kelparray"
    # A view's `_base` is the array that it was taken from; `_base_edge` is the base's edge when
    # the view's own was made. Taken from a tracked array in no_grad, it has only the latter.
    # `_partial` marks what indexing gave, which moves alone. `_viewed` is set only on a view
    # without a `_base`, and is weak so that it keeps no graph alive.
    # `_mark` and `_taken_from` are set only where one view in a graph is taken from another.
    __slots__ = (
        "_edge", "_base", "_base_edge", "_grad", "_partial", "_viewed", "_mark", "_taken_from",
        "__weakref__",
    )  # fmt: skip
    _mark: Mark
    _taken_from: Mark
    _viewed: weakref.ref[RealArray]

    def __init__(
        self,
        storage: Storage | ShapeLike | None = None,
        layout: Layout | DTypeLike = None,
        offset: int = 0,
        **options: Any,
    ) -> None:
        if type(storage) is not Storage:
            storage, layout = _as_numpys(storage, layout, offset, options)
        self._storage, self._layout, self._offset = storage, layout, offset  # type: ignore[assignment]
        self._edge: Edge | None = None
        self._base: RealArray | None = None
        self._base_edge: Edge | None = None
        self._grad: RealArray | None = None
        self._partial = False

    @property
    def shape(self) -> Shape:
        """The length of each axis. Assigning to it reshapes the array in place."""
        return self._layout.shape

    @shape.setter
    def shape(self, shape: ShapeLike) -> None:
        self._reshape_in_place(shape)

    @property
    def dtype(self) -> DType:
        """The elements' NumPy dtype."""
        return self._layout.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._layout.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._layout.size

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self._layout.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all elements."""
        return self._layout.nbytes

    @property
    def strides(self) -> Shape:
        """The bytes between neighbours along each axis."""
        return tuple(stride * self.itemsize for stride in self._layout.strides)

    # Residency

    @property
    def _bank(self) -> Bank:
        return self._storage.buffer.bank

    @property
    def device(self) -> Device:
        """Where the array lives."""
        return self._bank.device

    @property
    def is_gpu(self) -> bool:
        """Whether the array lives anywhere but on the host."""
        return not self._bank.is_host

    def to_gpu(self, device: DeviceLike = None) -> Self:
        """Move this array in place, with its gradient and all that shares its memory.

        A view made by indexing moves alone. If the move fails, nothing has moved.
        """
        _residency.move([self], _residency.gpu_for([self], device))
        return self

    def to_cpu(self) -> Self:
        """Move this array to the host, in place, as `to_gpu` moves it away."""
        _residency.move([self], HOST)
        return self

    def to_device(self, device: str | Device, /, *, stream: None = None) -> RealArray:
        """A differentiable copy on `device`, or this array if it is there already."""
        if stream is not None:
            raise ValueError(f"to_device: there are no streams to choose, but got {stream!r}.")
        return _residency.copy_to(self, find_bank(device))

    @property
    def data(self) -> np.ndarray:
        """A NumPy view of an array on the host. It never transfers."""
        return lent(self)

    @data.setter
    def data(self, values: ArrayLike) -> None:
        assign(self, values)

    def _host_view(self) -> np.ndarray:
        if not self._bank.is_host:
            raise ResidencyError(
                f"This array is on {self.device}, so NumPy cannot view it. Use .numpy() for a copy "
                "on the host, .to_cpu() to move it, or .detach() for it without its gradient."
            )
        state.listener.host_use(self)
        return transfer.host_view(self)

    @property
    def gpu_data(self) -> Any:
        """A `pyopencl.array.Array` over this array's memory and queue. It never transfers."""
        state.listener.host_read()
        check_sound(self._storage.buffer, "gpu_data")
        return self._bank.export(self._storage.buffer, self._layout, self._offset)

    @property
    def gpu_grad(self) -> Any:
        """The gradient's `gpu_data`, or None if there is no gradient."""
        if self._bank.is_host:
            raise ResidencyError("Arrays on cpu have no gpu_grad. Call .to_gpu() first.")
        return None if self.grad is None else self.grad.gpu_data

    # Explicit reads

    def numpy(self) -> np.ndarray:
        """A NumPy copy. It sleeps until this array, and only this one, has been computed."""
        return transfer.read(self)

    def item(self, *index: ShapeLike) -> Any:
        """One element as a Python number: the only one, or that at a flat index or coordinates."""
        if index:
            place = as_ints(cast(ShapeLike, index[0] if len(index) == 1 else index))
            if len(place) not in (0, 1, self.ndim):
                raise ValueError(f"item() got {len(place)} indices for shape {self.shape}.")
            place = self.flat._element(place[0]) if len(place) == 1 else place
            return self[cast("Key", (*place, ...))].item()
        if self.size != 1:
            raise ValueError(f"item() needs exactly one element, but the shape is {self.shape}.")
        return self.numpy().item()

    def tolist(self) -> Any:
        """The elements, as nested Python lists."""
        return self.numpy().tolist()

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._host_view(), dtype, copy=copy)

    def _number(self) -> Any:
        if self.size != 1:
            raise TypeError(
                f"Only one element converts to a number, but the shape is {self.shape}."
            )
        return self.item()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"The truth value of an array of shape {self.shape} is ambiguous. "
                "Use .any() or .all()."
            )
        return bool(self.item())

    def __int__(self) -> int:
        return int(self._number())

    def __float__(self) -> float:
        return float(self._number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def __index__(self) -> int:
        if self.ndim or not is_integer(self.dtype):
            raise TypeError(f"A {self.dtype} array of shape {self.shape} is not an integer.")
        return self.item()

    def __repr__(self) -> str:
        return _printing.describe(self)

    def __str__(self) -> str:
        return _printing.values_text(self)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if self.ndim == 0 else super().__format__(spec)

    # Sequence and copying

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of a 0-d array")
        return self.shape[0]

    def __iter__(self) -> Iterator[RealArray]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d array")
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: ArrayLike) -> bool:
        return bool((self == value).any())

    def __getitem__(self, key: Key) -> RealArray:
        return ops.get_item(self, key)

    def __setitem__(self, key: Key, value: ArrayLike) -> None:
        ops.set_item(self, key, value)

    def __class_getitem__(cls, item: object) -> types.GenericAlias:
        return types.GenericAlias(cls, item)  # For annotations that were written for NumPy.

    def __copy__(self) -> Self:
        return self.__deepcopy__({})

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if not self.is_leaf and state.grad_enabled:  # Gradients flow back through the copy.
            return cast(Self, self.copy("K"))
        twin = _rebuild(type(self), self.detach().copy("K"), self.requires_grad)
        twin.grad = None if self.grad is None else self.grad.copy("K")
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), self.numpy(), str(self.device), self.requires_grad)

    # Gradients

    @property
    def requires_grad(self) -> bool:
        """Whether operations on this array are recorded for `backward`."""
        return _graph.edge_of(self) is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        _graph.set_requires_grad(self, wanted)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad`, and return this array."""
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self) -> bool:
        """Whether no recorded operation made this array. Only leaves are given a `grad`."""
        edge = _graph.edge_of(self)
        return edge is None or not edge.node.parents

    @property
    def grad(self) -> RealArray | None:
        """The gradient that `backward` has accumulated, on this array's device, or None."""
        state.listener.grad_read(self)
        return self._grad

    @grad.setter
    def grad(self, grad: RealArray | None) -> None:
        if grad is not None:
            _graph.check_gradient(self, grad)
        state.listener.grad_written(self)
        self._set_grad(grad)

    def _set_grad(self, grad: RealArray | None) -> None:
        self._grad = grad
        if grad is not None:
            me = weakref.ref(self)
            for companion in self._storage.companions:
                if getattr(companion, "owner", None) is me:
                    return
            _residency.attach(self, _residency.GradientOf(self))

    def backward(
        self,
        gradient: ArrayLike | None = None,
        retain_graph: bool | None = False,
        create_graph: bool = False,
        inputs: RealArray | Sequence[RealArray] | None = None,
    ) -> None:
        """Add this array's gradient to the `grad` of every leaf that it came from.

        `gradient` is the gradient of this array itself. It may be left out for a single element.
        With `create_graph` the gradients are differentiable, and the graph is retained. With
        `inputs`, only those arrays get one.

        >>> x = ka.asarray([1.0, 2.0], requires_grad=True)
        >>> (x * x).sum().backward()
        >>> x.grad.tolist()
        [2.0, 4.0]
        """
        if inputs is not None:
            inputs = [inputs] if isinstance(inputs, RealArray) else list(inputs)
        _passes.backward([self], [gradient], retain_graph or None, create_graph, inputs)

    def register_hook(self, hook: Callable[[RealArray], RealArray | None]) -> RemovableHandle:
        """Call `hook` with this array's gradient in each backward. It may return another."""
        return _hooks.register_hook(self, hook)

    def retain_grad(self) -> None:
        """Have `backward` fill `grad`, though this array is no leaf."""
        _hooks.retain_grad(self)

    @property
    def retains_grad(self) -> bool:
        """Whether this array is no leaf, and keeps its gradient all the same."""
        return _hooks.retains_grad(self)

    def detach(self) -> RealArray:
        """An array over the same memory that is no part of any graph."""
        self._storage.shared = True
        result = RealArray(self._storage, self._layout, self._offset)
        result._partial = self._partial
        return result

    def _view(self, layout: Layout, offset: int | None = None) -> RealArray:
        """Another arrangement of the same memory. Its gradient follows from its geometry."""
        self._storage.shared = True
        offset = self._offset if offset is None else offset
        view = RealArray(self._storage, layout.at(offset), offset)
        view._partial = self._partial
        base = self if self._base is None else self._base
        if base._base_edge is None and (state.grad_enabled or base._edge is None):
            view._base = base
            if base is not self and base._edge is not None:
                view._taken_from = self._marked()
        else:
            view._base_edge = base._base_edge or base._edge
            view._viewed = getattr(base, "_viewed", None) or weakref.ref(base)
        return view

    def _marked(self) -> Mark:
        mark = getattr(self, "_mark", None)
        if mark is None:
            mark = self._mark = Mark(getattr(self, "_taken_from", None))
        return mark


def _as_numpys(
    shape: object, dtype: object, buffer: object, options: dict[str, Any]
) -> tuple[Storage, Layout]:
    """The memory for `ndarray(shape, dtype)`."""
    options |= {k: v for k, v in (("shape", shape), ("dtype", dtype)) if v is not None}
    # A list alone is more likely meant as the values.
    unclear = isinstance(shape, (list, np.ndarray, RealArray)) and "dtype" not in options
    if (
        not isinstance(buffer, int)
        or buffer
        or unclear
        or not {"shape"} <= options.keys() <= _NUMPYS_OPTIONS
    ):
        raise TypeError(
            "Make arrays with kelparray.asarray(), zeros() and the like. The class itself takes "
            "only a shape, dtype, order and device, as empty() does."
        )
    made = ops.empty(**options)
    return made._storage, made._layout


def new_array(bank: Bank, layout: Layout) -> RealArray:
    """An uninitialised array with a dense layout."""
    return RealArray(Storage(bank.pool.take(layout.nbytes, state.layer_cache)), layout)


def array_over(view: View) -> RealArray:
    """An array for a plain view."""
    return RealArray(view._storage, view._layout, view._offset)


def _rebuild(kind: Any, values: RealArray, requires_grad: bool) -> Any:
    result = kind.__new__(kind)
    RealArray.__init__(result, values._storage, values._layout, values._offset)
    return result.requires_grad_(requires_grad)


def _unpickle(kind: type, values: np.ndarray, device: str, requires_grad: bool) -> Any:
    try:
        array = ops.asarray(values, device=device)
    except DeviceError as error:
        if not in_worker():
            raise
        # A pool's worker that fails to unpickle its task dies, and the pool waits for ever.
        buffer = Buffer(find_bank(device), None, values.nbytes)
        buffer.fault = f"it was sent to a process that has no device ({error})"
        array = RealArray(Storage(buffer), dense_layout(values.dtype, values.shape))
    return _rebuild(kind, array, requires_grad)


# These modules need the class, and the class needs them only when its methods run.
from . import _graph, _hooks, _passes, _printing, _residency  # noqa: E402
