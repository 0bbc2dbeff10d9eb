"""Where NumPy or PyTorch would give a view and we give a copy, a write to it warns."""

import copy

import numpy as np
import pytest

import kelparray as ka

pytestmark = pytest.mark.filterwarnings("error:This writes to a copy")

WRITES = [
    "a[i][1] = 9",
    "a[i][1:] += 1",
    "a[i][[0]] = 9",
    "a[i, :][...] = 9",
    "a[:, i].fill(9)",
    "row = a[i]; row += 1",
    "row = a[i]; row[:1][0] = 1",
    "ka.negative(a[0], out=a[i])",
    "a[1, 1][...] = 9",
    "a[i, 1].fill(9)",
    "a[None].transpose(0, 2, 1).view(-1)[0] = 9",
    "a.T.view(-1)[0] = 9",
]
SOUND = [
    "a[i, 1] = 9",
    "a[i] += 1",
    "a[i, 1:] *= 2",
    "a[0, 1] += 1",
    "a[0][1] -= 1",
    "a[int(i)][1] = 9",
    "a[0, 1, ...][...] = 9",
    "total = a[0, 0]; total += 5",
    "row = a[i].copy(); row[0] = 5",
    "rows = a[i[None]]; rows[0] = 5",
]


def run(statement, a):
    exec(statement, {"a": a, "i": a[:, 0].argmax(), "ka": ka})
    return a.tolist()


@pytest.mark.parametrize("statement", WRITES)
def test_a_write_that_is_lost_warns(bank, statement):
    with pytest.warns(RuntimeWarning, match="This writes to a copy") as caught:
        run(statement, ka.asarray([[1, 2], [3, 4]], ka.float32, device=bank))
    assert [w.filename for w in caught if "copy" in str(w.message)] == ["<string>"]


@pytest.mark.parametrize("statement", SOUND)
def test_other_writes_are_numpys(bank, statement):
    values = np.float32([[1, 2], [3, 4]])
    assert run(statement, ka.asarray(values, device=bank, copy=True)) == run(statement, values)


def test_a_picked_row_may_be_trained():
    row = ka.ones((2, 2))[ka.asarray(0)].requires_grad_()
    row.sum().backward()
    ka.optim.SGD([row], 1.0).step()
    assert row.tolist() == [0, 0]


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copy_inside_a_graph_stays_in_it(clone):
    weight = ka.ones(2, requires_grad=True)
    clone(weight * 2).sum().backward()
    assert weight.grad.tolist() == [2, 2]


@pytest.mark.parametrize(
    "name", ["abs", "conj", "real", "imag", "negative", "square", "sqrt", "exp", "sign", "isnan"]
)
def test_python_complex_numbers_keep_their_imaginary_part(bank, name):
    with ka.default_device(bank):
        np.testing.assert_allclose(
            getattr(ka, name)(3 - 4j).item(), getattr(np, name)(3 - 4j), 1e-5
        )
        assert ka.multiply(1j, 1j).item() == -1 and not ka.equal(1 + 1j, 1).item()
