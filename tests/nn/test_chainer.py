"""Chainer's files, against its links' arithmetic in plain NumPy."""

import re

import numpy as np
import pytest

import kelparray as ka
from kelparray import nn
from kelparray.nn.utils import load_chainer

rng = np.random.default_rng(0)
CPU = {"device": "cpu"}


def normal(*shape):
    return rng.standard_normal(shape).astype("f4")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def saved(folder, arrays, prefix=""):
    np.savez_compressed(folder / "model.npz", **{prefix + k: x for k, x in arrays.items()})
    return folder / "model.npz"


def chain(**links):
    model = nn.Module()
    for name, link in links.items():
        setattr(model, name, link)
    return model


def state_of(model):
    return {name: x.tolist() for name, x in model.state_dict().items()}


def close(result, expected):
    np.testing.assert_allclose(result.numpy(), expected, rtol=1e-5, atol=1e-5)


def test_each_link_reaches_its_layer(bank, tmp_path):
    model = chain(
        fc=nn.Linear(3, 3, **CPU),
        block=chain(conv=nn.Conv2d(2, 2, 2, bias=False, **CPU), bn=nn.BatchNorm2d(2, **CPU)),
        up=nn.ConvTranspose2d(2, 3, 2, **CPU),
        embed=nn.Embedding(4, 2, **CPU),
        norm=nn.LayerNorm(3, **CPU),
        slope=nn.PReLU(**CPU),
        W=nn.Parameter(ka.zeros(2, ka.float32, **CPU)),
    ).to(bank)
    pairs = {
        "fc.weight": ("fc/W", np.asfortranarray(normal(3, 3))),
        "fc.bias": ("fc/b", normal(3).astype(">f8")),
        "block.conv.weight": ("block/conv/W", normal(2, 2, 2, 2)),
        "block.bn.weight": ("block/bn/gamma", normal(2)),
        "block.bn.bias": ("block/bn/beta", normal(2)),
        "block.bn.running_mean": ("block/bn/avg_mean", normal(2)),
        "block.bn.running_var": ("block/bn/avg_var", normal(2)),
        "block.bn.num_batches_tracked": ("block/bn/N", np.array(7)),
        "up.weight": ("up/W", normal(2, 3, 2, 2)),
        "up.bias": ("up/b", normal(3)),
        "embed.weight": ("embed/W", normal(4, 2)),
        "norm.weight": ("norm/gamma", normal(3)),
        "norm.bias": ("norm/beta", normal(3)),
        "slope.weight": ("slope/W", np.array(0.5, "f4")),
        "W": ("W", normal(2)),
    }
    load_chainer(model, saved(tmp_path, dict(pairs.values())))
    assert state_of(model) == {k: x.tolist() for k, (_, x) in pairs.items()} | {
        "slope.weight": [0.5]
    }


@pytest.mark.parametrize("kind", [nn.LSTM, nn.LSTMCell])
def test_an_lstm_has_its_gates_interleaved(kind, tmp_path):
    up, bias, lateral, xs = normal(12, 2), normal(12), normal(12, 3), normal(4, 5, 2)
    model = kind(2, 3, **CPU)
    load_chainer(model, saved(tmp_path, {"upward/W": up, "upward/b": bias, "lateral/W": lateral}))
    h, c, state = np.zeros((5, 3)), 0, None
    for x in xs:
        gates = x @ up.T + bias + h @ lateral.T
        a, i, f, o = (gates[:, k::4] for k in range(4))
        c = np.tanh(a) * sigmoid(i) + sigmoid(f) * c
        h = sigmoid(o) * np.tanh(c)
        x = ka.asarray(x, **CPU)
        state = model(x, state) if kind is nn.LSTMCell else model(x[None], state)[1]
    close(state[0].reshape(5, 3), h)


def lstm_step(p, h, c):
    c = sigmoid(p[1] + p[5]) * c + sigmoid(p[0] + p[4]) * np.tanh(p[2] + p[6])
    return sigmoid(p[3] + p[7]) * np.tanh(c), c


def gru_step(p, h, c):
    r, z = sigmoid(p[0] + p[3]), sigmoid(p[1] + p[4])
    return (1 - z) * np.tanh(p[2] + r * p[5]) + z * h, c


@pytest.mark.parametrize("directions", [1, 2])
@pytest.mark.parametrize(
    "kind, gates, step",
    [
        (nn.LSTM, 4, lstm_step),
        (nn.GRU, 3, gru_step),
        (nn.RNN, 1, lambda p, h, c: (np.tanh(sum(p)), c)),
    ],
)
def test_the_n_step_links(kind, gates, step, directions, tmp_path):
    arrays, x = {}, normal(4, 5, 2)
    values = x
    for layer in range(2):
        outputs = np.zeros((directions, 4, 5, 3))
        for backward in range(directions):
            ws = [normal(3, values.shape[-1] if j < gates else 3) for j in range(2 * gates)]
            bs, link = normal(2 * gates, 3), f"rnn/{layer * directions + backward}"
            for j in range(2 * gates):
                arrays |= {f"{link}/w{j}": ws[j], f"{link}/b{j}": bs[j]}
            h, c = np.zeros((5, 3)), 0
            for t in range(4)[:: -1 if backward else 1]:
                parts = [(values[t] if j < gates else h) @ w.T + bs[j] for j, w in enumerate(ws)]
                h, c = step(parts, h, c)
                outputs[backward, t] = h
        values = np.concatenate(outputs, -1)
    model = chain(rnn=kind(2, 3, 2, bidirectional=directions == 2, **CPU))
    load_chainer(model, saved(tmp_path, arrays))
    close(model.rnn(ka.asarray(x, **CPU))[0], values)


