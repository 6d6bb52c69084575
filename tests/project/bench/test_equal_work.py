"""The benchmark's contestants do the work that they are timed on. A peer that is not installed is skipped."""

import itertools
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, JpegImagePlugin
from torchvision.transforms import autoaugment, functional

from project.bench.sizes import BLUE_STEP, HEIGHT, PHOTOS, RECORDS, SIDE, WIDTH

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

BATCH_SIZE = 16
DECODERS = ["feedline", "torchvision", "pillow", "opencv", "dali", "ffcv"]


@pytest.fixture(scope="module")
def in_place_corpus(benchmarks, photos, tmp_path_factory):
    return benchmarks.corpus.prepare_in_place(photos, RECORDS, tmp_path_factory.mktemp("work"), deadline=60)


@pytest.fixture(scope="module")
def deliver(benchmarks):
    """Some epochs of a workload, with images of SIDE, as (channels-last floats, any other array, labels)."""

    def deliver(name, workload_name, corpus, epochs=4, **settings):
        contestant = benchmarks.contestants.CONTESTANTS[name]
        if contestant.missing():
            pytest.skip(f"{name} is not installed")
        assert contestant.does(workload_name)
        workload = benchmarks.workloads.WORKLOADS[workload_name]
        smaller = [
            replace(step, size=step.size * SIDE // workload.side) if hasattr(step, "size") else step
            for step in workload.steps
        ]
        workload = replace(workload, steps=tuple(smaller), side=SIDE, batch_size=BATCH_SIZE)
        chosen = replace(contestant.usual(workload, 1), **settings)
        np.random.seed(0)  # timm's Mixup draws from it
        torch.manual_seed(0)
        with closing(contestant.batches(workload, corpus, chosen)) as batches:
            wanted = itertools.islice(batches, epochs * RECORDS // BATCH_SIZE)
            taken = [[array.copy() for array in batch] for batch in wanted]
        for *arrays, _ in taken:
            assert [array.shape for array in arrays] == workload.shapes(contestant.layout)
            assert all(array.dtype == workload.dtype for array in arrays)
        *arrays, labels = map(np.concatenate, zip(*taken, strict=True))
        orders = labels.reshape(-1, RECORDS)
        assert len(np.unique(orders, axis=0)) == epochs
        if (name, chosen.storage) not in (
            ("dali", "lmdb"),
            ("webdataset", "tars"),
        ):  # whose buffers blur the epochs
            assert (np.sort(orders) == np.arange(RECORDS)).all()
        axis = -3 if workload.recipe else contestant.layout.index("c")
        return *(np.moveaxis(a.astype(float), axis, -1) if a.ndim > 2 else a for a in arrays), labels

    return deliver


def unnormalized(images):
    return 255 * (images * (0.229, 0.224, 0.225) + (0.485, 0.456, 0.406))


def assert_cropped_and_flipped(images, labels, least_area=0.08):
    red, green, blue = np.moveaxis(images, -1, 0)
    assert np.abs(blue.mean((1, 2)) - BLUE_STEP * (labels % PHOTOS)).max() < 3
    across, down = (red[:, :, -1] - red[:, :, 0]).mean(1), (green[:, -1] - green[:, 0]).mean(1)
    assert 0.3 < (across < 0).mean() < 0.7
    areas = np.abs(across) * down / (WIDTH * HEIGHT)
    assert -0.03 < areas.min() - least_area < 0.1 and 0.35 < areas.mean() < 0.6 and areas.max() > 0.7


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in [*DECODERS, "feedline-lmdb"]),
        ("opencv", {"storage": "files"}),
        ("dali", {"storage": "files"}),
        ("ffcv", {"storage": "process cache", "order": "quasi-random", "workers": 2}),
    ],
)
def test_train_crops_and_flips(deliver, corpus, name, settings):
    assert_cropped_and_flipped(*deliver(name, "train", corpus, **settings))


