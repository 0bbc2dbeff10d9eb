import hashlib
import json
import os
import shutil
import struct

import numpy as np
import pytest
from source_helpers import MXNET_FILES, assert_same, chw, encode, picture, put, read_batch

from kelparray import data
from kelparray.data._formats import framing as _framing

EXPECTED = json.loads((MXNET_FILES / "expected.json").read_text())["files"]
with_and_without_index = pytest.mark.parametrize("index", [True, False])


@pytest.fixture
def single(tmp_path):
    shutil.copy(MXNET_FILES / "single.idx", tmp_path)
    return put(tmp_path / "single.rec", (MXNET_FILES / "single.rec").read_bytes())


def unreadable(source):
    failed = []
    for index in range(len(source)):
        try:
            source[index]
        except data.DataError as error:
            assert f"single.rec, record {index} " in str(error)
            assert error.record == index and error.path.endswith("single.rec")
            failed.append(index)
    return failed


@with_and_without_index
@pytest.mark.parametrize("name", list(EXPECTED))
def test_records_match_mxnet(name, index):
    source = data.RecordIO(MXNET_FILES / name, raw=True, index=index)
    for (payload, label), expected in zip(source, EXPECTED[name], strict=True):
        assert hashlib.sha256(payload).hexdigest() == expected["payload_sha256"]
        assert_same([label], [np.float32(expected["label"])])


@pytest.mark.parametrize("name", ["single.rec", "multi22.rec"])
def test_images_match_mxnet(name):
    for (image, _), expected in zip(data.RecordIO(MXNET_FILES / name), EXPECTED[name], strict=True):
        assert image.dtype == np.uint8 and image.shape == (3, *expected["shape_hwc"][:2])
        np.testing.assert_allclose(image.mean((1, 2)), expected["mean_rgb"], atol=1)


def test_label_width_is_inferred():
    (images, labels), _ = read_batch(data.RecordIO(MXNET_FILES / "multi22.rec", (8, 6)), range(6))
    assert images.shape == (6, 3, 8, 6)
    assert labels.tolist() == [record["label"] for record in EXPECTED["multi22.rec"]]


def test_mixed_sizes_are_not_skipped_as_bad(single):
    with pytest.raises(ValueError, match=r"record 1 .*\[3, 17, 23\].*size=") as caught:
        read_batch(data.RecordIO(single), range(3), skip=True)
    assert not isinstance(caught.value, data.DataError)


def test_integer_labels(single):
    assert_same([data.RecordIO(single, label_dtype="int64")[2][1]], [np.int64(2)])
    with pytest.raises(data.DataError, match="does not fit label_dtype"):
        data.RecordIO(MXNET_FILES / "multi22.rec", label_dtype=int)[0]


@pytest.mark.parametrize("name", list(EXPECTED))
def test_writer_gives_the_bytes_that_mxnet_does(name, tmp_path):
    source = data.RecordIO(MXNET_FILES / name, header=False)
    with data.RecordIOWriter(tmp_path / name) as writer:
        for (record,), expected in zip(source, EXPECTED[name], strict=True):
            if expected["id"] == expected["key"] and not expected["flag"]:
                writer.write(record[24:], expected["label"], key=expected["key"])
            else:
                writer.write_record(record, key=expected["key"])
    for file in (name, name.replace(".rec", ".idx")):
        assert (tmp_path / file).read_bytes() == (MXNET_FILES / file).read_bytes()


def test_written_images_and_large_records_read_back(tmp_path):
    image = chw(picture())
    large = np.random.default_rng(0).bytes(300_000) + _framing.MAGIC + b"end"
    with data.RecordIOWriter(tmp_path / "données.rec") as writer:
        writer.write_image(image, [1, 2.5], format="png")
        writer.write_image(image[0], 3)
        writer.write(large)
    source = data.RecordIO(tmp_path / "données.rec")
    assert_same(source[0], (image, np.float32([1, 2.5])))
    np.testing.assert_allclose(source[1][0], image[[0, 0, 0]].astype(int), atol=4)
    assert data.RecordIO(tmp_path / "données.rec", raw=True)[2][0].tobytes() == large


def test_failed_writer_keeps_the_old_files(single):
    before = {path: path.read_bytes() for path in single.parent.iterdir()}
    with pytest.raises(KeyError), data.RecordIOWriter(single) as writer:
        writer.write(b"new")
        raise KeyError
    with pytest.warns(UserWarning, match="close"):
        data.RecordIOWriter(single).write(b"new")
    assert {path: path.read_bytes() for path in single.parent.iterdir()} == before


def test_writer_refuses_what_it_would_garble(tmp_path):
    with data.RecordIOWriter(tmp_path / "a.rec") as writer:
        writer.write(b"kept", key=4)
        for label in (2**24 + 1, 1e300, "cat", [], [[1]]):
            with pytest.raises(ValueError, match="label"):
                writer.write(b"", label)
        with pytest.raises(ValueError, match="already"):
            writer.write(b"", key=4)
        with pytest.raises(TypeError, match="write_image"):
            writer.write(picture())
        with pytest.raises(ValueError, match="transpose"):
            writer.write_image(picture())
    with pytest.raises(ValueError, match="closed"):
        writer.write(b"")
    assert (tmp_path / "a.idx").read_text() == "4\t0\n"


