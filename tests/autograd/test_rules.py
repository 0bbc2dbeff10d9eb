"""Higher derivatives and complex gradients of the functions that the operation table lacks."""

import ast
from pathlib import Path

import numpy as np
import pytest
from array_helpers import sample
from autograd_helpers import assert_derivatives

import kelparray as ka
from kelparray import fft, linalg, special
from kelparray.nn import functional as F

ROWS = [2, 0, 2, 1]


def written(x, y):
    z = x * 1
    z[1:, ::2] *= y[:2, 1::2]
    z[[0, 2, 0]] = ka.sin(y)
    ka.add_at(z, ([0, 0], [1, 1]), x[1, :2] * y[0, 0])
    return z * z


def parts_written(x, y):
    z = x * (1 + 2j)
    z.imag[1] = abs(y[0])
    z.real *= y.real
    return z, z.T[1:].imag


def square(x):
    return x[:, :3] + 3 * ka.eye(3)


def hermitian(x):
    return x @ ka.conj(x).T + ka.eye(3)


def sparse(values):
    return ka.sparse.csr_array((values, [0, 2, 1, 2], [0, 2, 2, 4]), (3, 3))


# Functions of two arrays of (3, 4), real or complex.
ANY_KIND = {
    "views": lambda x, y: x.T[::-1, 1:] * y[None, :2].reshape(4, 2) + x[0, :2],
    "broadcast": lambda x, y: ka.broadcast_to(x[:, None], (3, 2, 4)) * y[:2],
    "windows": lambda x, y: ka.sliding_window_view(x * y, 2, 1) ** 2,
    "writes": written,
    "parts": parts_written,
    "gather": lambda x, y: (x[ROWS] * y[ROWS[::-1]], x[abs(x) > 1.2] ** 2),
    "along": lambda x, y: ka.take_along_axis(x * y, ka.asarray([[1, 1], [0, 3], [2, 0]]), 1),
    "sort": lambda x, y: ka.sort(x * y),
    "join": lambda x, y: ka.concat([x, x * y, ka.roll(y, 1)]) ** 2,
    "pad": lambda x, y: ka.pad(x * y, 2, "reflect") + ka.pad(x, 2),
    "diag": lambda x, y: ka.diag(x[0] * y[1], 1),
    "cumsum": lambda x, y: ka.cumulative_sum(x * y, axis=1, include_initial=True),
    "cumprod": lambda x, y: ka.cumulative_prod(x, axis=1, include_initial=True),
    "matmul": lambda x, y: (x @ y.T, x[0] @ y.T, ka.vecdot(x, y), ka.vdot(x, y)),
    "einsum": lambda x, y: ka.einsum("ij,kj,ki->i", x, y, x[:, :3]),
    "convolve": lambda x, y: (ka.convolve(x[0], y.ravel()), ka.correlate(x.ravel(), y[0], "same")),
    "norms": lambda x, y: (linalg.norm(x), linalg.norm(x, 3, 1), linalg.norm(y, 1)),
    "linear": lambda x, y: F.linear(x, y, x[:, 0]),
    "conv": lambda x, y: F.conv1d(x[None], y[None, :, :2], y[0, :1]),
    "fft": lambda x, y: (fft.fft(x * y), fft.ifft(x, 6, 0), fft.fft2(x, (2, 5), norm="ortho")),
    "irfft": lambda x, y: (fft.irfft(x * y), fft.irfft(x, 9), fft.irfft(x, 3), fft.irfft2(y)),
    "rfft": lambda x, y: (fft.rfft(x.real), fft.rfft(abs(x), 7), fft.rfft2(y.real, (4, 3))),
    "hfft": lambda x, y: (fft.hfft(x), fft.ihfft(y.real), fft.fftshift(x)),
    "solve": lambda x, y: (linalg.solve(square(x), y), linalg.solve(square(x), y[:, 0])),
    "stacked solve": lambda x, y: (
        linalg.solve(square(x), y.reshape(2, 3, 2)),
        linalg.solve(ka.stack([square(x), square(y)]), y),
    ),
    "triangular": lambda x, y: (
        linalg.solve_triangular(square(x), y),
        linalg.solve_triangular(square(x), y, "C", lower=True, unit_diagonal=True),
    ),
    "inv": lambda x, y: (linalg.inv(square(x)), linalg.matrix_power(square(y), -2)),
    "det": lambda x, y: (linalg.det(ka.stack([x, y])[..., 1:]), *linalg.slogdet(square(x))),
    "cholesky": lambda x, y: (
        linalg.cholesky(hermitian(x)),
        linalg.cholesky(hermitian(y), upper=True),
    ),
    "sparse": lambda x, y: (sparse(x[0]) @ y, sparse(ka.arange(4, dtype=x.dtype) * 1j) @ (x * y)),
}


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", ANY_KIND)
def test_to_third_order(name, dtype):
    leaves = [
        ka.array(sample((3, 4), dtype, seed, -1.5, 1.5), requires_grad=True) for seed in (0, 1)
    ]
    assert_derivatives(lambda: ANY_KIND[name](*leaves), leaves, 3)