@pytest.mark.parametrize(
    "name", ["feedline-folder", "feedline-tars", "opencv-folder", "imagefolder", "webdataset"]
)
def test_train_is_the_same_work_on_a_folder_and_tars(deliver, in_place_corpus, name):
    assert_cropped_and_flipped(*deliver(name, "train", in_place_corpus))


@pytest.mark.parametrize("name", ["feedline", "pillow", "opencv", "dali"])
def test_large_crops_and_flips_at_a_reduced_size(deliver, corpus, name):
    assert_cropped_and_flipped(*deliver(name, "large", corpus))


@pytest.mark.parametrize("name", ["pillow", "opencv"])
def test_the_peers_reduce_as_far_as_the_crop_allows(benchmarks, photos, monkeypatch, name):
    module, decoded = benchmarks.contestants.CONTESTANTS[name].imported(), []
    if name == "pillow":
        monkeypatch.setattr(Image.Image, "resize", lambda image, *_: decoded.append(image.width))
    else:
        monkeypatch.setattr(module, "_resized", lambda image, *_: decoded.append(image.shape[1]))
    for side in (16, 31, 32, 63, 64, 127, 128):
        monkeypatch.setattr(module.draws, "crop_box", lambda *_, side=side: (3, 5, 203, 5 + side))
        module._draft_crop(benchmarks.workloads.RandomResizedCrop(16), photos[0].read_bytes())
    assert [WIDTH / width for width in decoded] == [1, 1, 2, 2, 4, 4, 8]


