"""Classify images with a ResNet-18 that was trained on ImageNet in PyTorch.

    python examples/resnet18.py photo.jpg
    python examples/resnet18.py photo.jpg --weights FOLDER

The weights are timm/resnet18.a1_in1k, by Ross Wightman, from Hugging Face or from a folder that
has its model.safetensors. They load under their own names. With no image it takes a photograph
that comes with scikit-learn.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from _training import choose_device, parser, require

import kelparray as ka
from kelparray import nn

REPOSITORY = "timm/resnet18.a1_in1k"
NAMES_REPOSITORY = "microsoft/resnet-50"  # Its config.json has ImageNet's class names.
SIZE, CROP_SHARE = 224, 0.95
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride != 1:
            self.downsample = nn.Sequential(
                nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
            )

    def forward(self, x):
        y = nn.functional.relu(self.bn1(self.conv1(x)))
        return nn.functional.relu(self.bn2(self.conv2(y)) + self.downsample(x))


class ResNet18(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.maxpool = nn.MaxPool2d(3, 2, padding=1)
        self.layer1 = nn.Sequential(Block(64, 64, 1), Block(64, 64, 1))
        self.layer2 = nn.Sequential(Block(64, 128, 2), Block(128, 128, 1))
        self.layer3 = nn.Sequential(Block(128, 256, 2), Block(256, 256, 1))
        self.layer4 = nn.Sequential(Block(256, 512, 2), Block(512, 512, 1))
        self.global_pool = nn.AdaptiveAvgPool2d(1)
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = self.maxpool(nn.functional.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.global_pool(x).reshape(len(x), -1))


def from_hub():
    """The paths of the weights, and of the class names if they can be had."""
    hub = require("huggingface_hub", "hub")
    try:
        weights = hub.hf_hub_download(REPOSITORY, "model.safetensors")
    except Exception as error:  # Its HTTP library's errors share no base with OSError.
        sys.exit(f"Could not download {REPOSITORY}: {error}\nPass --weights with a folder instead.")
    try:
        return Path(weights), Path(hub.hf_hub_download(NAMES_REPOSITORY, "config.json"))
    except Exception as error:
        print(f"Classes are shown by number, as their names could not be downloaded: {error}")
        return Path(weights), None


def class_names(config):
    """Names by class number, from the "id2label" of a config.json if there is one."""
    if config is None or not config.is_file():
        return {}
    names = json.loads(config.read_text(encoding="utf-8")).get("id2label", {})
    return {int(number): name for number, name in names.items()}


def read_image(path):
    """The middle of a picture as float32 (3, 224, 224), scaled as in training."""
    pillow, operations = require("PIL.Image", "images"), require("PIL.ImageOps", "images")
    with pillow.open(path) as file:
        image = operations.exif_transpose(file).convert("RGB")
    (width, height), side = image.size, min(image.size) * CROP_SHARE
    box = (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2
    pixels = np.asarray(image.resize((SIZE, SIZE), pillow.Resampling.BICUBIC, box), np.float32)
    return ((pixels / 255 - MEAN) / DEVIATION).transpose(2, 0, 1).copy()


def sample_photograph():
    return Path(require("sklearn.datasets.images", "demo").__file__).with_name("china.jpg")


def main(argv=None):
    options = parser(__doc__)
    options.add_argument("images", type=Path, nargs="*")
    options.add_argument("--weights", type=Path, help="a folder, or a .safetensors file")
    args = options.parse_args(argv)
    device = choose_device(args.device)

    model, names = ResNet18().to(device).eval(), {}
    try:
        if args.quick and not args.images:
            images = {"noise": np.random.default_rng(0).standard_normal((3, 64, 64), np.float32)}
        else:
            images = {path: read_image(path) for path in args.images or [sample_photograph()]}
        if args.weights:
            folder = args.weights.is_dir()
            weights = args.weights / "model.safetensors" if folder else args.weights
            config = weights.with_name("config.json")
        elif not args.quick:
            weights, config = from_hub()
        else:
            print("--quick downloads nothing: the weights are random, so the classes mean nothing.")
            weights = config = None
        if weights:
            model.load_state_dict(ka.load(weights, device="cpu"))
            names = class_names(config)
    except (OSError, ValueError) as error:
        sys.exit(str(error))

    @ka.no_grad()
    def classify(x):
        return nn.functional.softmax(model(x), dim=1)

    if args.capture:
        classify = ka.capture(classify)

    best = []
    for path, pixels in images.items():
        started = time.perf_counter()
        chances = classify(ka.asarray(pixels[None], device=device)).numpy()[0]
        print(f"{Path(path).name} ({time.perf_counter() - started:.2f} s, compiling included)")
        for number in np.argsort(-chances)[:5]:
            print(f"  {chances[number]:6.1%}  class {number}  {names.get(number, '')}".rstrip())
        best.append(int(chances.argmax()))
    return best


if __name__ == "__main__":
    main()
