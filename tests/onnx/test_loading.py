"""Files, sound and not, and models that cannot run here."""

import os
import pickle
import re
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx_helpers import one_node, parsed, run
from runtime_helpers import run_script

import kelparray as ka
from kelparray.__main__ import main
from kelparray.onnx import UnsupportedError, backend, load
from kelparray.onnx._table import TABLE

rng = np.random.default_rng(0)
WEIGHT, X = rng.standard_normal((64, 32), "f4"), rng.standard_normal((3, 64), "f4")


def product(weight=WEIGHT):
    return parsed("g (float[n, 64] x) => (float[n, 32] y) { y = MatMul(x, w) }", w=weight)


def external(folder, location="weights.bin", **entries):
    folder.mkdir(exist_ok=True)
    (folder / "weights.bin").write_bytes(b"." * 8 + WEIGHT.tobytes())
    model = product()
    (tensor,) = model.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": 8, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_every_way_to_give_a_model(tmp_path, bank):
    onnx.save(product(), path := tmp_path / "model.onnx")
    for given in (path, str(path), path.read_bytes(), product(), external(tmp_path / "apart")):
        np.testing.assert_allclose(run(load(given, bank), bank, X), X @ WEIGHT, 1e-5, 1e-5)
    with pytest.raises(TypeError, match="not a list"):
        load([])


def test_nothing_imports_onnx_before_a_load():
    run_script(
        "import sys, kelparray as ka; ka.onnx.load; assert 'onnx' not in sys.modules\n"
        "sys.modules['onnx'] = None\n"
        "try: ka.onnx.load('model.onnx')\n"
        "except ImportError as error: assert '.[onnx]' in str(error)\n"
        "else: sys.exit(1)"
    )


def test_weights_stream_to_the_device(tmp_path, gpu):
    weight = np.ones((64, 2**18), "f4")
    onnx.save(product(weight), path := tmp_path / "model.onnx")
    load(product(), gpu)
    tracemalloc.start()
    with ka.track() as counts:
        model = load(path, gpu)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weight.nbytes / 3 and counts.upload_bytes == weight.nbytes
    assert model.w[-1, -3:].tolist() == [1, 1, 1]


def test_every_truncation_is_an_error():
    whole = product().SerializeToString()
    ends = {*range(200), *range(len(whole) - 40, len(whole)), *rng.integers(len(whole), size=50)}
    for end in ends:
        try:
            model = load(whole[:end])
        except ValueError as error:
            assert "truncated" in str(error) or "empty" in str(error)
        else:  # Only an opset that nothing uses is gone.
            np.testing.assert_array_equal(model.w.numpy(), WEIGHT)


