"""A loader that is made again for each epoch must not repeat its order in silence."""

import numpy as np
import pytest
from loader_helpers import images, labels_of
from source_helpers import encode, picture, put

from kelparray import data
from kelparray.data import transforms as T

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


class Rows:
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]


def shuffled(dataset, **options):
    return data.Loader(dataset, 4, devices="cpu", shuffle=True, **options)


@pytest.fixture
def makers(tmp_path):
    x = np.arange(12)
    listed, own, source = x.tolist(), Rows(x.tolist()), data.Arrays(x)
    np.save(tmp_path / "x.npy", x)
    with data.RecordIOWriter(tmp_path / "x.rec") as writer:
        for number in range(4):
            put(tmp_path / f"{number}/a.png", encode(picture(4, 4)))
            writer.write(b"x", number)
    return {
        "array": lambda: x,
        "view": lambda: x[2:],
        "list": lambda: listed,
        "own": lambda: own,
        "remade": lambda: Rows(x),
        "arrays": lambda: data.Arrays(x / 2, x),
        "map": lambda: source.map(lambda v: v),
        "split": lambda: data.random_split(source, [8, 4])[0],
        "npy": lambda: data.Arrays(tmp_path / "x.npy"),
        "rec": lambda: data.RecordIO(tmp_path / "x.rec", raw=True),
        "folder": lambda: data.ImageFolder(tmp_path),
    }


@pytest.mark.parametrize(
    "kind",
    ["array", "view", "list", "own", "remade", "arrays", "map", "split", "npy", "rec", "folder"],
)
def test_a_repeat_warns_at_the_users_line(makers, kind):
    first = labels_of(shuffled(makers[kind]()))
    with pytest.warns(RuntimeWarning, match="repeats the order.*seed=None.*set_epoch") as caught:
        assert [batch[-1].tolist() for batch in shuffled(makers[kind]())] == first
    assert [warning.filename for warning in caught] == [__file__]


def test_repeated_random_transforms_warn():
    x = images(4)
    list(data.Loader(x, 4, devices="cpu", transform=T.RandomCrop(4)))
    with pytest.warns(RuntimeWarning, match="repeats the random transforms"):
        list(data.Loader(x, 4, devices="cpu", transform=T.RandomCrop(4)))


def test_the_remedies_are_silent():
    x = np.arange(40)
    once = shuffled(x)
    epochs = [labels_of(once) for _ in range(2)]
    assert labels_of(shuffled(x, seed=0)) == epochs[0] != labels_of(shuffled(x, seed=None))
    for epoch, expected in enumerate(epochs):
        again = shuffled(x)
        again.set_epoch(epoch)
        assert labels_of(again) == expected


def test_other_data_other_ranks_and_plain_orders_are_silent():
    x = np.arange(8)
    shuffled(x)  # It gives nothing, so nothing repeats it.
    loaders = [shuffled(part) for part in (x, x[:4], x[4:], *data.random_split(x, [4, 4]))]
    loaders += [shuffled(x, rank=rank, world_size=2) for rank in range(2)]
    loaders += [data.Loader(x, 4, devices="cpu") for _ in range(2)]
    assert all(map(labels_of, loaders))
    for start in range(5):  # Each may take the address of the one before.
        assert labels_of(shuffled(np.arange(start, start + 8)))
        assert labels_of(shuffled(list(range(start, start + 8))))