def test_large_photos_are_mosaics_at_the_photos_own_scale(benchmarks, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(benchmarks.derived, "LARGE_HEIGHT", 300)
    monkeypatch.setattr(benchmarks.derived, "LARGE_WIDTH", 400)
    image = Image.open(benchmarks.derived.large_photos(photos, tmp_path)[0])
    green, red = np.indices((300, 400))
    assert JpegImagePlugin.get_sampling(image) == 2
    assert np.abs(np.asarray(image)[..., :2] - np.dstack([red % WIDTH, green % HEIGHT])).mean() < 2


@pytest.fixture(scope="module")
def web_corpus(benchmarks, photos, tmp_path_factory):
    work = tmp_path_factory.mktemp("work")
    return benchmarks.corpus.prepare(benchmarks.derived.web_photos(photos, RECORDS, work), RECORDS, work, 60)


def test_web_has_progressive_jpegs_like_their_originals_and_pngs(web_corpus, photos):
    images, original = [Image.open(web_corpus.file(record)) for record in range(60)], Image.open(photos[0])
    progressive = [image for image in images if image.info.get("progressive")]
    assert len(progressive) == 6 and [image.format for image in images].count("PNG") == 3
    assert all(
        (each.quantization, each.layer) == (original.quantization, original.layer) for each in progressive
    )


@pytest.mark.parametrize("name", ["feedline", "torchvision", "pillow", "opencv", "dali"])
def test_web_crops_and_flips_every_format(deliver, web_corpus, name):
    assert_cropped_and_flipped(*deliver(name, "web", web_corpus))


@pytest.mark.parametrize(
    ("name", "settings"), [*((name, {}) for name in DECODERS), ("opencv", {"normalize_in": "workers"})]
)
def test_normalize_also_scales_each_channel(deliver, corpus, name, settings):
    images, labels = deliver(name, "normalize", corpus, **settings)
    levels = unnormalized(images)
    assert np.abs(levels - levels.round()).max() < 0.01
    assert_cropped_and_flipped(levels, labels)


@pytest.mark.parametrize("name", DECODERS)
def test_evaluate_matches_resizing_and_then_cropping(deliver, corpus, photos, name):
    images, labels = deliver(name, "evaluate", corpus)
    resized = [functional.resize(Image.open(photo), SIDE * 256 // 224) for photo in photos]
    expected = np.stack([functional.center_crop(image, SIDE) for image in resized])
    # torchvision rounds the crop to whole pixels of the resized image, and half of one is 3 levels here.
    assert np.abs(images - expected[labels % PHOTOS]).max() < 8
    assert np.abs(images - expected[labels % PHOTOS]).mean() < 2


@pytest.mark.parametrize("name", ["feedline", "torchvision", "pillow", "opencv", "dali"])
def test_augment_jitters_colours_and_warps(deliver, corpus, name):
    images, labels = deliver(name, "augment", corpus)
    blue_change = np.median(images[..., 2], (1, 2)) - BLUE_STEP * (labels % PHOTOS)
    assert (np.abs(blue_change) > 3).mean() > 0.6
    # Five of RandAugment's 14 changes leave a black corner, and it makes two.
    corners = images[:, [0, 0, -1, -1], [0, -1, 0, -1]]
    assert 0.4 < (corners == 0).all(2).any(1).mean() < 0.8


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in ["feedline", "torchvision", "pillow", "dali"]),
        ("torchvision", {"normalize_in": "workers"}),
    ],
)
def test_mae_crops_a_fifth_or_more_and_normalizes(deliver, corpus, name, settings):
    images, labels = deliver(name, "mae", corpus, **settings)
    levels = unnormalized(images)
    assert np.abs(levels - levels.round()).max() < 0.01
    assert_cropped_and_flipped(levels, labels, least_area=0.2)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("feedline", {}), ("pillow", {}), ("pillow", {"normalize_in": "workers"}), ("dali", {})],
)
def test_deit_augments_erases_and_mixes(deliver, corpus, name, settings):
    images, soft, labels = deliver(name, "deit", corpus, **settings)
    rows, partners = np.arange(len(labels)), labels.reshape(-1, BATCH_SIZE)[:, ::-1].ravel()
    kept = (soft[rows, labels] - 1e-4) / 0.9
    assert np.allclose(soft.sum(1), 1, atol=1e-4) and np.allclose(soft.min(1), 1e-4)
    assert np.allclose((soft[rows, partners] - 1e-4) / 0.9, 1 - kept, atol=1e-4) and kept.std() > 0.1

    # Mixing moves values between partners and keeps their sum, which would otherwise be flat in blue.
    levels = unnormalized(images)
    blue = levels[..., 2].reshape(-1, BATCH_SIZE, SIDE, SIDE)
    sums = (blue + blue[:, ::-1]).reshape(len(labels), -1)
    change = np.abs(sums - BLUE_STEP * (labels % PHOTOS + partners % PHOTOS)[:, None])
    assert 0.7 < (change.max(1) > 8).mean() < 0.99
    is_whole = (np.abs(levels - levels.round()) < 0.01).mean((1, 2, 3)) > 0.3
    assert 0.1 < is_whole.mean() < 0.9  # CutMix keeps whole levels, and Mixup does not
    if name != "dali":  # which erases with one value
        assert 0.25 < (np.abs(np.diff(sums.reshape(-1, SIDE, SIDE), 2)) > 150).any((1, 2)).mean() < 0.75


@pytest.fixture(scope="module")
def textured_corpus(benchmarks, tmp_path_factory):
    """Light blocks of random colours, in which blur and solarizing show."""
    folder = tmp_path_factory.mktemp("textured")
    blocks = np.random.default_rng(0).integers(130, 230, (16, 16, 3), np.uint8)
    Image.fromarray(blocks.repeat(8, 0).repeat(8, 1)).save(folder / "0.jpg", quality=95)
    return benchmarks.corpus.prepare([folder / "0.jpg"], RECORDS, folder, deadline=60)


@pytest.mark.parametrize("name", ["feedline", "torchvision", "pillow", "dali"])
def test_dinov2_changes_each_view_at_its_own_rates(deliver, textured_corpus, name):
    large, small, _ = deliver(name, "dinov2", textured_corpus, epochs=2)
    views = [unnormalized(each) for each in (large[:, 0], large[:, 1], small.reshape(-1, *small.shape[2:]))]
    gray = [(np.ptp(each, axis=-1).max((1, 2)) < 1.5).mean() for each in views]
    dark = [(each.mean((1, 2, 3)) < 95).mean() for each in views]
    # The share of an image's variation that lies between neighbours.
    sharpness = [np.diff(each, axis=2).std((1, 2, 3)) / (each.std((1, 2)).mean(1) + 1e-3) for each in views]
    blurred = [(each < 0.6).mean() for each in sharpness]
    assert gray == pytest.approx([0.2] * 3, abs=0.12)
    assert dark[0] < 0.02 and 0.05 < dark[1] < 0.3 and dark[2] < 0.02
    assert blurred[0] < 0.05 and 0.35 < blurred[1] < 0.8 and 0.15 < blurred[2] < 0.5


