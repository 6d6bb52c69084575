"""The benchmark's contestants do the work that they are timed on. A peer that is not installed is skipped."""

import importlib
import itertools
import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image, JpegImagePlugin
from torchvision.transforms import autoaugment, functional

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

PHOTOS, RECORDS, BATCH_SIZE, SIDE = 4, 64, 16, 32
WIDTH, HEIGHT, BLUE_STEP = 256, 224, 60
DECODERS = ["feedline", "torchvision", "pillow", "opencv", "dali", "ffcv"]


@pytest.fixture(scope="module")
def benchmarks():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[1])
        importlib.import_module("benchmarks.__main__")
        importlib.import_module("benchmarks.contestants.opencv_augment")
        yield importlib.import_module("benchmarks")


@pytest.fixture(scope="module")
def photos(benchmarks, tmp_path_factory):
    """Red rises to the right and green downwards, which shows crop and flip. Blue names the photo."""
    folder = tmp_path_factory.mktemp("photos")
    green, red = np.indices((HEIGHT, WIDTH), np.uint8)
    for number in range(PHOTOS):
        pixels = np.dstack([red, green, np.full_like(red, BLUE_STEP * number)])
        Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=95)
    return benchmarks.corpus.find_photos(folder, RECORDS)


@pytest.fixture(scope="module")
def corpus(benchmarks, photos, tmp_path_factory):
    return benchmarks.corpus.prepare(photos, RECORDS, tmp_path_factory.mktemp("work"), deadline=60)


@pytest.fixture(scope="module")
def pixel_corpus(benchmarks, photos, tmp_path_factory):
    return benchmarks.derived.prepare_pixels(photos, RECORDS, SIDE, tmp_path_factory.mktemp("work"))


@pytest.fixture(scope="module")
def deliver(benchmarks):
    """Four epochs of a workload, with images of SIDE, as (NHWC floats, labels)."""

    def deliver(name, workload_name, corpus, **settings):
        contestant = benchmarks.contestants.CONTESTANTS[name]
        if contestant.missing():
            pytest.skip(f"{name} is not installed")
        assert workload_name in contestant.workloads
        workload = benchmarks.workloads.WORKLOADS[workload_name]
        smaller = [
            replace(step, size=step.size * SIDE // workload.side) if hasattr(step, "size") else step
            for step in workload.steps
        ]
        workload = replace(workload, steps=tuple(smaller), side=SIDE, batch_size=BATCH_SIZE)
        chosen = replace(contestant.usual(workload, 1), **settings)
        with closing(contestant.batches(workload, corpus, chosen)) as batches:
            wanted = itertools.islice(batches, 4 * RECORDS // BATCH_SIZE)
            taken = [(images.copy(), labels.copy()) for images, labels in wanted]
        assert {images.shape for images, _ in taken} == {workload.batch_shape(contestant.layout)}
        images, labels = map(np.concatenate, zip(*taken, strict=True))
        assert images.dtype == workload.dtype
        epochs = labels.reshape(-1, RECORDS)
        assert len(np.unique(epochs, axis=0)) == len(epochs)
        if (name, chosen.storage) != ("dali", "lmdb"):  # whose shuffle buffer blurs the epochs
            assert (np.sort(epochs) == np.arange(RECORDS)).all()
        return np.moveaxis(images.astype(float), contestant.layout.index("c"), -1), labels

    return deliver


def assert_cropped_and_flipped(images, labels):
    red, green, blue = np.moveaxis(images, -1, 0)
    assert np.abs(blue.mean((1, 2)) - BLUE_STEP * (labels % PHOTOS)).max() < 3
    across, down = (red[:, :, -1] - red[:, :, 0]).mean(1), (green[:, -1] - green[:, 0]).mean(1)
    assert 0.3 < (across < 0).mean() < 0.7
    areas = np.abs(across) * down / (WIDTH * HEIGHT)
    assert 0.05 < areas.min() < 0.2 and 0.35 < areas.mean() < 0.55 and areas.max() > 0.7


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
    ("name", "settings"), [*((name, {}) for name in DECODERS), ("opencv", {"normalize_in": "workers"})]
)
def test_normalize_also_scales_each_channel(benchmarks, deliver, corpus, name, settings):
    images, labels = deliver(name, "normalize", corpus, **settings)
    step = benchmarks.workloads.WORKLOADS["normalize"].normalize
    levels = 255 * (images * step.std + step.mean)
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
    assert [stored.count(photo.read_bytes()) for photo in photos] == [RECORDS // PHOTOS] * PHOTOS


def test_records_that_repeat_or_come_in_order_are_refused(benchmarks):
    for labels, complaint in ((np.arange(500), "not shuffled"), (np.arange(500) * 7 % 100, "only 100")):
        with pytest.raises(benchmarks.BenchmarkError, match=complaint):
            benchmarks.trial.check_shuffled(labels, 1000)


def test_a_failed_trial_says_why(benchmarks, tmp_path):
    settings = benchmarks.contestants.Settings(1, "packed")
    trial = benchmarks.trial.Trial("nobody", settings, "train", str(tmp_path), RECORDS, 0.1)
    with closing(benchmarks.lane.Lane(60)) as lane, pytest.raises(benchmarks.BenchmarkError, match="nobody"):
        lane.measure(trial)


def test_the_command_times_a_workload_and_draws_it(benchmarks, photos, tmp_path):
    options = "--workload reencoded --only feedline --records 256 --rounds 1 --seconds 0.1 --json --chart"
    arguments = [str(photos[0].parent), *options.split(), str(tmp_path / "chart.svg")]
    outcome = CliRunner().invoke(benchmarks.__main__.photos_command, arguments)
    assert outcome.exit_code == 0, outcome.output
    (timing,) = json.loads(outcome.stdout)["results"]["feedline"]["rounds"]
    assert timing["seconds"] >= 0.1 and timing["images"] > 0
    assert "feedline" in ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()


def test_the_report_compares_with_the_fastest_peer_and_the_fastest_data_loader(benchmarks, pixel_corpus):
    runner, settings = benchmarks.runner, benchmarks.contestants.Settings(2, "memory")
    rates = {"feedline": [600, 900, 1200], "pillow": [50] * 3, "numpy": [100] * 3, "dali": [300, 450, 200]}
    results = {
        name: runner.Result(settings, rounds=[benchmarks.trial.Timing(rate, 1, 2) for rate in rounds])
        for name, rounds in rates.items()
    }
    results["ffcv"] = runner.Result(settings, missing=["ffcv"])
    report = benchmarks.report.Report(runner.Contest("tiny", pixel_corpus, 2, 3, 1, True, 60), "", results)
    text = benchmarks.report.as_markdown(report)
    assert "**3.00×** that of the fastest peer, DALI on CPU (2.00× to 6.00×" in text
    assert "**9.00×** that of the fastest DataLoader, DataLoader + numpy" in text
    assert "| FFCV | not installed: ffcv |" in text
    drawn = set(ElementTree.fromstring(benchmarks.chart.as_svg([report], "<A & B>")).itertext())
    assert {"<A & B>.", "FFCV", "not installed"} <= drawn
