"""The protocols through which other libraries take a RealArray."""


class Interop:
    """RealArray's side of NumPy's and the standard's protocols."""

    __slots__ = ()
    __array_ufunc__ = None
