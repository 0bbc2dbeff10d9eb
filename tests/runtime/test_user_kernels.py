"""Kernels that users write in OpenCL C."""

import numpy as np
import pytest
from runtime_helpers import gate

import kelparray as ka

SPLIT = ka.ElementwiseKernel(
    "float x, float k", "float y, int sign_of", "y = twice(x) * k; sign_of = x < 0 ? -1 : 1;",
    preamble="float twice(float v) { return 2 * v; }",
)  # fmt: skip

REVERSE = ka.RawKernel(
    """
    // Reverses each group's elements, and adds `shift`.
    __kernel void reverse(__global const float *x, __local float *tile, const unsigned int shift,
                          __global float *y) {
        tile[get_local_id(0)] = x[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        y[get_global_id(0)] += tile[get_local_size(0) - 1 - get_local_id(0)] + shift;
    }""",
    "reverse",
    outputs=["y"],
)


def test_elementwise_broadcasts_and_takes_views(family):
    a = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
    x = ka.asarray(a, device=family)
    y, sign = SPLIT(x.T, x[:, 0])
    np.testing.assert_array_equal(y.numpy(), 2 * a.T * a[:, 0], strict=True)
    np.testing.assert_array_equal(
        sign.numpy(), np.where(a.T < 0, -1, 1).astype(np.int32), strict=True
    )


def test_raw_kernel_takes_views_and_is_waited_for(gpu):
    x, y = ka.arange(9, dtype=ka.float32, device=gpu), ka.ones(16, ka.float32, device=gpu)
    REVERSE(8, 4, x[1:], 16, 10, y[::2])
    assert y.tolist()[::2] == [15, 14, 13, 12, 19, 18, 17, 16]
    assert y.tolist()[1::2] == [1] * 8
    with gate(gpu, opens_after=0.2), ka.track() as counts:
        REVERSE(4, 4, x, 16, 0, y)
        assert y[:4].tolist() == [18, 3, 15, 1]
    assert (counts.launches, counts.allocations) == (1, 0)


def test_both_forms_can_be_captured(gpu):
    @ka.capture
    def step(x):
        y = ka.zeros_like(x)
        REVERSE(4, 4, SPLIT(x, 1.0)[0], 16, 0, y)
        return y + y

    for start in (0, 1, 2):
        x = ka.arange(start, start + 4, dtype=ka.float32, device=gpu)
        assert step(x).tolist() == [4 * (start + i) for i in (3, 2, 1, 0)]


def test_a_compile_error_shows_the_log_beside_the_line(gpu):
    x = ka.ones(3, ka.float32, device=gpu)
    with pytest.raises(ka.DeviceError, match=r"(?s)undeclared.*\| y = x \+ typo;"):
        ka.ElementwiseKernel("float x", "float y", "y = x + typo;")(x)
    broken = ka.RawKernel("kernel void f(global float *y) {\n  y[0] = typo;\n}", "f", "y")
    with pytest.raises(ka.DeviceError, match=r"(?s)undeclared.*2 \| y\[0\] = typo;"):
        broken(1, None, x)
    assert x.tolist() == [1, 1, 1]


def test_bad_arguments(gpu):
    x = ka.ones(4, ka.float32, device=gpu)
    with pytest.raises(ka.ResidencyError, match="to_gpu"):
        SPLIT(ka.ones(3, device="cpu"), 1.0)
    with pytest.raises(TypeError, match="no gradient"):
        SPLIT(x.copy().requires_grad_(), 1.0)
    with pytest.raises(TypeError, match="x is declared as float32.*int32"):
        REVERSE(4, 4, x.astype(ka.int32), 16, 0, x)
    with pytest.raises(TypeError, match="shift is declared as uint32"):
        REVERSE(4, 4, x, 16, 0.5, x)
    with pytest.raises(ValueError, match="multiple"):
        REVERSE(5, 4, x, 16, 0, x)
    with pytest.raises(ValueError, match=r"some of \['y'\]"):
        ka.RawKernel("kernel void f(global float *y) {}", "f", "z")
    with pytest.raises(ValueError, match="declaration"):
        ka.ElementwiseKernel("x", "float y", "y = x;")


def test_an_elementwise_kernel_can_update_its_output(gpu):
    accumulate, x = (
        ka.ElementwiseKernel("float x", "float y", "y += x;"),
        ka.ones(3, "f", device=gpu),
    )
    assert accumulate(x, out=accumulate(x)).tolist() == [2, 2, 2]
