"""What the runtime reports to while it works. `capture`'s recorder is the one subclass."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from .hints import Number
from .operations import Operation

if TYPE_CHECKING:
    from .._array import Node, RealArray
    from .._runtime import LayerCache, View
    from ..banks import Bank

# Python work on arrays, which is given its inputs and its outputs.
HostFunction = Callable[[Sequence["View"], Sequence["View"]], object]


class LiveNumber:
    """What `live` gives while recording: a number, and where a replay finds its successor."""

    __slots__ = ("value", "position")

    def __init__(self, value: Number, position: int) -> None:
        self.value, self.position = value, position


# A kernel's argument that is no array.
Scalar = Number | LiveNumber


class Touches(NamedTuple):
    """The Python state that a `live` function of `owner` works on, which users can read too.

    It reads `tables`, and sets the `keys` in them. With `anything` it also runs users' code.
    """

    owner: object
    tables: Sequence[dict[str, object]]
    keys: Sequence[str]
    anything: bool = False


class Listener:
    """The listener of eager code: it does what is asked, and notes nothing."""

    recording = False
    name = ""  # Of the function that is being recorded.

    def operation(
        self,
        op: Operation,
        inputs: Sequence["View"],
        outputs: Sequence["View"],
        scalars: Sequence[Scalar],
        name: str,
    ) -> Sequence[Scalar] | None:
        """The numbers to launch an operation with, or None if this will have it done later."""
        return scalars

    def host_call(
        self, name: str, function: HostFunction, inputs: Sequence["View"], outputs: Sequence["View"]
    ) -> None:
        """Run work that no kernel does."""
        function(inputs, outputs)

    def live(
        self, advance: Callable[[], Sequence[Number]], touches: Touches | None
    ) -> Sequence[Scalar]:
        """Get numbers from host-side state that moves on with each step."""
        return advance()

    def commit(self) -> None:
        """Lasting state is about to change, so earlier work must now fail if it is going to."""

    def upload(self, target: "View", source: np.ndarray) -> bool:
        """Host values are about to be uploaded. Returns whether this has done that itself."""
        return False

    def guard(self, read: Callable[[], object], label: str) -> None:
        """The work being queued is right only while `read()` gives the same."""

    def watch(self, values: Sequence[object]) -> None:
        """The work being queued depends on these arrays, or on these objects' attributes."""

    def refuse(self, reason: str) -> None:
        """The running line does something that no replay would."""

    def host_read(self) -> None:
        """A device array's values are wanted on the host."""

    def host_use(self, view: "View") -> None:
        """Python sees, or sets, the values of a host array."""

    def backward(self, root: "Node") -> None:
        """A backward pass is about to start from this node."""

    def base_read(self, x: "RealArray") -> None:
        """Python asks whether `x` is a view, and of what."""

    def grad_read(self, x: "RealArray") -> None:
        """`x.grad` is about to be read."""

    def grad_written(self, x: "RealArray") -> None:
        """`x.grad` is about to be set."""


EAGER = Listener()


class Profiler(Protocol):
    """What kernels are reported to inside `profile()`."""

    def begin(self, operation: str, layer_cache: "LayerCache | None") -> None:
        """The kernels that follow are for this operation, in this layer."""

    def kernel(self, bank: "Bank", name: str, span: Callable[[], tuple[int, int] | None]) -> None:
        """A kernel has been queued. Once it is done, `span()` gives its start and end."""
