"""Random shapes and strides through the kernels, against NumPy."""

import numpy as np
from hypothesis import given, settings, strategies as st

import kelparray as ka

LENGTHS = st.sampled_from([1, 2, 7, 16, 33, 70])
few = settings(max_examples=12)


@st.composite
def views(draw, shape):
    """A function from a device to an array of this shape, with any strides, and its values."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, -1, 2])) for _ in shape]
    skips = [draw(st.integers(0, 1)) for _ in shape]
    room = [skips[a] + shape[a] * abs(steps[a]) for a in order]
    base = np.random.default_rng(draw(st.integers(0, 9))).integers(-4, 5, room).astype(np.float32)

    def view(x):
        x = x.transpose(np.argsort(order).tolist())[tuple(slice(skip, None) for skip in skips)]
        return x[tuple(slice(None, None, step) for step in steps)]

    return lambda device: view(ka.array(base, device=device)), view(base)


@few
@given(data=st.data(), shape=st.lists(LENGTHS, min_size=1, max_size=3))
def test_map(family, data, shape):
    (left, a), (out, _) = data.draw(views(shape)), data.draw(views(shape))
    right, b = data.draw(views([data.draw(st.sampled_from([n, n, 1])) for n in shape]))
    got = ka.subtract(left(family), right(family), out=out(family))
    np.testing.assert_array_equal(got.numpy(), a - b)


@few
@given(data=st.data(), shape=st.lists(LENGTHS, min_size=1, max_size=3))
def test_reduce(family, data, shape):
    x, a = data.draw(views(shape))
    axes = tuple(data.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1)))
    np.testing.assert_array_equal(x(family).sum(axes).numpy(), a.sum(axes))
    np.testing.assert_array_equal(x(family).argmin(axes[0]).numpy(), a.argmin(axes[0]))


@few
@given(data=st.data(), m=LENGTHS, k=LENGTHS, n=LENGTHS, batch=st.sampled_from([[], [1], [3]]))
def test_matmul(family, data, m, k, n, batch):
    (left, a), (right, b) = data.draw(views([*batch, m, k])), data.draw(views([*batch, k, n]))
    np.testing.assert_array_equal((left(family) @ right(family)).numpy(), a @ b)