def test_damage_never_gives_another_kind_of_error():
    model = parsed(
        """g (float[1, 1, 4, 4] x, bool c) => (float[n] y) {
            k = Constant<value = int64[1] {-1}>()
            h = Conv<strides = [1, 1], auto_pad = "VALID">(x, w)
            y = If(c) <then_branch = a () => (float[n] p) { p = Reshape(h, k) },
                       else_branch = b () => (float[n] q) { q = Cast<to = 1>(k) }>
        }""",
        w=np.ones((1, 1, 2, 2), "f4"),
    )
    whole = model.SerializeToString()
    for _ in range(1500):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] = rng.choice([rng.integers(256), rng.integers(20)])
        try:
            repr(load(bytes(damaged)))
        except ValueError as error:
            assert str(error).startswith("Cannot load the model"), bytes(damaged)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (b"<!DOCTYPE html><html>", "web page"),
        (pickle.dumps({}), "pickle"),
        (b"PK\3\4" + bytes(99), "not an ONNX model"),
        (b"\x08\x08\x3a\xff\xff\xff\xff\x7f", "34,359,738,367 bytes has only 0 left"),
    ],
)
def test_other_files_are_named(tmp_path, content, words):
    (path := tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(ValueError, match=words) as error:
        load(path)
    assert str(path) in str(error.value)


@pytest.mark.parametrize("shape", [(2**40, 32), (-64, -32), (64, 31), (2**62, 2**62, 0)])
@pytest.mark.parametrize("raw", [True, False])
def test_a_size_that_the_file_cannot_hold(shape, raw):
    model = product()
    if not raw:
        model.graph.initializer[0].CopyFrom(helper.make_tensor("w", 1, WEIGHT.shape, WEIGHT))
    model.graph.initializer[0].dims[:] = shape
    with pytest.raises(ValueError, match="tensor w has .*shape"):
        load(model.SerializeToString())


def test_a_huge_constant_is_not_made_at_load():
    model = load(parsed("g () => (float[a, b] y) { y = ConstantOfShape(s) }", s=[2**20, 2**20]))
    assert sum(x.nbytes for x in model.buffers()) == 0


def test_external_data_stays_in_the_folder(tmp_path):
    (outside := tmp_path / "outside.bin").write_bytes(b"." * 8 + WEIGHT.tobytes())
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "link").symlink_to(outside)
    for location in ("../outside.bin", outside, "link", "..\\outside.bin", "C:outside.bin", ""):
        with pytest.raises(ValueError, match="outside the model's folder"):
            load(external(tmp_path / "model", location))


def test_external_data_in_a_download_cache(tmp_path):
    blobs, snapshot = external(tmp_path / "blobs", "model.data").parent, tmp_path / "snapshot"
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to(blobs / "model.onnx")
    (snapshot / "model.data").symlink_to(blobs / "weights.bin")
    np.testing.assert_array_equal(load(snapshot / "model.onnx").w.numpy(), WEIGHT)


def test_bad_external_data(tmp_path):
    (tmp_path / "pointer").write_text("version https://git-lfs.github.com/spec/v1")
    os.mkdir(tmp_path / "folder")
    for entries, words in [
        ({"location": "gone"}, "missing"),
        ({"location": "pointer"}, "Git LFS"),
        ({"location": "folder"}, "not a file"),
        ({"offset": 9}, "truncated"),
        ({"offset": -1}, "not byte counts"),
        ({"length": 4}, "holds 4"),
    ]:
        with pytest.raises(ValueError, match=words):
            load(external(tmp_path, **entries))
    with pytest.raises(ValueError, match="Pass the model's path"):
        load(onnx.load(external(tmp_path), load_external_data=False))


LACKING = """g (float[2] x, string[1] s, bool c) => (float[2] y) {
    a = Frobnicate(x)
    b = Frobnicate(a)
    d = Pad<mode = "mirror">(b, x)
    e = Relu<leak = 1>(d)
    f = Cast<to = 17>(e)
    h = Neg(f)
    i = _Angle(x, x)
    y = If(c) <then_branch = t () => (float[2] p) { p = com.microsoft.Unheard(h) },
               else_branch = u () => (float[2] q) { q = Concat(h) }>
}"""


def test_all_that_is_missing_is_listed():
    with pytest.raises(UnsupportedError) as error:
        load(parsed(LACKING))
    assert error.value.missing == [
        "dtype string",
        "operator Concat without axis",
        "operator Frobnicate (2 times)",
        "operator Neg of dtype float8_e4m3fn",
        "operator Pad with mode='mirror'",
        "operator Relu with the attribute leak",
        "operator _Angle",
        "operator com.microsoft.Unheard",
    ]
    assert all(line in str(error.value) for line in error.value.missing)
    assert not backend.is_compatible(parsed(LACKING)) and backend.is_compatible(product())


