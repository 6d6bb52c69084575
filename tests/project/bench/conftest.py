import importlib

import numpy as np
import pytest
from PIL import Image

from project.bench.sizes import BLUE_STEP, HEIGHT, PHOTOS, RECORDS, SIDE, WIDTH


@pytest.fixture(scope="module")
def benchmarks():
    for name in ("__main__", "contestants.opencv_augment", "in_place"):
        importlib.import_module(f"benchmarks.{name}")
    return importlib.import_module("benchmarks")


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