SHAPES = {
    "gammainc gammaincc chdtr chdtrc stdtr zeta": (2.5,),
    "betainc betaincc fdtr fdtrc": (2.5, 3.5),
    "polygamma": (1,),
    "erfc erfinv ndtr ndtri log_ndtr gammaln psi i0 i0e i1 i1e entr expit logit": (),
}


@pytest.mark.parametrize(
    ("name", "shape"), [(name, x) for names, x in SHAPES.items() for name in names.split()]
)
def test_special_functions(name, shape):
    x = ka.asarray([0.4, 0.55, 0.8], requires_grad=True)
    assert_derivatives(lambda: getattr(special, name)(*shape, x), [x], 3)


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (ka.prod, [0.0, 2.0, 3.0]),
        (ka.prod, [0.0, 2.0, 0.0, 4.0, 5.0]),
        (ka.cumprod, [2.0, 0.0, 3.0, 0.0, 5.0]),
        (linalg.norm, [0.0, 3.0, 4.0]),
        (ka.sinc, [0.0, 1e-9, 0.0795, 0.0796]),
        (special.i1, [0.0, 1e-12, 0.0199, 0.0201]),
        (lambda x: x ** ka.asarray(2.0), [0.0, 1.0]),
        (lambda x: ka.logaddexp(x, 0), [-900.0, 0.0, 900.0]),
        (lambda x: ka.nanstd(x * ka.asarray([1, 1, 1]) + ka.asarray([0, ka.nan, 0])), [1.0, 2, 4]),
        *[(f, [-900.0, 0.0, 3.0]) for f in (F.silu, F.mish, F.softplus, F.sigmoid, F.gelu)],
        (lambda x: F.elu(x) - x, [-900.0, 900.0]),
    ],
)
def test_at_zeros_and_far_out(function, values):
    x = ka.asarray(values, requires_grad=True)
    assert_derivatives(lambda: function(x), [x], 3)


def test_single_precision_gelu_curves_at_zero():
    hessian = ka.autograd.functional.hessian(F.gelu, ka.zeros((), ka.float32))
    assert hessian.item() == pytest.approx(np.sqrt(2 / np.pi), rel=1e-4)


def test_the_angle_of_zero_has_a_gradient_of_zero():
    z = ka.zeros((), ka.complex128, requires_grad=True)
    assert ka.autograd.grad(ka.angle(z), z)[0] == 0


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_class_weights_and_running_statistics_get_gradients(reduction):
    x, w = (ka.array(sample(s, "f8", 0, 0.5, 2), requires_grad=True) for s in [(4, 3), 3])
    options = {"ignore_index": 1, "reduction": reduction, "label_smoothing": 0.2}

    def run(w=w):
        return F.cross_entropy(x, ROWS, w, **options), F.batch_norm(x, w, w * w, w)

    for plain, trained in zip(run(w.detach()), run(), strict=True):
        np.testing.assert_allclose(trained.numpy(), plain.numpy())
    assert_derivatives(run, [x, w])


def test_a_singular_matrix_has_cofactors(bank):
    a = ka.asarray([[1.0, 2.0], [2.0, 4.0]], ka.float32, device=bank, requires_grad=True)
    linalg.det(a).backward(create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        a.grad.sum().backward()
    np.testing.assert_allclose(a.grad.numpy(), [[4, -2], [-2, 1]], atol=1e-5)


@pytest.mark.parametrize("name", ["qr", "eigh", "svd", "pinv", "eigvals"])
def test_other_factorisations_refuse(name):
    with pytest.raises(NotImplementedError, match="gradient"):
        getattr(linalg, name)(ka.eye(2).requires_grad_())


@pytest.mark.parametrize("name", ["writes", "parts", "irfft", "solve", "conv"])
def test_second_derivatives_on_a_device(gpu, name):
    found = []
    for device in ("cpu", gpu):
        x, y = (
            ka.asarray(sample((3, 4), "f4", i), device=device, requires_grad=True) for i in (0, 1)
        )
        with ka.default_device(device):
            results = ANY_KIND[name](x, y)
        loss = sum((abs(z) ** 2).sum() for z in results)
        with ka.no_transfers():
            (slope,) = ka.autograd.grad(loss, x, create_graph=True)
            (slope * slope).sum().backward()
        found.append(np.stack([x.grad.numpy(), y.grad.numpy()]))
    np.testing.assert_allclose(found[1], found[0], atol=1e-4 * abs(found[0]).max())


def test_every_rule_of_the_library_has_a_second():
    lacking = []
    for path in Path(ka.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            callee = getattr(node, "func", None)
            named = getattr(callee, "id", None) or getattr(callee, "attr", None)
            if named == "record" and 4 <= len(node.args) < 6 and "_capture" not in path.parts:
                own = ast.unparse(callee) in ("record", "_graph.record")
                if own and "second" not in [keyword.arg for keyword in node.keywords]:
                    lacking.append(f"{path.name}:{node.lineno}")
    assert lacking == []
