"""The streams whose bytes are pinned. Only the released interface is used, so any release can run this.

As a program it takes a daemon's endpoint, and prints the digests of all cases as JSON.
"""

import hashlib
import json
import sys
from pathlib import Path

import cv2
import numpy as np

import feedline
from feedline import ops, samplers

FROZEN = Path(__file__).parents[1] / "frozen" / "streams-1"
DATASET = FROZEN / "dataset"
CONFIG = f'python_path = ["{Path(__file__).parent}"]\n[ops]\ndarken = "cases:darken"\n'

CROP = ops.RandomResizedCrop(16)
NORMALIZE = ops.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))

# Each is a transform of shuffled images.
OPS = {
    "RandomResizedCrop": [ops.RandomResizedCrop((16, 20), (0.3, 1), (0.5, 2))],
    "Resize": [ops.Resize((20, 12))],
    "CenterCrop": [ops.Resize(30, max_size=36), ops.CenterCrop(32)],
    "RandomCrop": [ops.RandomCrop(40, (1, 2), True, (9, 8, 7))],
    "RandomCrop reflect": [ops.RandomCrop(20, 4, padding_mode="reflect")],
    "flips": [CROP, ops.RandomHorizontalFlip(), ops.RandomVerticalFlip(0.3)],
    "Pad": [CROP, ops.Pad((1, 2, 3, 4), 200), ops.Pad(2, padding_mode="symmetric")],
    "RandomScale": [ops.RandomScale(), ops.CenterCrop(16)],
    "ColorJitter": [CROP, ops.ColorJitter(0.4, 0.4, 0.4, 0.1)],
    "RandomGrayscale": [CROP, ops.RandomGrayscale(0.5)],
    "GaussianNoise": [CROP, ops.GaussianNoise(0.1, 0.2)],
    "RandomErasing": [CROP, ops.RandomErasing(value="random"), NORMALIZE, ops.RandomErasing(value="random")],
    "Cutout": [CROP, ops.Cutout(5, 2, (1, 2, 3), 0.8), NORMALIZE, ops.Cutout(3), ops.RandomHorizontalFlip()],
    "RandomApply": [CROP, ops.RandomApply([ops.ColorJitter(0.5), ops.RandomApply([ops.Cutout(4)])], 0.7)],
    "Normalize": [CROP, NORMALIZE],
    "Normalize float16": [CROP, ops.Normalize(0.5, 0.25, dtype="float16")],
    "Whiten": [CROP, ops.Whiten((1, 2, 3), 50), ops.Whiten(0.5, (1, 2, 0), "vector")],
    "Captions": [CROP, ops.Captions(2), ops.RandomHorizontalFlip()],
    "FixLength": [CROP, ops.FixLength("boxes", 2, -1)],
    "Custom": [ops.RandomCrop(20), ops.Custom("darken"), CROP, ops.RandomHorizontalFlip()],
}
# The last bits of these are OpenCV's, and differ between its versions and between processors.
OPENCV_OPS = {
    "nearest": [ops.Resize((20, 12), "nearest")],
    "linear": [ops.RandomResizedCrop(16, interpolation="linear")],
    "area": [ops.Resize((12, 12), "area")],
    "RandomRotation": [CROP, ops.RandomRotation(30, "bilinear", fill=99)],
    "RandomAffine": [CROP, ops.RandomAffine(20, (0.1, 0.2), (0.8, 1.2), 10)],
    "GaussianBlur": [CROP, ops.GaussianBlur(5)],
    "RandAugment": [CROP, ops.RandAugment(4)],
    "TrivialAugmentWide": [CROP, ops.TrivialAugmentWide(interpolation="bilinear")],
    "Standardize": [CROP, ops.Standardize()],
}
SAMPLERS = {
    "PK": samplers.PK(k=2),
    "PK by text": samplers.PK("name", 2),
    "Pairs": samplers.Pairs(),
    "Balanced": samplers.Balanced(),
    "Weighted": samplers.Weighted(),
    "ProxyWindows": samplers.ProxyWindows("name", 8, 2),
    "ByGroup": samplers.ByGroup(),
    "Groups": samplers.Groups(2),
    "Windows": samplers.Windows(3),
    "Windows with offsets": samplers.Windows(3, 2, {"label": 1, "boxes": 2}, share_draws=False),
}
OPTIONS = {
    "plain": {},
    "in order": {"shuffle": False, "last": "pad", "batch_size": 5},
    "no images": {"fields": ["label", "name", "vector", "boxes", "captions"], "transform": []},
    "nhwc bgr": {"layout": "nhwc", "color": "bgr", "transform": [CROP, NORMALIZE]},
    "gray, no exif": {"color": "gray", "exif": False},
    "views": {"views": 2},
    "views of pairs": {"views": 2, "sampler": samplers.Pairs(share_draws=True)},
    "where": {"where": {"name": ["n0", "n3"], "label": [0, 1, 2]}, "last": "drop", "batch_size": 2},
    "steps": {"steps": 5, "replacement": True},
    "ranks": {"rank": 3, "world_size": 4, "nodes": 2, "batch_size": 2},
    "pinned": {"rank": 1, "world_size": 2, "nodes": 2, "partition": "pinned"},
    "chunks": {"chunk_bytes": 4000, "shuffle_window": 2, "seed": -1},
}

_COMMON = {"batch_size": 4, "shuffle": True, "seed": 5, "transform": [CROP]}
ORDERS = {name: _COMMON | {"sampler": sampler} for name, sampler in SAMPLERS.items()}
ORDERS |= {name: _COMMON | options for name, options in OPTIONS.items()}
CASES = {name: _COMMON | {"transform": steps} for name, steps in (OPS | OPENCV_OPS).items()} | ORDERS


def darken(sample, rng):
    return {**sample, "image": sample["image"] // 2, "area": sample["image"].size, "note": sample["name"] * 2}


def described(value):
    """Types and shapes count as well as bytes."""
    if isinstance(value, np.ndarray):
        return [value.dtype.str, list(value.shape), hashlib.sha256(value.tobytes()).hexdigest()[:16]]
    return list(map(described, value)) if isinstance(value, list) else value


def digest_of(batches):
    listed = [[b.epoch, b.step, list(b), described([b.index, b.valid, *b.values()])] for b in batches]
    return hashlib.sha256(json.dumps(listed).encode()).hexdigest()[:16]


def two_epochs(stream):
    return digest_of([*stream, *stream])


def digests(feed):
    return {name: two_epochs(feed.stream("data", **options)) for name, options in CASES.items()}


def opencv_digest():
    """Where this is as it was when the pins were made, OPENCV_OPS give the pinned bytes."""
    pixels = (np.arange(16 * 16 * 3) ** 2 % 251).astype(np.uint8).reshape(16, 16, 3)
    turn, weights = np.array([[0.9, 0.31, 1.3], [-0.29, 1.1, 0.7]]), cv2.getGaussianKernel(5, 1.3)
    results = [cv2.warpAffine(pixels, turn, (16, 16), flags=flag) for flag in (0, 1)]
    results += [cv2.resize(pixels, (11, 7), interpolation=flag) for flag in (1, 3, 6)]
    results += [cv2.sepFilter2D(pixels, -1, weights, weights), *cv2.meanStdDev(pixels / np.float32(7))]
    return f"{cv2.__version__} {hashlib.sha256(json.dumps(described(results)).encode()).hexdigest()[:16]}"


if __name__ == "__main__":
    with feedline.connect(sys.argv[1]) as connected:
        print(json.dumps(digests(connected)))
