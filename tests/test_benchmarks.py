"""The benchmark's contestants do the work that they are timed on."""

import importlib
import itertools
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

PHOTOS, RECORDS, BATCH_SIZE, SIDE = 4, 64, 16, 32
BLUE_STEP = 60


@pytest.fixture(scope="module")
def benchmarks():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[1])
        importlib.import_module("benchmarks.contestants")
        yield importlib.import_module("benchmarks")


@pytest.fixture(scope="module")
def corpus(benchmarks, tmp_path_factory):
    """Red rises to the right and green downwards, which shows crop and flip. Blue names the photo."""
    folder = tmp_path_factory.mktemp("photos")
    green, red = np.indices((256, 256), np.uint8)
    for number in range(PHOTOS):
        pixels = np.dstack([red, green, np.full_like(red, BLUE_STEP * number)])
        Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=95)
    photos = benchmarks.corpus.find_photos(folder, RECORDS)
    return benchmarks.corpus.prepare(photos, RECORDS, tmp_path_factory.mktemp("work"), deadline=60)


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("name", "storage"),
    [("feedline", "packed"), ("torchvision", "lmdb"), ("pillow", "lmdb"), ("opencv", "files")],
)
def test_contestants_deliver_shuffled_epochs_of_cropped_and_flipped_rgb(benchmarks, corpus, name, storage):
    workloads, contestant = benchmarks.workloads, benchmarks.contestants.CONTESTANTS[name]
    steps = (workloads.RandomResizedCrop(SIDE), workloads.RandomHorizontalFlip())
    workload = workloads.Workload("small", steps, SIDE, batch_size=BATCH_SIZE)
    settings = benchmarks.contestants.Settings(1, storage)
    with closing(contestant.batches(workload, corpus, settings)) as batches:
        taken = list(itertools.islice(batches, 4 * RECORDS // BATCH_SIZE))
    assert {images.shape for images, _ in taken} == {workload.batch_shape(contestant.layout)}
    images, labels = map(np.concatenate, zip(*taken, strict=True))
    assert images.dtype == workload.dtype

    epochs = labels.reshape(-1, RECORDS)
    assert (np.sort(epochs) == np.arange(RECORDS)).all()
    assert len(np.unique(epochs, axis=0)) == len(epochs)

    red, green, blue = np.moveaxis(images.astype(float), contestant.layout.index("c"), 0)
    assert np.abs(blue.mean((1, 2)) - BLUE_STEP * (labels % PHOTOS)).max() < 3
    across, down = (red[:, :, -1] - red[:, :, 0]).mean(1), (green[:, -1] - green[:, 0]).mean(1)
    assert 0.3 < (across < 0).mean() < 0.7
    areas = np.abs(across) * down / 256**2
    assert 0.05 < areas.min() < 0.2 and 0.35 < areas.mean() < 0.55 and areas.max() > 0.7
