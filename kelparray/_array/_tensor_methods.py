"""PyTorch's methods whose names NumPy's array does not use, as calls to the namespace."""

# Each `self` is a RealArray, which mypy will not be told of a base class.
# mypy: disable-error-code="misc"

from __future__ import annotations

import builtins
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from .._core import AxisLike, DTypeLike, ShapeLike, as_axes, as_axis, as_dtype, as_ints, is_float
from ..banks import Device, DeviceLike
from ._in_place import InPlace, Rounding, divided, scaled
from ._late import namespace, ops
from ._methods import _one_or_many

if TYPE_CHECKING:
    from .._ops import TopK
    from ._hints import ArrayLike
    from ._realarray import RealArray


def _forward(name: str, method: str | None = None, *, operands: int) -> Any:
    """The method for an element-wise function."""

    def unary(self: RealArray) -> RealArray:
        return getattr(namespace, name)(self)

    def binary(self: RealArray, other: ArrayLike) -> RealArray:
        return getattr(namespace, name)(self, other)

    made = unary if operands == 1 else binary
    made.__name__ = made.__qualname__ = method or name
    made.__doc__ = f"`kelparray.{name}` of this array{'' if operands == 1 else ' and `other`'}."
    return made


def _unary(name: str) -> Callable[[Any], RealArray]:
    return _forward(name, operands=1)


def _binary(name: str) -> Callable[[Any, ArrayLike], RealArray]:
    return _forward(name, operands=2)


class _Absent:
    """A name of PyTorch's that we lack. `__getattr__` would slow every other attribute down."""

    def __init__(self, advice: str) -> None:
        self._advice = advice

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, array: object, owner: type) -> _Absent:
        if array is None:
            return self
        raise AttributeError(f"RealArray has no {self._name!r}. {self._advice}")


def _is_dtype(name: str) -> bool:
    try:
        as_dtype(name)
    except (TypeError, ValueError):
        return False
    return True


class Conversions:
    """Copies with another dtype or device. Each gives the array itself if nothing changes."""

    __slots__ = ()

    def to(
        self: RealArray,
        *targets: DeviceLike | DTypeLike | RealArray,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
        non_blocking: builtins.bool = False,
        copy: builtins.bool = False,
    ) -> RealArray:
        """A differentiable copy with this device, dtype or both, or with those of another array.

        >>> x = ka.ones(2)
        >>> print(x.to("cpu", ka.float32).dtype, x.to("cpu") is x)
        float32 True

        `non_blocking` changes nothing: an upload never waits for kernels.
        """
        devices: list[Any] = [] if device is None else [device]
        dtypes: list[Any] = [] if dtype is None else [dtype]
        for target in targets:
            if isinstance(target, ops.ndarray):
                devices.append(target.device)
                dtypes.append(target.dtype)
            elif isinstance(target, (Device, int)) or (
                isinstance(target, str) and not _is_dtype(target)
            ):
                devices.append(target)
            elif target is not None:
                dtypes.append(target)
        if len(devices) > 1 or len(dtypes) > 1:
            raise TypeError(f"to takes one device and one dtype, but got {devices + dtypes}.")
        result, wanted = self, as_dtype(dtypes[0]) if dtypes else self.dtype
        if wanted.itemsize < self.itemsize:  # Fewer bytes move, and float64 need not arrive.
            result = ops.astype(result, wanted)
        if devices:
            result = result.to_device(devices[0])
        return ops.astype(result, wanted, copy=copy and result is self)

    def cpu(self: RealArray) -> RealArray:
        """`to("cpu")`: a copy, where `to_cpu` moves the array itself."""
        return self.to_device("cpu")

    def type_as(self: RealArray, other: RealArray) -> RealArray:
        """`to(other)`: a copy with the dtype and device of `other`."""
        return self.to(other.device, other.dtype)

    def type(self: RealArray, dtype: DTypeLike) -> RealArray:
        """`to(dtype)`."""
        return ops.astype(self, dtype, copy=False)

    def half(self: RealArray) -> RealArray:
        """`to(float16)`."""
        return self.type(ops.float16)

    def bfloat16(self: RealArray) -> RealArray:
        """`to(bfloat16)`."""
        return self.type("bfloat16")

    def float(self: RealArray) -> RealArray:
        """`to(float32)`."""
        return self.type(ops.float32)

    def double(self: RealArray) -> RealArray:
        """`to(float64)`."""
        return self.type(ops.float64)

    def byte(self: RealArray) -> RealArray:
        """`to(uint8)`."""
        return self.type(ops.uint8)

    def int(self: RealArray) -> RealArray:
        """`to(int32)`."""
        return self.type(ops.int32)

    def long(self: RealArray) -> RealArray:
        """`to(int64)`."""
        return self.type(ops.int64)

    def bool(self: RealArray) -> RealArray:
        """`to(bool)`."""
        return self.type(ops.bool)