@pytest.mark.parametrize(
    "numbers",
    [[*range(12)], [0, *range(11, 0, -1)], [0, 1, *range(11, 1, -1)]],
    ids=["ChainList", "Sequential", "Sequential that starts with a function"],
)
def test_shapes_show_how_a_sequence_was_numbered(numbers, tmp_path):
    weights = [normal(n + 2, n + 1) for n in range(12)]
    layers = [x for n in range(12) for x in (nn.Linear(n + 1, n + 2, False, **CPU), nn.ReLU())]
    model = chain(body=nn.Sequential(*layers))
    arrays = {f"body/{n}/W": w for n, w in zip(numbers, weights, strict=True)}
    load_chainer(model, saved(tmp_path, arrays))
    assert list(state_of(model).values()) == [w.tolist() for w in weights]
    with pytest.raises(ValueError, match=r"loaded:\n  'body/0/W' has shape \(9,\)[^\n]*$"):
        load_chainer(model, saved(tmp_path, arrays | {"body/0/W": normal(9)}))


def test_a_sequence_that_fits_in_two_orders_is_refused(tmp_path):
    layers = [nn.Linear(1, 1, False, **CPU) for _ in range(3)]
    path = saved(tmp_path, {f"{n}/W": np.float32([[n]]) for n in range(3)})
    with pytest.raises(ValueError, match="more than one order.* as 0, 2, 1,"):
        load_chainer(nn.Sequential(*layers), path)
    load_chainer(nn.ModuleList(layers), path)
    assert [x.weight.item() for x in layers] == [0, 1, 2]
    for layer, number in zip(layers, "021", strict=True):
        load_chainer(layer, path, prefix=number)
    assert [x.weight.item() for x in layers] == [0, 2, 1]


def test_a_batch_norm_without_gamma_gets_ones(tmp_path):
    model = nn.BatchNorm1d(1, **CPU)
    nn.init.constant_(model.weight, 5)
    load_chainer(model, saved(tmp_path, {"beta": [2.0], "avg_mean": [3.0], "avg_var": [4.0]}))
    assert list(state_of(model).values()) == [[1], [2], [3], [4], 0]


LINEAR = {"fc/W": normal(2, 3), "fc/b": normal(2)}
LOADED = {"fc.weight": LINEAR["fc/W"].tolist(), "fc.bias": LINEAR["fc/b"].tolist()}


@pytest.mark.filterwarnings("error")
def test_a_snapshot_and_a_classifier(tmp_path):
    arrays = {f"updater/model:main/predictor/{name}": x for name, x in LINEAR.items()}
    arrays |= {
        "updater/optimizer:main/predictor/fc/W/v": normal(2, 3),
        "extensions/LogReport/_log": np.array("[]"),
        "updater/iterator:main/order": np.array(None),
    }
    bare, inner = (chain(fc=nn.Linear(3, 2, **CPU)) for _ in range(2))
    load_chainer(bare, saved(tmp_path, arrays))
    load_chainer(chain(predictor=inner), saved(tmp_path, arrays))
    assert state_of(bare) == state_of(inner) == LOADED


def test_one_of_several_models_is_chosen(tmp_path):
    arrays = {f"gen/{name}": x for name, x in LINEAR.items()} | {"gen2/fc/W": normal(2, 3)}
    model, path = chain(fc=nn.Linear(3, 2, **CPU)), saved(tmp_path, arrays, "updater/model:")
    with pytest.raises(ValueError, match="prefix=: 'updater/model:gen/', 'updater/model:gen2/'"):
        load_chainer(model, path)
    with pytest.raises(ValueError, match="no array's name starts with 'gen/'"):
        load_chainer(model, path, prefix="gen")
    load_chainer(model, path, prefix="updater/model:gen")
    assert state_of(model) == LOADED


@pytest.mark.parametrize(
    "change, message",
    [
        ({"fc/b": None}, "the file lacks 'fc/b'"),
        ({"cell/peep_i/W": normal(1, 1)}, "the module has no place for 'cell/peep_i/W'"),
        ({"cell/lateral/W": normal(3, 1)}, "has shape (3, 1), but the module takes (4, 1)"),
        ({"fc/W": np.array(None)}, "'fc/W' is not an array, as when a link has never been called"),
        ({"fc/b": np.array(["a", "b"])}, "'fc/b' holds <U1, not numbers"),
        ({"fc/b": np.zeros(2, "c8")}, "complex64"),
        ({"cell/U_r/W": normal(1, 1)}, "cell/ is an L.GRU"),
    ],
)
def test_a_file_that_does_not_fit_changes_nothing(change, message, tmp_path):
    model = chain(fc=nn.Linear(3, 2, **CPU), cell=nn.LSTMCell(1, 1, **CPU))
    cell = {
        "cell/upward/W": normal(4, 1),
        "cell/upward/b": normal(4),
        "cell/lateral/W": normal(4, 1),
    }
    arrays = {name: x for name, x in (LINEAR | cell | change).items() if x is not None}
    before = state_of(model)
    with pytest.raises(ValueError, match=re.escape(message)):
        load_chainer(model, saved(tmp_path, arrays))
    assert state_of(model) == before


def test_a_damaged_file_changes_nothing(tmp_path):
    model, path = chain(fc=nn.Linear(3, 2, **CPU)), tmp_path / "model.npz"
    np.savez(path, **LINEAR)
    before, whole = state_of(model), path.read_bytes()
    for content in (whole[:-30], whole.replace(LINEAR["fc/b"].tobytes(), bytes(8)), b""):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="Cannot load .*model.npz"):
            load_chainer(model, path)
    assert state_of(model) == before