@pytest.mark.parametrize(
    ("kind", "count", "settings", "words"),
    [
        ("Relu", 1, {"opset": 99}, "of opset 99"),
        ("Add", 2, {"opset": 6, "broadcast": 1}, "attribute broadcast"),
        ("BatchNormalization", 5, {"opset": 9, "outputs": 3}, "3 outputs"),
        ("Conv", 2, {"kernel_shape": [1] * 4}, "4 spatial axes"),
        ("LSTM", 3, {"activations": ["Swish"] * 3}, "activation Swish"),
        ("com.microsoft.Attention", 3, {"num_heads": 1, "do_rotary": 1}, "do_rotary=1"),
        ("com.microsoft.MatMulNBits", 5, {"K": 1, "N": 1, "block_size": 16}, "input g_idx"),
    ],
)
def test_a_setting_that_is_not_supported(kind, count, settings, words):
    with pytest.raises(UnsupportedError, match=words):
        load(one_node(kind, [X] * count, **settings)[0])


def test_the_manual_lists_the_operators():
    manual = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (?:The standard's operators|com.microsoft).*", manual, re.M)
    lacking, *contrib = (set(re.findall(r"`(\w+)`", row.partition(". ")[0])) for row in rows)
    standard = {x.name for x in onnx.defs.get_all_schemas() if not x.domain}
    assert standard - set(TABLE) - {"Constant", "Identity"} == lacking
    others = {name.rpartition(".")[2] for name in set(TABLE) - standard if name[0] != "_"}
    assert others == set.union(*contrib)


def test_functions_sparse_weights_and_unsorted_nodes():
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 18, "own": 1]>
        g (float[3] x) => (float[3] y) { y = own.Twice(h)   h = Add(x, w) }
        <domain: "own", opset_import: ["": 18]> Twice (a) => (b) { b = Add(a, a) }"""
    )
    values, places = helper.make_tensor("w", 1, [1], [5]), helper.make_tensor("i", 7, [1], [1])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [3]))
    assert load(model)([1, 2, 3]).tolist() == [2, 14, 6]
    with pytest.raises(ValueError, match="circle"):
        load(parsed("g (float x) => (float y) { y = Add(x, h)   h = Neg(y) }"))


def test_names_are_only_names():
    names = ["forward", "training", "__class__", "_hooks", "a.b/c", "../x", "input_names", "clear"]
    model, _ = one_node("Sum", [np.ones(2, "f4")] * 9, stored=range(1, 9))
    for i, name in enumerate(names):
        model.graph.initializer[i].name = model.graph.node[0].input[i + 1] = name
    model.graph.input[0].name = model.graph.node[0].input[0] = "self"
    module = load(model)
    assert module.eval()({"self": [1, 1]}).tolist() == [9, 9]
    assert list(module.state_dict()) == [
        *("forward_", "training_", "onnx__class__", "onnx_hooks", "a.b/c", "../x"),
        *("input_names_", "clear_"),
    ]


def test_the_command(tmp_path, capsys):
    model, path = product(), tmp_path / "model.onnx"
    model.graph.input[0].name = model.graph.node[0].input[0] = "x\033[2J"
    onnx.save(model, path)
    assert main(["onnx", str(path)]) == 0
    text = capsys.readouterr().out
    assert "x\\x1b[2J: float32 (n, 64)" in text and "1 MatMul\nUnsupported: none" in text
    onnx.save(parsed(LACKING), path)
    assert main(["onnx", str(path)]) == 1
    assert "operator Frobnicate (2 times)" in capsys.readouterr().out
    for bad in (tmp_path / "gone", tmp_path):
        assert main(["onnx", str(bad)]) == 1
        assert str(bad) in capsys.readouterr().err


def test_more_files_of_external_data_than_can_be_open(tmp_path):
    resource = pytest.importorskip("resource")
    weights = {f"w{i}": np.float32([i, 1]) for i in range(300)}
    model = parsed(f"g () => (float[2] y) {{ y = Sum({', '.join(weights)}) }}", **weights)
    apart = {"all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, **apart)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))  # The default on macOS.
    try:
        module = load(tmp_path / "model.onnx")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert module().tolist() == [sum(range(300)), 300]