@with_and_without_index
@pytest.mark.parametrize("zero_first", [True, False])
@pytest.mark.parametrize("stated_end", [5, 4.5, 5.5])  # Large files round it to a float32.
def test_insightface(tmp_path, index, zero_first, stated_end):
    zero = [(0, b"", [stated_end, 7])]
    images = [(key, encode(picture(seed=key)), [key // 3, 1]) for key in (1, 2, 3)]
    images.append((4, encode(picture(seed=4)), 1))
    ranges = [(5, b"", [1, 3]), (6, b"", [3, 5])]
    with data.RecordIOWriter(tmp_path / "faces.rec") as writer:
        for key, payload, label in zero + images + ranges if zero_first else images + zero + ranges:
            writer.write(payload, label, key=key)
    source = data.RecordIO(tmp_path / "faces.rec", index=index)
    expected = np.stack([chw(picture(seed=key)) for key in (1, 2, 3, 4)]), np.int64([0, 0, 1, 1])
    assert_same(read_batch(source, range(len(source)))[0], expected)


@with_and_without_index
@pytest.mark.parametrize("payloads", [[b"x"] * 8, [b""] * 8, [b""] + [b"x"] * 7])
def test_two_labels_alone_are_not_insightface(tmp_path, index, payloads):
    with data.RecordIOWriter(tmp_path / "a.rec") as writer:
        for payload in payloads:
            writer.write(payload, [3, 5])
    source = data.RecordIO(tmp_path / "a.rec", raw=True, index=index)
    assert [label.tolist() for _, label in source] == [[3, 5]] * 8


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-le"),
    "utf-16, big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "cp1252": lambda text: text.encode("cp1252"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \t\n")).encode(),
    "spaces": lambda text: text.replace("\t", " \t ").replace("\n", "\t\n").rstrip().encode(),
    "reordered": lambda text: "\n".join(text.splitlines()[::-1]).encode(),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_list_and_index_as_people_save_them(single, save):
    keys = [record["key"] for record in EXPECTED["single.rec"]]
    text = "".join(f"{key}\t{key}\t{2**24 + 1}\tmy café/{key}.jpg\n" for key in [*keys, 999])
    labels = put(single.with_suffix(".lst"), save(text))
    put(single.with_suffix(".idx"), save((MXNET_FILES / "single.idx").read_text()))
    source = data.RecordIO(single, labels=labels, label_dtype=np.int64)
    assert [label.tolist() for _, label in source] == [[key, 2**24 + 1] for key in keys]


def test_list_with_one_label_gives_scalars_and_names_missing_ids(single):
    source = data.RecordIO(single, labels=put(single.with_suffix(".lst"), b"# A\n7.0\t2.5\ta"))
    assert_same([source[0][1]], [np.float32(2.5)])
    with pytest.raises(data.DataError, match=r"id, 0, is not in .*single\.lst"):
        source[1]


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        (".lst", "1\t1\ta\n\n2\t0,5\tb", "line 3.*'0,5' is not a number"),
        (".lst", "1\t1\t2", "must be a path"),
        (".lst", "1,1,a.jpg", "tabs"),
        (".lst", "id\tlabel\tpath", "header row"),
        (".lst", "1\t1\ta\n1\t2\tb", "listed twice"),
        (".lst", "", "empty"),
        (".idx", "7\t0\n8", "line 2.*index=False"),
        (".lst", "1.5\t1\ta", "not an integer"),
        (".idx", "", "empty"),
        (".idx", "#DIV/0!\t0\n0\t720", "line 1"),
        (".idx", "7\t-4", "no record can start"),
        (".idx", f"7\t{2**70}", "two integers"),
        (".idx", "7\t0\n8\t0", "listed twice"),
    ],
)
def test_bad_text_files(single, suffix, text, message):
    path = put(single.with_suffix(suffix), text.encode())
    with pytest.raises(data.DataError, match=f"single{suffix}.*{message}"):
        data.RecordIO(single, labels=path if suffix == ".lst" else None)


def test_short_index_warns(single):
    put(single.with_suffix(".idx"), b"7\t0\n")
    with pytest.warns(UserWarning, match="index=False"):
        assert len(data.RecordIO(single)) == 1


@with_and_without_index
@pytest.mark.parametrize(
    ("offset", "damage"),
    [
        (852, b"\0\0\0\0"),
        (856, struct.pack("<I", 2**29 - 1)),
        (856, struct.pack("<I", 1000)),
        (860, struct.pack("<I", 2**32 - 1)),
        (884, b"junk"),
    ],
    ids=["magic", "absurd length", "long length", "label count", "payload"],
)
def test_damage_costs_one_record(single, index, offset, damage):
    with open(single, "r+b") as file:
        file.seek(offset)
        file.write(damage)
    source = data.RecordIO(single, 8, index=index)
    assert len(source) == 10 and unreadable(source) == [2]
    (_, labels), failures = read_batch(source, [3, 2, 0], skip=True)
    assert list(failures) == [1] and failures[1].record == 2
    assert labels[[0, 2]].tolist() == [EXPECTED["single.rec"][i]["label"] for i in (3, 0)]


def test_truncated_file(single):
    os.truncate(single, 3600)
    assert unreadable(data.RecordIO(single)) == [8, 9]
    assert unreadable(data.RecordIO(single, index=False)) == [8]


def test_other_formats(tmp_path):
    with pytest.raises(data.DataError, match="not a RecordIO file"):
        data.RecordIO(put(tmp_path / "a.rec", b"<html>Not found</html>"))
    with data.RecordIOWriter(tmp_path / "b.rec") as writer:
        writer.write_record(b"a protobuf message, with no image header")
    with pytest.raises(data.DataError, match="header=False"):
        data.RecordIO(tmp_path / "b.rec")[0]


def test_reading_without_pread(single, monkeypatch):
    expected = data.RecordIO(single)[4]
    monkeypatch.delattr(os, "pread", raising=False)
    assert_same(data.RecordIO(single, index=False)[4], expected)
