from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import transforms
from torchvision.transforms import functional, v2

from feedline import UsageError, ops
from feedline_daemon.common.hashing import derive
from feedline_daemon.transform.ops.crops import random_boxes
from imaging.kernel.jpegs import noise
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


@pytest.mark.parametrize("size", [(80, 150), (17, 23)])
@pytest.mark.parametrize("name", ["bicubic", "lanczos", "box", "hamming"])
def test_other_filters_resize_alike(name, size):
    pixels, mode = noise(np.random.default_rng(0), 40, 50), transforms.InterpolationMode(name)
    expected = transforms.Resize(size, mode)(Image.fromarray(pixels))
    assert difference(run_one([ops.Resize(size, mode)], pixels), expected).mean() < 0.05


@pytest.mark.parametrize("size", [(80, 150), (17, 23)])
@pytest.mark.parametrize("name", ["bilinear", "bicubic"])
def test_without_antialiasing_is_as_on_tensors(name, size):
    pixels, mode = noise(np.random.default_rng(0), 40, 50), transforms.InterpolationMode(name)
    expected = transforms.Resize(size, mode, antialias=False)(torch.from_numpy(pixels).permute(2, 0, 1))
    ours = run_one([ops.Resize(size, mode, antialias=False)], pixels, layout="nchw")
    assert difference(ours, expected.numpy()).max() <= 1


@pytest.mark.parametrize("name", ["bilinear", "bicubic", "lanczos", "box", "hamming"])
def test_without_antialiasing_a_third_is_every_third_pixel(name):
    pixels = noise(np.random.default_rng(0), 30, 60)
    assert np.array_equal(run_one([ops.Resize(10, name, antialias=False)], pixels), pixels[1::3, 1::3])


@pytest.mark.skipif(
    cv2.__version__ < "5.1", reason="OpenCV 4 takes the other pixel at some borders between two"
)
def test_nearest_is_pillows():
    rng = np.random.default_rng(0)
    for height, width, *size in rng.integers(1, 200, (100, 4)).tolist():
        pixels = noise(rng, height, width)
        expected = Image.fromarray(pixels).resize(size[::-1], Image.Resampling.NEAREST)
        assert np.array_equal(run_one([ops.Resize(size, "nearest")], pixels), expected)


def test_pillows_constants_name_its_filters():
    for constant in map(Image.Resampling, range(6)):
        assert ops.Resize(8, constant) == ops.Resize(8, int(constant)) == ops.Resize(8, constant.name.lower())
    assert ops.RandomRotation(5, Image.Resampling.BICUBIC) == ops.RandomRotation(5, "bicubic")
    assert ops.RandomResizedCrop(8, interpolation=[2, 3]).interpolation == ("bilinear", "bicubic")
    for wrong in (True, 6, -1, 2.0, (), ("bicubic", "cubic")):
        with pytest.raises(UsageError, match="interpolation must be"):
            ops.RandomResizedCrop(8, interpolation=wrong)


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
@pytest.mark.parametrize(
    ("name", "step", "mean_error"),
    [("bilinear", 1, 0.3), ("bicubic", 10, 0.01), ("lanczos", 25, 0.01), ("hamming", 25, 0.01)],
)
def test_the_evaluation_transform_on_real_photos(name, step, mean_error):
    mode = transforms.InterpolationMode(name)
    reference = transforms.Compose([transforms.Resize(256, mode), transforms.CenterCrop(224)])
    means = []
    for path in sorted(PHOTOS.iterdir())[::step]:
        with Image.open(path) as photo:
            expected = reference(ImageOps.exif_transpose(photo).convert("RGB"))
        error = difference(
            run([ops.Resize(256, mode), ops.CenterCrop(224)], [path.read_bytes()])[0], expected
        )
        assert error.max() <= 2, path.name
        means.append(error.mean())
    assert np.mean(means) < mean_error
