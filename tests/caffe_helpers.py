"""Writing Caffe's files, and its layers' arithmetic in plain NumPy."""

import math

import numpy as np
from google.protobuf import text_format

from kelparray.onnx._caffe.schema import NetMessage

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype("f4")


def layer(kind, settings="", bottoms="data", tops="y", name=None, more=""):
    """A layer's text. `settings` go in the message of its type."""
    field = {"InnerProduct": "inner_product", "BatchNorm": "batch_norm"}.get(kind, kind.lower())
    lines = [f'name: "{name or (tops or kind).split()[0]}"', f'type: "{kind}"', more]
    lines += [f'bottom: "{x}"' for x in bottoms.split()] + [f'top: "{x}"' for x in tops.split()]
    lines += [f"{field}_param {{ {settings} }}"] * bool(settings)
    return "layer {\n  " + "\n  ".join(filter(None, lines)) + "\n}\n"


def declared(shape, name="data"):
    return f'input: "{name}"\ninput_shape {{ dim: {list(shape)} }}\n'


def save(folder, text, weights=None, stored=None):
    """The paths of a .caffemodel and a prototxt. The first has the layers of `stored`, if given.

    Weights of the old format's layers get its four axes.
    """
    net = text_format.Parse(stored or text, NetMessage(), allow_unknown_field=True)
    for given in (*net.layer, *net.layers):
        for values in map(np.asarray, (weights or {}).get(given.name, ())):
            blob = given.blobs.add()
            (blob.double_data if values.dtype == "f8" else blob.data).extend(values.ravel())
            if net.layers:
                blob.num, blob.channels, blob.height, blob.width = (1, 1, 1, *values.shape)[-4:]
            else:
                blob.shape.dim.extend(values.shape)
    paths = folder / "net.caffemodel", folder / "net.prototxt"
    paths[0].write_bytes(net.SerializeToString())
    paths[1].write_text(text, encoding="utf-8")
    return paths


def convolved(x, w, b=0, stride=(1, 1), pad=(0, 0), dilation=(1, 1)):
    x = np.pad(x.astype(float), [(0, 0), (0, 0), *((p, p) for p in pad)])
    extents = [d * (k - 1) + 1 for d, k in zip(dilation, w.shape[2:], strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, extents, (2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    groups = x.shape[1] // w.shape[1]
    pairs = zip(np.split(windows, groups, 1), np.split(w, groups), strict=True)
    parts = [np.einsum("nchwij,ocij->nohw", *pair) for pair in pairs]
    return np.concatenate(parts, 1) + np.reshape(b, (-1, 1, 1))


def pooled(x, method, kernel, stride, pad=(0, 0), rounded=math.ceil):
    spans = []
    for n, k, s, p in zip(x.shape[2:], kernel, stride, pad, strict=True):
        starts = [i * s - p for i in range(rounded((n + 2 * p - k) / s) + 1)]
        starts = starts[:-1] if any(pad) and starts[-1] >= n else starts
        spans.append([(start, min(start + k, n + p)) for start in starts])
    result = np.empty((*x.shape[:2], *map(len, spans)))
    for i, (top, bottom) in enumerate(spans[0]):
        for j, (left, right) in enumerate(spans[1]):
            window = x[:, :, max(top, 0) : bottom, max(left, 0) : right]
            if method == "MAX":
                result[:, :, i, j] = window.max((2, 3), initial=np.finfo("f4").min)
            else:
                result[:, :, i, j] = window.sum((2, 3)) / ((bottom - top) * (right - left))
    return result


def across_channels(x, size, alpha, beta, k):
    near = [x[:, max(c - size // 2, 0) : c + size // 2 + 1] for c in range(x.shape[1])]
    return x / (k + alpha / size * np.stack([(y * y).sum(1) for y in near], 1)) ** beta


def softmax(x, axis=1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)
