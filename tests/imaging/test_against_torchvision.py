from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import transforms
from torchvision.transforms import functional, v2

from feedline import ops
from feedline_daemon.hashing import derive
from feedline_daemon.imaging.transforms import random_boxes
from imaging.pictures import difference, encoded, picture, plan, run, run_one

PHOTOS = Path(__file__).parents[3] / "shared/data/imagenet"


@pytest.mark.parametrize(("size", "max_size"), [(37, None), (37, 50), (None, 41), ((20, 31), None)])
def test_resize_rounds_sizes_alike(size, max_size):
    shapes = np.random.default_rng(0).integers(10, 120, (200, 2))
    images = [np.zeros((*shape, 3), np.uint8) for shape in shapes]
    pending, _ = plan([ops.Resize(size, max_size=max_size)], [encoded(image, "raw") for image in images])
    resize = v2.Resize(size, max_size=max_size)
    assert pending.sizes[:, ::-1].tolist() == [list(resize(Image.fromarray(image)).size) for image in images]


@pytest.mark.parametrize("size", [24, 150, (31, 200)])
def test_resize_is_within_two_levels(size):
    pixels = picture(90, 131)
    error = difference(run_one([ops.Resize(size)], pixels), transforms.Resize(size)(Image.fromarray(pixels)))
    assert error.max() <= 2
    assert error.mean() < 0.3


@pytest.mark.parametrize(("name", "mean_error"), [("nearest", 0), ("bicubic", 1.5), ("lanczos", 1.5)])
def test_other_filters_enlarge_alike(name, mean_error):
    pixels, mode = picture(40, 50), transforms.InterpolationMode(name)
    expected = transforms.Resize((80, 150), mode)(Image.fromarray(pixels))
    assert difference(run_one([ops.Resize((80, 150), mode)], pixels), expected).mean() <= mean_error


def test_center_crop_rounds_and_pads_alike():
    images = [picture(height, width) for height in range(6, 16) for width in range(6, 16)]
    expected = [transforms.CenterCrop((10, 11))(Image.fromarray(image)) for image in images]
    assert np.array_equal(run([ops.CenterCrop((10, 11))], [encoded(i, "raw") for i in images]), expected)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_random_crop_reaches_the_same_windows(mode):
    pixels, arguments = picture(7, 9), ((15, 11), (1, 2, 3, 4), True, (9, 8, 7), mode)
    ours = run([ops.RandomCrop(*arguments)], [encoded(pixels, "raw")] * 150)
    torch.manual_seed(0)
    theirs = [transforms.RandomCrop(*arguments)(Image.fromarray(pixels)) for _ in range(150)]
    assert {row.tobytes() for row in ours} == {image.tobytes() for image in theirs}


def test_flips_and_normalize_match():
    pixels, mean, std = picture(12, 17), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    normalized = functional.normalize(functional.to_tensor(pixels), mean, std)
    flips = {ops.RandomHorizontalFlip(1): functional.hflip, ops.RandomVerticalFlip(1): functional.vflip}
    for op, flip in flips.items():
        ours = run_one([ops.Normalize(mean, std), op], pixels, layout="nchw")
        assert difference(ours, flip(normalized).numpy()).max() < 1e-5


@pytest.mark.parametrize("shape", [(375, 500), (60, 500), (900, 20)])
def test_random_resized_crops_have_the_same_distribution(shape):
    count, op = 2000, ops.RandomResizedCrop(8)
    ours = np.hstack(random_boxes(op, np.tile(shape, (count, 1)), derive(1, np.arange(count))))
    torch.manual_seed(0)
    image = Image.new("L", shape[::-1])
    theirs = np.array([transforms.RandomResizedCrop.get_params(image, op.scale, op.ratio) for _ in ours])
    levels = np.arange(max(shape) + 1)[:, None, None]
    kolmogorov_smirnov = np.abs((ours <= levels).mean(axis=1) - (theirs <= levels).mean(axis=1)).max()
    assert kolmogorov_smirnov < 0.06


def test_random_resized_crop_resizes_its_box():
    pixels, op, keys = picture(90, 131), ops.RandomResizedCrop((32, 40)), derive(3, np.arange(20))
    boxes = np.hstack(random_boxes(op, np.tile((90, 131), (20, 1)), derive(keys, 0))).tolist()
    expected = [functional.resized_crop(Image.fromarray(pixels), *box, [32, 40]) for box in boxes]
    assert difference(run([op], [encoded(pixels, "raw")] * 20, keys=keys), expected).max() <= 2


@pytest.mark.skipif(not PHOTOS.is_dir(), reason="needs the ImageNet sample photos")
def test_the_evaluation_transform_on_real_photos():
    reference = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224)])
    means = []
    for path in sorted(PHOTOS.iterdir()):
        with Image.open(path) as photo:
            expected = reference(ImageOps.exif_transpose(photo).convert("RGB"))
        error = difference(run([ops.Resize(256), ops.CenterCrop(224)], [path.read_bytes()])[0], expected)
        assert error.max() <= 2, path.name
        means.append(error.mean())
    assert np.mean(means) < 0.3
