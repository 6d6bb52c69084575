"""In each dense workload, every contestant delivers the same forms, with annotations on their objects."""

import itertools
import random
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

RECORDS, BATCH_SIZE, BATCHES = 16, 8, 4
SIDES = {"lsj": 128, "ssd": 0, "segmentation": 96, "pairs": 32}
# Objects are inverted, so they are light.
DARK, LIGHT = 20, 180
CONTESTANTS = ["feedline", "torchvision", "pillow", "albumentations"]


@pytest.fixture(scope="module")
def deliver(benchmarks, tmp_path_factory):
    """Samples as dicts, with images as HWC levels."""
    work = tmp_path_factory.mktemp("dense")
    Image.new("RGB", (64, 48), (DARK,) * 3).save(work / "dark.jpg")
    blocks = np.random.default_rng(0).integers(0, 256, (12, 12), np.uint8)
    Image.fromarray(blocks).resize((192, 192)).save(work / "textured.jpg")

    def deliver(name, task):
        contestant, workload = benchmarks.contestants.CONTESTANTS[name], benchmarks.workloads.WORKLOADS[task]
        if contestant.missing():
            pytest.skip(f"{name} is not installed")
        workload = replace(workload, side=SIDES[task], batch_size=BATCH_SIZE)
        photos = [work / ("textured.jpg" if task == "pairs" else "dark.jpg")] * RECORDS
        corpus = benchmarks.dense_corpus.prepare(workload.data, photos, RECORDS, work, deadline=60)
        step = workload.normalize or benchmarks.workloads.Normalize((0, 0, 0), (1, 1, 1))
        # Without workers, a peer draws from the generators that are seeded here.
        settings = replace(contestant.usual(workload, 1), workers=int(name == "feedline"))
        random.seed(0)
        torch.manual_seed(0)
        samples = []
        with closing(contestant.batches(workload, corpus, settings)) as batches:
            for *arrays, _ in itertools.islice(batches, BATCHES):
                assert not workload.complaint(arrays, contestant.layout)
                for values in zip(*arrays, strict=True):
                    samples.append(sample := dict(zip(workload.forms, map(np.array, values), strict=True)))
                    for field in sample.keys() & {"image", "target"}:
                        pixels = np.moveaxis(sample[field], contestant.layout.index("c") - 1, -1)
                        sample[field] = 255 * (pixels * step.std + step.mean)
        return samples

    with pytest.MonkeyPatch.context() as patch:
        for name, size in {"LONGEST_SIDE": 160, "PAIR_HEIGHT": 192, "PAIR_WIDTH": 256}.items():
            patch.setattr(benchmarks.dense_corpus, name, size)
        yield deliver


def overlap(samples, covered):
    """Of the light pixels, and those that the annotations cover."""
    light = np.array([sample["image"][..., 0] > LIGHT for sample in samples])
    return (light & covered).sum() / (light | covered).sum()


@pytest.mark.parametrize("name", CONTESTANTS)
def test_lsj_scales_and_pads_images_with_their_masks_and_boxes(deliver, name):
    samples = deliver(name, "lsj")
    assert overlap(samples, np.array([sample["masks"].any(0) for sample in samples])) > 0.8
    padding = [(np.abs(sample["image"] - (123, 117, 104)).max(2) < 0.01) for sample in samples]
    assert not any(each[0].all() for each in padding) and 0.15 < np.mean(padding) < 0.65
    for sample in samples:
        for (left, top, right, bottom), mask in zip(sample["boxes"], sample["masks"], strict=True):
            ys, xs = np.nonzero(mask)
            assert ((left - 3 < xs) & (xs < right + 3) & (top - 3 < ys) & (ys < bottom + 3)).all()


@pytest.mark.parametrize("name", CONTESTANTS)
def test_ssd_distorts_zooms_and_crops_images_with_their_boxes(deliver, name):
    samples = deliver(name, "ssd")
    centres = [
        sample["image"][int(top + bottom) // 2, int(left + right) // 2, 0]
        for sample in samples
        for left, top, right, bottom in sample["boxes"]
    ]
    assert len(centres) >= len(samples) and np.mean(np.array(centres) > 125) > 0.85
    assert np.ptp(np.percentile(centres, [20, 80])) > 5
    widths = [sample["image"].shape[1] for sample in samples]
    assert min(widths) < 160 < max(widths)


@pytest.mark.parametrize("name", CONTESTANTS)
def test_segmentation_resizes_and_crops_images_with_their_masks(deliver, name):
    samples = deliver(name, "segmentation")
    masks, images = (np.array([sample[field] for sample in samples]) for field in ("mask", "image"))
    assert overlap(samples, (masks > 0) & (masks < 255)) > 0.8
    assert (masks == 255).any() and np.abs(images[masks == 255]).max() < 0.01


@pytest.mark.parametrize("name", CONTESTANTS)
def test_pairs_show_one_region(deliver, name):
    for sample in deliver(name, "pairs"):
        shrunk = sample["target"].reshape(32, 4, 32, 4, 3).mean((1, 3))
        assert np.abs(shrunk - sample["image"]).mean() < 3 < sample["image"].std()
