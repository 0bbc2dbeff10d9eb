"""The example that trains on photographs. On the host, since tests/data covers the kernels."""

import importlib
from pathlib import Path

import pytest

from kelparray import data


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    return importlib.import_module("photographs")


def test_it_learns_from_a_folder_and_accounts_for_it(example, capsys):
    assert example.main(["--quick", "--device", "cpu"]) > 0.9
    shown = capsys.readouterr().out
    assert "resident on cpu, 1." in shown and "768 on the device, 0 on the host" in shown


def test_it_takes_a_rec_file(example, tmp_path, capsys):
    folder = data.ImageFolder(example.made_up(tmp_path, 8))
    with data.RecordIOWriter(path := tmp_path / "train.rec") as writer:
        for number, label in enumerate(folder.labels):
            writer.write(folder.path(number).read_bytes(), label=label)
    example.main([str(path), "--quick", "--device", "cpu", "--stream", "--decode", "both"])
    assert "8 images of 2 classes; streaming" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="absent.rec"):
        example.main([str(tmp_path / "absent.rec"), "--device", "cpu"])
