"""dask, xarray and einops on device arrays, which must stay where they are."""

from pathlib import Path

import numpy as np
import pytest
from capture_helpers import QUICK
from interop_helpers import sample
from runtime_helpers import run_script

import kelparray as ka


def agrees(call):
    values = sample((6, 8))
    x = ka.asarray(values, device=QUICK)
    with ka.track() as counts:
        result = call(x)
    assert counts.downloads == 0 and result.device == x.device
    np.testing.assert_allclose(result.numpy(), call(values), 1e-5, 1e-6, strict=True)


DASK = {
    "mean": lambda da, x: x.mean(0),
    "mean of all": lambda da, x: x.mean(),
    "std": lambda da, x: x.std(1),
    "tensordot": lambda da, x: da.tensordot(x, x.T, 1),
}


@pytest.mark.parametrize("name", DASK)
def test_dask(name):
    da = pytest.importorskip("dask.array")
    agrees(lambda x: DASK[name](da, da.from_array(x, (3, 4))).compute(scheduler="synchronous"))


@pytest.mark.parametrize("device", ["cpu", QUICK])
def test_dask_tells_arrays_and_their_versions_apart(device):
    tokenize = pytest.importorskip("dask.base").tokenize
    x = ka.arange(5000, device=device)
    tokens = [tokenize(v) for v in (x, x, x[1:], x[:-1], x + 1)]
    x[2500] = 0
    assert tokens[0] == tokens[1] and len({*tokens, tokenize(x)}) == 5


XARRAY = {
    "rolling mean": lambda x: x.rolling(t=3).mean(),
    "rolling max": lambda x: x.rolling(t=3, center=True, min_periods=1).max(),
    "quantile": lambda x: x.quantile([0.3, 0.5], "t"),
    "fillna": lambda x: x.where(x > 0).fillna(0),
}


@pytest.mark.parametrize("name", XARRAY)
def test_xarray(name):
    xr = pytest.importorskip("xarray")
    agrees(lambda x: XARRAY[name](xr.DataArray(x, dims=("t", "y"))).data)


def test_einops():
    einops = pytest.importorskip("einops")
    agrees(lambda x: einops.rearrange([x, x], "n (a b) c -> a (c b n)", a=2))
    agrees(lambda x: einops.reduce(x, "(a b) c -> a c", "mean", a=2))
    agrees(lambda x: einops.repeat(x, "a b -> a b c", c=2))
    agrees(lambda x: einops.einsum(x, x, "a b, c b -> a c"))
    agrees(lambda x: einops.pack([x, x], "a *")[0])


def test_a_client_may_be_imported_first_and_is_never_imported_unasked():
    folder = Path(pytest.importorskip("einops").__file__).parents[1]
    code = """
        import subprocess, sys
        assert not {"einops", "dask"} & set(sys.modules)
        line = "import einops, kelparray as ka; print(einops.repeat(ka.ones(1), 'a -> a 2').shape)"
        subprocess.run([sys.executable, "-c", line], check=True)
    """
    assert run_script(code, PYTHONPATH=str(folder)).stdout == "(1, 2)\n"
