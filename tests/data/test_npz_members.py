"""Archives as people save them: with names, notes and several splits beside the numbers."""

import zipfile

import numpy as np
import pytest
from loader_helpers import joined
from source_helpers import assert_same

import kelparray as ka
from kelparray import data

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
X, Y = np.arange(12, dtype=np.float32).reshape(4, 3), np.arange(4)
NAMES = np.array(["cat", "dog", "cat", "eel"])


@pytest.fixture(params=[np.savez, np.savez_compressed])
def save(request, tmp_path):
    return lambda **arrays: request.param(tmp_path / "a.npz", **arrays) or tmp_path / "a.npz"


@pytest.mark.parametrize(
    "note",
    [NAMES[:2], np.array([b"raw"]), "title", {"k": 1}, np.array(["2020-01-01"], "M8[D]"), None],
    ids=["classes", "bytes", "string", "pickle", "dates", "text file"],
)
def test_notes_are_left_out_with_a_warning(save, note):
    path = save(x=X, y=Y) if note is None else save(x=X, note=note, y=Y)
    if note is None:
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("note", "Made on Tuesday.")
    with pytest.warns(RuntimeWarning, match="a.npz: left out 'note'.*members="):
        assert {k: v.tolist() for k, v in ka.load(path).items()} == {
            "x": X.tolist(),
            "y": Y.tolist(),
        }
    with pytest.warns(RuntimeWarning, match="a.npz: left out 'note'.*members="):
        assert_same(data.Arrays(path)[2], (X[2], Y[2]))
    assert list(ka.load(path, members=["y", "x"])) == ["y", "x"]
    assert_same(data.Arrays(path, members=["y", "x"])[2], (Y[2], X[2]))


def test_text_for_each_sample_reaches_map_but_not_a_device(save):
    source = data.Arrays(save(x=X, names=NAMES))
    labelled = source.map(lambda x, name: name == "cat")
    assert_same(joined(data.Loader(labelled, 4, devices="cpu")), [NAMES == "cat"])
    with pytest.warns(RuntimeWarning, match="left out 'names'"):
        assert_same(joined(data.Loader(source[1:], 4, devices="cpu")), [X[1:]])
    with pytest.warns(RuntimeWarning, match="left out 'names'"):
        assert_same([x.numpy() for x in data.load(source, "cpu")], [X])


def test_train_and_test_in_one_file(save):
    path = save(x_test=X[3:], x_train=X[:3], y_train=Y[:3], y_test=Y[3:])
    with pytest.raises(ValueError, match=r"x_test\] has 1.*members="):
        data.Arrays(path)
    train = data.Arrays(path, members=("x_train", "y_train"))
    assert_same(joined(data.Loader(train, 2, devices="cpu")), [X[:3], Y[:3]])
    assert_same(data.Arrays(path, [7], members="x_test")[0], (X[3], np.int64(7)))


def test_members_of_a_safetensors_file(tmp_path):
    ka.save(path := tmp_path / "a.safetensors", {"x": X, "y": Y})
    assert {name: x.tolist() for name, x in ka.load(path, members="y").items()} == {"y": [*Y]}
    with pytest.raises(ValueError, match="no array named 'z'"):
        ka.load(path, members="z")


@pytest.mark.parametrize("read", [ka.load, data.Arrays])
def test_bad_choices(save, read, tmp_path):
    path = save(x=X, note={"k": 1})
    with pytest.raises(ValueError, match=r"a.npz.*no array named 'z', only \['x', 'note'\]"):
        read(path, members=["x", "z"])
    with pytest.raises(ValueError, match="note.*never loaded"):
        read(path, members="note")
    for wrong in ([], 0, [0]):
        with pytest.raises(TypeError, match="members must be"):
            read(path, members=wrong)
    np.save(tmp_path / "a.npy", X)
    with pytest.raises(ValueError, match="members="):
        read(tmp_path / "a.npy", members="x")


@pytest.mark.parametrize("read", [ka.load, data.Arrays])
def test_a_damaged_array_is_not_taken_for_a_note(save, read):
    path = save(x=X, y=Y)
    path.write_bytes(b"y.nqy".join(path.read_bytes().rsplit(b"y.npy", 1)))
    with pytest.raises(ValueError, match="corrupt"):
        read(path)
