"""The other libraries that `bench` compares with, of those that are installed."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._ops import asarray
from ..banks._opencl import OpenCLBank

if TYPE_CHECKING:
    from pyopencl.array import Array


class Peer(NamedTuple):
    """A library: how to give it an array, its NumPy-like functions, and how to wait for it.

    With `product` it offers only that, as a function that prepares a call.
    """

    name: str
    array: Callable[[np.ndarray], Any]
    functions: Any
    wait: Callable[[], object] = lambda: None
    product: Callable[[Any, Any], Callable[[], object]] | None = None


def _clblast(bank: OpenCLBank) -> Peer:
    blas: Any = importlib.import_module("pyclblast")

    def array(values: np.ndarray) -> Array:
        return asarray(values, device=bank.device).gpu_data

    def product(a: Array, b: Array) -> Callable[[], object]:
        (m, k), n = a.shape, b.shape[1]
        c = array(np.zeros((m, n), np.float32))
        return lambda: blas.gemm(a.queue, m, n, k, a, b, c, a_ld=k, b_ld=n, c_ld=n)

    return Peer("CLBlast", array, None, bank.drain, product)


def _torch(bank: OpenCLBank) -> Peer:
    torch: Any = importlib.import_module("torch")
    torch.set_float32_matmul_precision("highest")  # No TF32.
    kinds = [kind for kind in ("cuda", "xpu", "mps") if hasattr(torch, kind)]
    kind = next((k for k in kinds if getattr(getattr(torch, k), "is_available", bool)()), "cpu")
    peer = Peer(
        f"PyTorch {torch.__version__} on {kind}", lambda x: torch.from_numpy(x).to(kind), torch
    )
    return peer if kind == "cpu" else peer._replace(wait=getattr(torch, kind).synchronize)


def _cupy(bank: OpenCLBank) -> Peer:
    cupy: Any = importlib.import_module("cupy")
    cupy.zeros(1)  # It imports without a GPU, and fails only here.
    return Peer(f"CuPy {cupy.__version__}", cupy.asarray, cupy, cupy.cuda.Device().synchronize)


def find_peers(bank: OpenCLBank, say: Callable[[str], None]) -> Iterator[Peer]:
    """NumPy, and whichever others load."""
    yield Peer(f"NumPy {np.__version__}", np.asarray, np)
    for name, load in (("CLBlast", _clblast), ("PyTorch", _torch), ("CuPy", _cupy)):
        try:
            yield load(bank)
        except ModuleNotFoundError:
            say(f"{name} is not installed.")
        except Exception as error:  # A broken peer must not cost the user the report.
            say(f"{name} does not load: {type(error).__name__}: {error}")
