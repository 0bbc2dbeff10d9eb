"""NumPy's attributes and methods that are about an array's memory."""

# Each `self` is a RealArray, which mypy will not be told of a base class.
# mypy: disable-error-code="misc"

from __future__ import annotations

from typing import IO, TYPE_CHECKING, Any, cast

from .._core import UINT8, Layout, Order, PathLike, ShapeLike, is_complex, state
from ._flat import flatiter
from ._late import ops

if TYPE_CHECKING:
    from ._hints import ArrayLike
    from ._realarray import RealArray

_LETTERS = {"C": "c_contiguous", "F": "f_contiguous", "O": "owndata", "W": "writeable"}
_LETTERS |= {"A": "aligned", "X": "writebackifcopy", "B": "behaved", "CA": "carray"}


class Flags:
    """How an array lies in memory, by attribute or by NumPy's upper-case key."""

    __slots__ = ("_array",)
    aligned, writebackifcopy = True, False

    def __init__(self, array: RealArray) -> None:
        self._array = array

    @property
    def c_contiguous(self) -> bool:
        """Whether the elements lie in C order without gaps."""
        return self._array._layout.contiguous

    @property
    def f_contiguous(self) -> bool:
        """Whether the elements lie in Fortran's order without gaps."""
        return ops.is_fortran(self._array._layout)

    @property
    def owndata(self) -> bool:
        """Whether the array is no view, and its memory is kelparray's own."""
        return self._array.base is None and self._array._storage.buffer.block is not None

    @property
    def writeable(self) -> bool:
        """Whether the elements can be written to. It cannot be changed."""
        return not (self._array._storage.buffer.readonly or self._array._layout.repeats)

    @writeable.setter
    def writeable(self, wanted: bool) -> None:
        if bool(wanted) != self.writeable:
            raise ValueError(
                f"The writeable flag cannot be set to {bool(wanted)}: it follows from the array's "
                "memory. A .copy() is always writeable, and protects the original."
            )

    @property
    def forc(self) -> bool:
        """Whether the array is contiguous in either order."""
        return self.c_contiguous or self.f_contiguous

    @property
    def fnc(self) -> bool:
        """Whether the array is contiguous in Fortran's order alone."""
        return self.f_contiguous and not self.c_contiguous

    @property
    def carray(self) -> bool:
        """Whether the array is writeable, and contiguous in C order."""
        return self.c_contiguous and self.writeable

    contiguous, fortran, behaved = c_contiguous, f_contiguous, writeable

    def __getitem__(self, key: str) -> bool:
        name = _LETTERS.get(key, key.lower())
        if not key.isupper() or name.startswith("_") or not hasattr(self, name):
            raise KeyError(f"There is no flag {key!r}.")
        return getattr(self, name)

    def __setitem__(self, key: str, value: bool) -> None:
        if key not in ("W", "WRITEABLE"):
            raise KeyError(f"The flag {key!r} cannot be set.")
        self.writeable = value

    def __repr__(self) -> str:
        names = list(_LETTERS.values())[:6]
        return "".join(f"  {name.upper()} : {getattr(self, name)}\n" for name in names)


class Memory:
    """RealArray's flags, flat iterator and bytes."""

    __slots__ = ()
    _layout: Layout

    @property
    def base(self: RealArray) -> RealArray | None:
        """The array whose memory this is a view of, or None."""
        state.listener.base_read(self)
        return self._first_base()

    def _first_base(self: RealArray) -> RealArray | None:
        base = self._base
        if base is None and hasattr(self, "_viewed"):
            base = self._viewed()
        if base is None or base._storage is not self._storage:
            return None
        first = base._first_base()
        return base if first is None else first

    @property
    def flags(self: RealArray) -> Flags:
        """How the array lies in memory: `c_contiguous`, `f_contiguous`, `writeable` and so on."""
        return Flags(self)

    def setflags(self: RealArray, write: bool | None = None) -> None:
        """Raise unless `write` is what `flags.writeable` already is."""
        if write is not None:
            self.flags.writeable = write

    @property
    def flat(self: RealArray) -> flatiter:
        """The elements in C order, to iterate over, index or assign to."""
        return flatiter(self)

    @flat.setter
    def flat(self: RealArray, values: ArrayLike) -> None:
        flatiter(self)[:] = values

    def _reshape_in_place(self: RealArray, shape: ShapeLike) -> None:
        if self.requires_grad or self._base_edge is not None or self._grad is not None:
            raise RuntimeError(
                "The shape of an array in a graph cannot be changed in place. Use reshape()."
            )
        layout = self.reshape(shape)
        if layout._storage is not self._storage:
            raise AttributeError(
                f"Shape {layout.shape} needs a copy of this view, so it cannot be set in place. "
                "Use reshape()."
            )
        state.listener.refuse("assigns to an array's shape. Use reshape()")
        self._layout = layout._layout
        self._storage.moves += 1  # What was recorded for the old shape no longer applies.

    def tobytes(self: RealArray, order: Order | None = "C") -> bytes:
        """The elements' bytes. From a device, it is a download."""
        return self.numpy().tobytes(cast(Any, ops.as_order(order, "tobytes", "C", self._layout)))

    def tofile(
        self: RealArray, fid: PathLike | IO[bytes], /, sep: str = "", format: str = "%s"
    ) -> None:
        """Write the bare elements in C order, as bytes or, with `sep`, as text. It downloads."""
        self.numpy().tofile(fid, sep, format)

    def byteswap(self: RealArray, inplace: bool = False) -> RealArray:
        """Each number with its bytes in the opposite order."""
        width = self.itemsize // (2 if is_complex(self.dtype) else 1)
        pieces = self.ravel().view(UINT8).reshape(-1, width)[:, ::-1].copy()
        swapped = self.copy() if width == 1 else pieces.ravel().view(self.dtype)
        if not inplace:
            return swapped.reshape(self.shape)
        self[...] = swapped.reshape(self.shape)
        return self
