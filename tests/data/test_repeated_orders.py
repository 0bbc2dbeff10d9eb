"""A loader that is made again for each epoch must not repeat its order in silence."""

import functools
import io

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


class Holder:
    """Samples that `read` makes of whatever is held."""

    __slots__ = ("read", "held")

    def __init__(self, read, *held):
        self.read, self.held = read, held

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return self.read(index, *self.held)


class Scaled(data.Arrays):
    def __init__(self, array, scale):
        super().__init__(array)
        self.scale = scale

    def __getitem__(self, index):
        return super().__getitem__(index)[0] * self.scale


def warns_only_of_the_same(make):
    """`make(0)` and `make(1)` are different data."""
    for which in (0, 1):
        list(shuffled(make(which)))
    with pytest.warns(RuntimeWarning, match="repeats the order"):
        list(shuffled(make(0)))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_members_of_one_archive_are_different_data(tmp_path, save):
    save(tmp_path / "a.npz", x0=np.arange(8), x1=-np.arange(8), y=np.ones(8))
    warns_only_of_the_same(lambda n: data.Arrays(tmp_path / "a.npz", members=[f"x{n}", "y"]))


def test_indexes_of_one_record_file_are_different_data(tmp_path):
    with data.RecordIOWriter(tmp_path / "x.rec") as writer:
        for number in range(8):
            writer.write(b"x", number)
    lines = (tmp_path / "x.idx").read_text().splitlines(keepends=True)
    for n in (0, 1):
        (tmp_path / f"{n}.idx").write_text("".join(lines[:n] + lines[n + 1 :]))
    warns_only_of_the_same(
        lambda n: data.RecordIO(tmp_path / "x.rec", raw=True, index=tmp_path / f"{n}.idx")
    )


WRAPPERS = {
    "shared labels": lambda xs, y, n: data.Arrays(xs[n], y),
    "computed": lambda xs, y, n: data.Arrays(xs[n] / 2, y),
    "tuple": lambda xs, y, n: Holder(lambda i, x, y: (x[i], y[i]), xs[n], y),
    "dict": lambda xs, y, n: Holder(lambda i, d: d["x"][i], {"x": xs[n], "y": y}),
    "nested": lambda xs, y, n: Rows(Rows(xs[n])),
    "source": lambda xs, y, n: Rows(data.Arrays(xs[n], y)),
    "indices": lambda xs, y, n: Holder(lambda i, x, at: x[at[i]], xs, [n] * 40),
    "setting": lambda xs, y, n: Holder(lambda i, x, row: x[row, i], xs, n),
    "subclass": lambda xs, y, n: Scaled(y, n),
    "closure": lambda xs, y, n: data.Arrays(y).map(lambda i: xs[n, i]),
    "partial": lambda xs, y, n: data.Arrays(y).map(functools.partial(np.take, xs[n])),
}


@pytest.mark.parametrize("kind", WRAPPERS)
def test_a_wrapper_made_again_is_known_by_all_that_it_holds(kind):
    xs, y = np.arange(16).reshape(2, 8), np.arange(8)
    warns_only_of_the_same(lambda n: WRAPPERS[kind](xs, y, n))


def test_pytorchs_wrappers_made_again():
    torch = pytest.importorskip("torch")
    sets, xs, y = torch.utils.data, np.arange(80).reshape(2, 40), torch.arange(40)
    warns_only_of_the_same(lambda n: sets.TensorDataset(torch.from_numpy(xs[n]), y))
    warns_only_of_the_same(lambda n: sets.Subset(sets.TensorDataset(y), list(range(n, 40, 2))))
    warns_only_of_the_same(lambda n: sets.ConcatDataset([Rows(xs[n]), Rows(xs[n])]))


def test_large_arrays_that_differ_in_one_place_are_different_data():
    xs, y = np.zeros((2, 8, 2**20)), np.arange(8)
    xs[1, 3, 12345] = 1
    warns_only_of_the_same(lambda n: data.Arrays(xs[n], y).map(lambda x, y: y))


def test_new_data_in_the_same_place_is_silent(tmp_path):
    x, y = np.arange(8), np.arange(8)
    for n in range(3):
        x += 1
        np.save(tmp_path / "x.npy", np.zeros((8, n + 1)))
        list(shuffled(x))
        list(shuffled(data.Arrays(tmp_path / "x.npy")))
        list(shuffled(Holder(lambda i, y, file: file.getvalue(), y, io.BytesIO(bytes([n])))))


def test_a_dataset_that_changes_as_it_is_read_is_still_itself():
    reads = []
    dataset = Holder(lambda i, reads: reads.append(i) or i, reads)
    list(shuffled(wrapper := Rows(dataset)))
    with pytest.warns(RuntimeWarning, match="repeats the order"):
        list(shuffled(wrapper))
