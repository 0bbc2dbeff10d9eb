"""The device transforms, against plain NumPy."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from loader_helpers import both_modes, images, joined, numbered
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import kelparray as ka
from kelparray import data
from kelparray.data import transforms as T


def run(transform, x, device="cpu"):
    return transform(ka.asarray(x, device=device)).numpy()


def resized(x, height, width):
    """Bilinear, with pixel centres at halves, in float64."""
    for axis, new in ((-2, height), (-1, width)):
        old = x.shape[axis]
        places = (np.arange(new) + 0.5) * old / new - 0.5
        x = np.apply_along_axis(lambda v, p=places: np.interp(p, np.arange(len(v)), v), axis, x)
    return x


def corners(crops, padded):
    """Where in its padded image each crop comes from. It must come from somewhere."""
    found = []
    for crop, image in zip(crops, padded, strict=True):
        matches = (sliding_window_view(image, crop.shape)[0] == crop).all(axis=(2, 3, 4))
        found.append(tuple(np.argwhere(matches)[0]))
    return found


@pytest.mark.parametrize(
    ("transform", "dtype", "expected"),
    [
        (T.Convert(), "u1", lambda x: (x / 255).astype("f4")),
        (T.Convert("float16"), "u2", lambda x: (x / 65535).astype("f2")),
        (T.Convert(ka.float64), "u1", lambda x: x / 255),
        (T.Convert(scale=1), "u1", lambda x: x.astype("f4")),
        (T.Convert(scale=0.5), "i4", lambda x: x.astype("f4") / 2),
        (T.Convert(), "?", lambda x: x.astype("f4")),
        (T.Convert("int64"), "u1", lambda x: x.astype("i8")),
        (T.Normalize(100, 4), "f2", lambda x: (x - 100) / 4),
        (T.Normalize([0.5], [2]), "u1", lambda x: ((x / 255 - 0.5) / 2).astype("f4")),
    ],
    ids=lambda value: getattr(value, "__name__", None) or repr(value),
)
def test_convert_and_normalize(transform, dtype, expected):
    x = images(4).astype(dtype)
    assert_allclose(run(transform, x), expected(x), atol=1e-7, strict=True)


@pytest.mark.parametrize("shape", [(3, 8, 10), (20,)])
def test_normalize_by_channel(bank, shape):
    x = images(4, shape)
    mean, std = np.linspace(0.1, 0.9, shape[0]), np.linspace(0.5, 2, shape[0])
    expected = ((x.T / 255).swapaxes(-1, -2) - mean) / std
    got = run(T.Normalize(mean, std), x, bank)
    assert_allclose(got, expected.swapaxes(-1, -2).T, atol=3e-7)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_random_crop_reaches_every_corner_evenly(bank, mode):
    x = images(960, (2, 6, 19))
    crop = T.RandomCrop((6, 18), (1, 2, 0, 1), fill=7, padding_mode=mode)
    fill = {"constant_values": 7} if mode == "constant" else {}
    ka.manual_seed(0)
    found = corners(run(crop, x, bank), np.pad(x, [(0, 0), (0, 0), (2, 1), (1, 0)], mode, **fill))
    places, counts = np.unique(found, axis=0, return_counts=True)
    assert places.tolist() == [[row, column] for row in range(4) for column in range(3)]
    assert ((counts - 80) ** 2 / 80).sum() < 31.3  # One in a thousand, for 11 degrees of freedom.


def test_center_crop(bank):
    x = images(2, (3, 9, 10))
    assert_array_equal(run(T.CenterCrop((5, 7)), x, bank), x[..., 2:7, 2:9])
    padded = np.pad(x[..., 1:9], [(0, 0), (0, 0), (1, 2), (0, 0)])
    assert_array_equal(run(T.CenterCrop((12, 8)), x, bank), padded)


def test_flips_are_independent_and_follow_p(device):
    x = images(2000, (1, 3, 37))
    ka.manual_seed(0)
    got = run(T.Compose([T.RandomHorizontalFlip(0.25), T.RandomVerticalFlip()]), x, device)
    kinds = [x, x[..., ::-1], x[..., ::-1, :], x[..., ::-1, ::-1]]
    shares = [(got == kind).all(axis=(1, 2, 3)).mean() for kind in kinds]
    assert sum(shares) == pytest.approx(1)
    assert_allclose(shares, [0.375, 0.125, 0.375, 0.125], atol=0.035)


@pytest.mark.parametrize("size", [(5, 23), (16, 4), (8, 10), (1, 1)])
def test_resize(device, size):
    x = images(2)
    expected = resized(x.astype(float), *size)
    assert_allclose(run(T.Resize(size), x.astype("f4"), device), expected, atol=1e-4)
    rounded = run(T.Resize(size), x, device)
    assert rounded.dtype == np.uint8 and np.abs(rounded - expected).max() < 0.501
    assert_array_equal(rounded, run(T.Resize(size), x))


def test_resize_agrees_with_pytorch():
    torch = pytest.importorskip("torch")
    x = images(2, (3, 17, 30)).astype("f4")
    for size, shape in ((8, (8, 14)), ((40, 11), (40, 11))):
        expected = torch.nn.functional.interpolate(torch.from_numpy(x), shape, mode="bilinear")
        assert_allclose(run(T.Resize(size), x), expected, atol=1e-3)


def test_resize_of_extreme_integers():
    x = np.array([[[-(2**15), 2**15 - 1], [2**15 - 1, -(2**15)]]], np.int16)
    assert np.abs(run(T.Resize((7, 9)), x) - resized(x.astype(float), 7, 9)).max() < 0.55


@given(*[st.integers(1, 70)] * 4)
def test_nearest_takes_the_pixel_under_each_centre(height, width, new_height, new_width):
    x = np.arange(height * width).reshape(1, height, width)
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in ((height, new_height), (width, new_width))
    )
    got = run(T.Resize((new_height, new_width), "nearest"), x)
    assert_array_equal(got, x[:, rows][:, :, columns], strict=True)


def test_nearest_agrees_with_pytorch():
    torch = pytest.importorskip("torch")
    x = images(2, (3, 17, 31))
    for size in ((8, 16), (64, 11)):
        expected = torch.nn.functional.interpolate(torch.from_numpy(x), size, mode="nearest-exact")
        assert_array_equal(run(T.Resize(size, "nearest"), x), expected)


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f4"])
def test_nearest_and_a_flip_on_devices(device, dtype):
    x = (images(3, (6, 37)) % 3).astype(dtype)
    chain = [T.Resize((12, 111), "nearest"), T.RandomHorizontalFlip(1)]
    (got,) = joined(data.Loader(x, 3, devices=device, transform=chain))
    assert_array_equal(got, x.repeat(2, 1).repeat(3, 2)[..., ::-1], strict=True)


@both_modes
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i8"])
@pytest.mark.parametrize("shape", [(8, 10), (1, 8, 10), (5, 8, 10)])
def test_a_mask_that_shares_its_images_resize_keeps_its_labels(resident, dtype, shape):
    x, mask = images(6), (images(6, shape) // 128 * 20).astype(dtype)

    def epoch(resize):
        geometry = T.Compose([T.RandomCrop(7), lambda x: x, resize, T.RandomHorizontalFlip()])
        options = {"resident": resident, "transform": {0: geometry, 1: geometry}, "seed": 0}
        return joined(data.Loader(data.Arrays(x, mask), 4, devices="cpu", **options))

    pictures, masks = epoch(T.Resize(12))
    blocky, expected = epoch(T.Resize(12, "nearest"))
    assert_array_equal(masks, expected, strict=True)
    assert_array_equal(np.unique(masks), np.unique(mask))
    assert (pictures != blocky).any()


@both_modes
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("dtype", "before"),
    [
        *((dtype, T.Convert(scale=1)) for dtype in ("?", "u1", "i8")),
        ("i2", T.Normalize(0, 1)),
        ("u1", lambda x: x.astype("float32")),
        ("f4", T.Convert("int64")),
    ],
)
def test_a_converted_mask_keeps_its_labels(resident, dtype, before):
    mask = (images(4, (8, 10)) // 128 * 20).astype(dtype)
    options = {"resident": resident, "transform": {1: [before, T.Resize((16, 30))]}}
    _, got = joined(data.Loader(data.Arrays(images(4), mask), 4, devices="cpu", **options))
    assert_array_equal(got, mask.repeat(2, 1).repeat(3, 2))


def test_later_fields_that_are_pictures_blend():
    def second(field, resize):
        source = data.Arrays(images(2), field)
        return joined(data.Loader(source, 2, devices="cpu", transform={1: resize}))[1]

    grey, resize = images(2, (8, 10)), T.Resize(12)
    assert_array_equal(second(grey / 2, resize), run(resize, grey / 2))
    assert_array_equal(second(grey, T.Resize(12, "bilinear")), run(resize, grey))
    with pytest.warns(RuntimeWarning, match='field 1.*interpolation="nearest"'):
        assert_array_equal(second(images(2), resize), run(resize, images(2)))
    chain = T.Compose([T.Convert(), resize])
    with pytest.warns(RuntimeWarning, match="field 1, of uint8"):
        assert_array_equal(second(images(2), chain), run(chain, images(2)))


SPATIAL = [
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomCrop(3, 2),
    T.CenterCrop(6),
    T.Resize(6),
    T.Resize(6, "nearest"),
]


@pytest.mark.parametrize("transform", SPATIAL, ids=repr)
@pytest.mark.parametrize(
    "shape",
    [(8, 10, 1), (8, 10, 3), (8, 8, 4), (2, 8, 10, 3)]
    + [(8, 4, 3), (8, 1, 3), (2, 8, 3), (2, 2, 3), (4, 4, 3), (8, 2, 4)],
)
def test_channels_last_is_refused_with_the_remedy(transform, shape):
    x = images(4, shape)
    for before in ([], [T.Convert()], [lambda x: x]):
        with pytest.raises(ValueError, match=r"channels-last.*ToCHW\(\)"):
            list(data.Loader(x, 4, devices="cpu", transform=[*before, transform]))
    with pytest.raises(ValueError, match="channels-last"):
        transform(x)
    fixed, expected = (
        joined(data.Loader(values, 4, devices="cpu", transform=chain, seed=0))[0]
        for values, chain in ((x, [T.ToCHW(), transform]), (np.moveaxis(x, -1, -3), transform))
    )
    assert_array_equal(fixed, expected, strict=True)


@pytest.mark.parametrize("transform", SPATIAL, ids=repr)
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_one_channels_last_image_is_refused(transform, channels):
    image = images(8, (8, channels))
    for before in ([], [T.Convert()], [lambda x: x]):
        chain = T.Compose([*before, transform])
        chain(image[:2])
        with pytest.raises(ValueError, match=r"one channels-last.*image\[None\]"):
            chain(image)
    assert len(T.Compose([T.ToCHW(0), transform])(image)) == 8
    assert len(joined(data.Loader(image, 8, devices="cpu", transform=transform, seed=0))[0]) == 8


@pytest.mark.parametrize(
    "shape", [(3, 8, 3), (1, 8, 3), (4, 8, 3), (3, 3, 4), (3, 2, 2), (16, 3, 3), (16, 4, 4), (2, 3)]
)
def test_small_samples_that_may_be_channels_first_are_taken_so(shape):
    x = images(6, shape)
    assert_array_equal(run(T.RandomHorizontalFlip(1), x), x[..., ::-1])


@pytest.mark.parametrize("dtype", ["?", "u1"])
def test_to_chw_shares_the_kernel(device, dtype):
    x = (images(5, (9, 37, 3)) // 100).astype(dtype)
    chain = [T.ToCHW(), T.RandomHorizontalFlip(1), T.Convert(scale=1), T.Normalize([0, 1, 2], 2)]
    loader = data.Loader(x, 5, devices=device, transform=chain, resident=False)
    with ka.track() as counts:
        ((got,),) = loader
    expected = ((x[:, :, ::-1] - np.arange(3)) / 2).transpose(0, 3, 1, 2)
    assert_array_equal(got.numpy(), expected)
    assert counts.launches == 1 or device == "cpu"


def test_narrow_channels_first_samples():
    x, flip = images(2, (6, 8, 10)), T.RandomHorizontalFlip(1)
    narrowed = T.Compose([T.CenterCrop((8, 2)), lambda x: x, flip])
    assert_array_equal(run(narrowed, x), x[..., [5, 4]])
    assert_array_equal(run(T.Compose([T.ToCHW(0), flip]), x[..., :3]), x[..., 2::-1])


def test_a_resize_pickled_without_its_interpolation_blends():
    old = object.__new__(T.Resize)
    vars(old).update(_options={"size": 4}, _pipelines={}, _size=(4, 4), _keeps_proportions=True)
    assert_array_equal(run(old, images(2)), run(T.Resize(4, "bilinear"), images(2)))


SIZES = st.tuples(st.integers(2, 12), st.integers(2, 12))
GEOMETRY = st.one_of(
    st.builds(T.CenterCrop, SIZES),
    st.builds(T.Resize, SIZES, st.sampled_from(["bilinear", "nearest"])),
    st.builds(
        T.RandomCrop,
        st.integers(2, 4),
        st.just(1),
        padding_mode=st.sampled_from(["edge", "constant", "reflect"]),
    ),
    st.builds(T.RandomHorizontalFlip),
    st.builds(T.RandomVerticalFlip),
)


@settings(max_examples=60)
@given(st.lists(st.one_of(GEOMETRY, st.just(T.Normalize([0.1, 0.2, 0.3], 2))), max_size=5))
def test_fusing_changes_nothing(chain):
    def epoch(transform):
        return joined(data.Loader(images(5), 3, devices="cpu", transform=transform))[0]

    apart = [step for transform in chain for step in (transform, lambda x: x)]
    assert_array_equal(epoch(chain), epoch(apart), strict=True)


def test_a_chain_is_one_kernel_for_any_sizes(family):
    def chain(size):
        steps = [T.Resize(size + 4), T.RandomCrop(size, 2), T.RandomHorizontalFlip()]
        return T.Compose([*steps, T.Normalize([0.1, 0.2, size / 100], 0.5)])

    chain(10)(ka.asarray(images(4), device=family))
    x = ka.asarray(images(5, (3, 20, 24)), device=family)
    ka.manual_seed(1)
    with ka.track() as counts:
        y = chain(16)(x)
    assert (counts.launches, counts.compiles, counts.uploads) == (1, 0, 0)
    ka.manual_seed(1)
    assert_allclose(y.numpy(), chain(16)(x.numpy()).numpy(), atol=1e-6)


@both_modes
def test_other_fields_get_the_same_choices(bank, resident):
    x = images(12)
    geometry = [T.RandomCrop(8, 2), T.RandomHorizontalFlip()]
    transform = {0: [T.Convert(scale=1), *geometry], 1: geometry, 2: lambda y: y + 1}
    source = data.Arrays(x, x[:, 0] > 99, np.arange(12))
    loader = data.Loader(source, 5, devices=bank, resident=resident, transform=transform)
    pictures, masks, labels = joined(loader)
    assert_array_equal(masks, pictures[:, 0] > 99, strict=True)
    assert labels.tolist() == list(range(1, 13)) and masks.any()


@both_modes
def test_functions_between_transforms_keep_each_samples_choices(resident):
    def epoch(*between):
        transform = [T.RandomCrop(6), *between, T.RandomHorizontalFlip()]
        options = {"shuffle": True, "resident": resident, "transform": transform}
        return joined(data.Loader(numbered(20), 8, devices="cpu", **options))[0]

    assert_array_equal(epoch(lambda x: 255 - x), 255 - epoch())
    with pytest.raises(TypeError, match="a row for each"):
        epoch(lambda x: x[:1])


def test_calls_on_views_and_empty_batches():
    x = images(6)
    flip = T.Compose([T.RandomHorizontalFlip(1), T.Convert(scale=1)])
    view = ka.asarray(x)[::2].transpose(0, 1, 3, 2)
    assert_array_equal(flip(view).numpy(), x[::2].transpose(0, 1, 3, 2)[..., ::-1])
    assert_allclose(T.Convert()(view).numpy(), view.numpy() / 255, atol=1e-7)
    assert_array_equal(run(T.RandomHorizontalFlip(0), x), x)
    assert flip(x[:0]).shape == (0, 3, 8, 10)
    assert_array_equal(run(pickle.loads(pickle.dumps(flip)), x), x[..., ::-1])


def test_a_gradient_is_refused_rather_than_lost():
    x = ka.asarray(images(2) / 255).requires_grad_()
    with pytest.raises(NotImplementedError, match="transform has no gradient"):
        T.Normalize(0.5, 2)(x)


def test_a_captured_transform_makes_new_choices(bank):
    x = ka.asarray(images(16), device=bank)
    crop = T.RandomCrop(8, 2)
    captured = ka.capture(lambda x: crop(x))
    ka.manual_seed(0)
    expected = [crop(x).numpy() for _ in range(4)]
    ka.manual_seed(0)
    assert_array_equal([captured(x).numpy() for _ in range(4)], expected)
    assert (expected[2] != expected[3]).any()


@pytest.mark.parametrize(
    ("make", "kind", "message"),
    [
        (lambda: T.RandomCrop(0), ValueError, "size must be"),
        (lambda: T.RandomCrop(2, (1, 2, 3)), ValueError, "padding must be"),
        (lambda: T.RandomCrop(2, padding_mode="wrap"), ValueError, "padding_mode"),
        (lambda: T.RandomCrop(11, 1), ValueError, "larger than the padded"),
        (lambda: T.RandomCrop(4, 8, padding_mode="reflect"), ValueError, "too small to reflect"),
        (lambda: T.RandomCrop(4, 1, fill=-1), ValueError, "cannot hold the fill"),
        (lambda: T.Resize(2.5), ValueError, "size must be"),
        (lambda: T.Compose([T.Convert("int64"), T.Resize(4)]), TypeError, "Convert"),
        (lambda: T.Resize(4, "cubic"), ValueError, "interpolation must be"),
        (lambda: T.ToCHW(), ValueError, "channels-first already"),
        (lambda: T.ToCHW(1), ValueError, "channel_axis must be"),
        (lambda: T.Compose([lambda x: x[:, 0], T.ToCHW()]), ValueError, "do not need it"),
        (lambda: T.RandomHorizontalFlip(2), ValueError, "probability"),
        (lambda: T.Normalize(0, 0), ValueError, "no std may be zero"),
        (lambda: T.Normalize([0, 0], [1, 1, 1]), ValueError, "every channel"),
        (lambda: T.Normalize([0, 0], 1), ValueError, r"2 channels.*\(3, 8, 10\)"),
        (lambda: T.Normalize(123.7, 58.4), ValueError, r"Convert\(scale=1\)"),
        (lambda: T.Compose([lambda x: x[:, 0, 0], T.CenterCrop(2)]), ValueError, "a height"),
    ],
)
def test_bad_transforms(make, kind, message):
    with pytest.raises(kind, match=message):
        make()(images(2))


def test_a_subclass_with_its_own_call_is_called():
    class Doubled(data.transforms.Convert):
        def __call__(self, batch):
            return super().__call__(batch) * 2

    source = data.Arrays(np.full((2, 3), 255, np.uint8))
    ((x,),) = data.Loader(source, 2, devices="cpu", transform=Doubled())
    assert x.tolist() == [[2] * 3] * 2