@pytest.mark.parametrize("sign", [1, -1])
def test_the_opencv_augmentations_match_torchvision(benchmarks, photos, sign):
    ours = benchmarks.contestants.opencv_augment
    pixels = np.asarray(Image.open(photos[0])) // 2 + 64
    pixels[..., 2] = pixels[::-1, :, 1]  # the two equalize a nearly flat channel differently
    tensor = torch.from_numpy(pixels).permute(2, 0, 1)
    space = autoaugment.RandAugment()._augmentation_space(31, (HEIGHT, WIDTH))
    assert list(space) == list(ours.CHANGES)
    pairs = {"hue": (ours.hue(pixels, sign * 0.1), functional.adjust_hue(tensor, sign * 0.1))}
    for name, (magnitudes, signed) in space.items():
        magnitude = float(magnitudes[9]) * (sign if signed else 1) if magnitudes.ndim else 0.0
        expected = autoaugment._apply_op(tensor, name, magnitude, functional.InterpolationMode.NEAREST, None)
        pairs[name] = ours.CHANGES[name](pixels, sign * 0.3), expected
    for name, (got, expected) in pairs.items():
        assert np.abs(got.astype(int) - expected.permute(1, 2, 0).numpy()).mean() < 1.5, name


@pytest.mark.parametrize(
    ("name", "workers"),
    [
        *((name, 1) for name in ["feedline", "torchvision", "pillow", "numpy", "dali", "ffcv"]),
        ("numpy", 0),
        ("batched", 0),
    ],
)
def test_tiny_pads_crops_and_flips_exactly(deliver, pixel_corpus, name, workers):
    images, labels = deliver(name, "tiny", pixel_corpus, workers=workers)
    padded = np.pad(np.load(pixel_corpus.pixels)[:PHOTOS], ((0, 0), (4, 4), (4, 4), (0, 0)))
    assert np.abs(padded[:, 20, 20, 2] - BLUE_STEP * np.arange(PHOTOS)).max() < 3
    possible = {
        (photo, padded[photo, top : top + SIDE, left : left + SIDE][:, ::way].tobytes()): (top, left, way)
        for photo, top, left, way in itertools.product(range(PHOTOS), range(9), range(9), (1, -1))
    }
    keys = zip(labels % PHOTOS, (image.astype(np.uint8).tobytes() for image in images), strict=True)
    tops, lefts, ways = zip(*(possible[key] for key in keys), strict=True)
    assert set(tops) == set(lefts) == set(range(9))
    assert 0.3 < ways.count(-1) / len(ways) < 0.7


def test_reencoding_subsamples_and_shrinks_only_large_photos(benchmarks, photos, tmp_path):
    Image.open(photos[0]).resize((1024, 600)).save(tmp_path / "large.jpg", subsampling=0)
    Image.open(photos[0]).save(tmp_path / "usual.jpg", quality=90)
    paths = benchmarks.derived.reencoded_photos([tmp_path / "large.jpg", photos[0]], tmp_path / "work")
    large, small = map(Image.open, paths)
    assert (large.size, small.size) == ((512, 300), (WIDTH, HEIGHT))
    assert JpegImagePlugin.get_sampling(large) == 2
    assert large.quantization == Image.open(tmp_path / "usual.jpg").quantization


def test_the_beton_holds_the_same_jpeg_bytes(deliver, corpus, photos):
    deliver("ffcv", "train", corpus)
    stored = corpus.beton.read_bytes()
    assert [stored.count(photo.read_bytes()[2:]) for photo in photos] == [RECORDS // PHOTOS] * PHOTOS