def _new(
    x: RealArray,
    make: Callable[..., RealArray],
    dtype: DTypeLike,
    device: DeviceLike,
    *args: object,
) -> RealArray:
    return make(*args, dtype=x.dtype if dtype is None else dtype, device=device or x.device)


class TensorMethods(Conversions, InPlace):
    """The rest of PyTorch's methods. `Methods` has those that share their code with NumPy's."""

    __slots__ = ()

    if not TYPE_CHECKING:
        cuda = _Absent('Use .to("gpu") for a copy, or .to_gpu() to move this array.')
        is_cuda = _Absent("Use .is_gpu.")
        grad_fn = _Absent("`not x.is_leaf` says whether a recorded operation made it.")
        detach_ = _Absent("Write x = x.detach().")
        squeeze_ = _Absent("Write x = x.squeeze(dim).")
        unsqueeze_ = _Absent("Write x = x.unsqueeze(dim).")

    def is_floating_point(self: RealArray) -> bool:
        """Whether the dtype is a real float."""
        return is_float(self.dtype)

    def is_contiguous(self: RealArray) -> bool:
        """Whether the elements lie in C order without gaps."""
        return self._layout.contiguous

    # New arrays, with this one's dtype and device unless told otherwise

    def new_empty(
        self: RealArray, *size: ShapeLike, dtype: DTypeLike = None, device: DeviceLike = None
    ) -> RealArray:
        """`empty`, with this array's dtype and device."""
        return _new(self, ops.empty, dtype, device, _one_or_many(size))

    def new_zeros(
        self: RealArray, *size: ShapeLike, dtype: DTypeLike = None, device: DeviceLike = None
    ) -> RealArray:
        """`zeros`, with this array's dtype and device."""
        return _new(self, ops.zeros, dtype, device, _one_or_many(size))

    def new_ones(
        self: RealArray, *size: ShapeLike, dtype: DTypeLike = None, device: DeviceLike = None
    ) -> RealArray:
        """`ones`, with this array's dtype and device."""
        return _new(self, ops.ones, dtype, device, _one_or_many(size))

    def new_full(
        self: RealArray,
        size: ShapeLike,
        fill_value: ArrayLike,
        *,
        dtype: DTypeLike = None,
        device: DeviceLike = None,
    ) -> RealArray:
        """`full`, with this array's dtype and device."""
        return _new(self, ops.full, dtype, device, size, fill_value)

    def new_tensor(
        self: RealArray, data: ArrayLike, *, dtype: DTypeLike = None, device: DeviceLike = None
    ) -> RealArray:
        """A copy of `data`, with this array's dtype and device."""
        return _new(self, namespace.tensor, dtype, device, data)

    # Shape

    def t(self: RealArray) -> RealArray:
        """`T`, for at most two axes."""
        if self.ndim > 2:
            raise ValueError(f"t() is for matrices, not shape {self.shape}. Use swapaxes().")
        return self.T

    def view_as(self: RealArray, other: RealArray) -> RealArray:
        """`view(other.shape)`."""
        return self.view(other.shape)

    def reshape_as(self: RealArray, other: RealArray) -> RealArray:
        """`reshape(other.shape)`."""
        return self.reshape(other.shape)

    def expand_as(self: RealArray, other: RealArray) -> RealArray:
        """`expand(other.shape)`."""
        return ops.broadcast_to(self, other.shape)

    def unflatten(self: RealArray, dim: int, sizes: ShapeLike) -> RealArray:
        """A view with axis `dim` made into several of these lengths."""
        axis = as_axis(dim, self.ndim)
        return self.reshape(*self.shape[:axis], *as_ints(sizes), *self.shape[axis + 1 :])

    def flip(self: RealArray, *axes: ShapeLike, dims: ShapeLike | None = None) -> RealArray:
        """A copy with these axes reversed. `kelparray.flip` gives a view, as in NumPy."""
        return ops.flip(self, _one_or_many(axes) if dims is None else dims).copy()

    def split(
        self: RealArray, split_size: int | Sequence[int], dim: int = 0
    ) -> tuple[RealArray, ...]:
        """Views of this length, or of these lengths. `kelparray.split` takes their number."""
        axis, sizes = as_axis(dim, self.ndim), as_ints(split_size)
        length = self.shape[axis]
        if not isinstance(split_size, Sequence) and sizes[0] > 0:
            full, rest = divmod(length, sizes[0])
            sizes = sizes * full + (rest,) * (rest > 0 or not full)
        if sum(sizes) != length or min(sizes, default=0) < 0:
            raise ValueError(
                f"split: axis {dim} of shape {self.shape} cannot be cut into lengths {split_size}."
            )
        cuts = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        return tuple(ops.along(self, axis, start, stop) for start, stop in cuts)

    def chunk(self: RealArray, chunks: int, dim: int = 0) -> tuple[RealArray, ...]:
        """At most `chunks` views along `dim`, all of one length but the last."""
        return namespace.chunk(self, chunks, dim)

    def unbind(self: RealArray, dim: int = 0) -> tuple[RealArray, ...]:
        """A view for each position along `dim`, without that axis."""
        return ops.unstack(self, dim)

    def narrow(self: RealArray, dim: int, start: int, length: int) -> RealArray:
        """A view of `length` positions along `dim`, from `start`."""
        return namespace.narrow(self, dim, start, length)

    def unfold(self: RealArray, dimension: int, size: int, step: int) -> RealArray:
        """A read-only view of windows of `size`, `step` apart, with their own axis last."""
        if step < 1:
            raise ValueError(f"unfold: the step must be positive, not {step}.")
        axis = as_axis(dimension, self.ndim)
        windows = namespace.sliding_window_view(self, size, axis)
        return windows[(*[slice(None)] * axis, slice(None, None, step))]

    def repeat_interleave(self: RealArray, repeats: ArrayLike, dim: int | None = None) -> RealArray:
        """`repeat`: each element, the given number of times."""
        return ops.repeat(self, repeats, dim)

    def tril(self: RealArray, diagonal: int = 0) -> RealArray:
        """A copy with zeros above a diagonal."""
        return ops.tril(self, diagonal)

    def triu(self: RealArray, diagonal: int = 0) -> RealArray:
        """A copy with zeros below a diagonal."""
        return ops.triu(self, diagonal)

    # Picking

    def gather(self: RealArray, dim: int, index: ArrayLike) -> RealArray:
        """For each place in `index`, the element there with its position along `dim` replaced."""
        return namespace.gather(self, dim, index)

    def index_select(self: RealArray, dim: int, index: ArrayLike) -> RealArray:
        """The slices along `dim` that a vector of positions names."""
        return namespace.index_select(self, dim, index)

    def scatter(
        self: RealArray,
        dim: int,
        index: ArrayLike,
        src: ArrayLike | None = None,
        *,
        value: ArrayLike | None = None,
    ) -> RealArray:
        """A copy with `src` in the places that `gather` would read."""
        return namespace.scatter(self, dim, index, src, value=value)

    def scatter_add(self: RealArray, dim: int, index: ArrayLike, src: ArrayLike) -> RealArray:
        """A copy with `src` added in the places that `gather` would read."""
        return namespace.scatter_add(self, dim, index, src)

    def masked_fill(self: RealArray, mask: ArrayLike, value: ArrayLike) -> RealArray:
        """A copy with `value` wherever `mask` is true."""
        return namespace.masked_fill(self, mask, value)

    def topk(
        self: RealArray, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
    ) -> TopK:
        """The `k` largest elements along `dim`, in order, and their positions."""
        return ops.topk(self, k, dim, largest, sorted)

    def multinomial(self: RealArray, num_samples: int, replacement: bool = False) -> RealArray:
        """For each row of weights, `num_samples` positions drawn in proportion to them."""
        return namespace.multinomial(self, num_samples, replacement)

    # Arithmetic

    eq, ne, lt, le = _binary("eq"), _binary("ne"), _binary("lt"), _binary("le")
    gt, ge, mul = _binary("gt"), _binary("ge"), _binary("mul")
    matmul, mm, bmm = _binary("matmul"), _binary("mm"), _binary("bmm")
    neg, sign, reciprocal = _unary("neg"), _unary("sign"), _unary("reciprocal")
    sin, cos, log1p, rsqrt = _unary("sin"), _unary("cos"), _unary("log1p"), _unary("rsqrt")
    floor, ceil, isnan = _unary("floor"), _unary("ceil"), _unary("isnan")

    def add(self: RealArray, other: ArrayLike, *, alpha: float = 1) -> RealArray:
        """`self + alpha * other`."""
        return ops.add(self, scaled(other, alpha))

    def sub(self: RealArray, other: ArrayLike, *, alpha: float = 1) -> RealArray:
        """`self - alpha * other`."""
        return ops.subtract(self, scaled(other, alpha))

    def div(self: RealArray, other: ArrayLike, *, rounding_mode: Rounding = None) -> RealArray:
        """`self / other`, rounded if `rounding_mode` is "floor" or "trunc"."""
        return divided(self, other, rounding_mode, None)

    def lerp(self: RealArray, end: ArrayLike, weight: ArrayLike) -> RealArray:
        """`self + weight * (end - self)`."""
        return namespace.lerp(self, end, weight)

    def norm(
        self: RealArray,
        p: float | Literal["fro"] = "fro",
        dim: AxisLike = None,
        keepdim: bool = False,
    ) -> RealArray:
        """The `p`-norm of the elements along `dim`, or of all, taken as one vector."""
        if isinstance(p, str) and p != "fro":
            raise ValueError(f'norm: p is a number or "fro", not {p!r}. See linalg.matrix_norm.')
        axes, order = as_axes(dim, self.ndim), 2 if p == "fro" else p
        return namespace.linalg.vector_norm(self, axis=axes, keepdims=keepdim, ord=order)

    def logsumexp(self: RealArray, dim: AxisLike, keepdim: bool = False) -> RealArray:
        """`log(sum(exp(self)))` along `dim`, without overflow."""
        return namespace.logsumexp(self, dim, keepdim)

    def relu(self: RealArray) -> RealArray:
        """`max(self, 0)`."""
        return namespace.nn.functional.relu(self)

    def sigmoid(self: RealArray) -> RealArray:
        """`1 / (1 + exp(-self))`."""
        return namespace.nn.functional.sigmoid(self)

    def softmax(self: RealArray, dim: int, *, dtype: DTypeLike = None) -> RealArray:
        """`exp(self)`, scaled to sum to one along `dim`."""
        return namespace.nn.functional.softmax(self, dim, dtype=dtype)

    def log_softmax(self: RealArray, dim: int, *, dtype: DTypeLike = None) -> RealArray:
        """The logarithm of `softmax`, computed without overflow."""
        return namespace.nn.functional.log_softmax(self, dim, dtype=dtype)
