"""Views of one image decode it once where that is less work, and get the bytes that they would get alone."""

import numpy as np
import pytest

from feedline import ops
from feedline_daemon.common.hashing import derive
from feedline_daemon.imaging.decode import check_image
from feedline_daemon.imaging.limits import DEFAULT_MAX_PIXELS
from feedline_daemon.transform.pipeline import Pipeline
from feedline_daemon.transform.render.renderer import Renderer, write_together
from feedline_daemon.transform.render.stored_images import StoredImages
from imaging.pictures import encoded, picture, run

PIXELS = picture(300, 420)
CELLS = {
    "jpeg": encoded(PIXELS),
    "gray": encoded(PIXELS[..., 0]),
    "turned": encoded(PIXELS, orientation=6),
    "mirrored": encoded(PIXELS, orientation=2),
    "progressive": encoded(PIXELS, progressive=True),
    "png": encoded(PIXELS, "PNG"),
}
LARGE = [ops.RandomResizedCrop(40, (0.4, 1), interpolation="bicubic"), ops.RandomHorizontalFlip()]
EDITED = [
    ops.RandomResizedCrop(24, (0.05, 0.4)),
    ops.RandomApply([ops.ColorJitter(0.4)]),
    ops.Normalize(0.5, 0.5),
    ops.RandomErasing(),
]
PADDED = [ops.RandomCrop(320, pad_if_needed=True, fill=9)]


@pytest.fixture
def decodes(monkeypatch):
    calls, decode = [], StoredImages.decode
    monkeypatch.setattr(StoredImages, "decode", lambda *arguments: calls.append(1) or decode(*arguments))
    return calls


def views_of(cell, transforms, keys, index=None, draft=False):
    index = check_image(cell) if index is None else index
    data = np.frombuffer(cell + index, np.uint8)
    spans = np.tile([0, len(cell), len(cell), len(index)], (len(keys), 1))
    destinations = []
    for transform in transforms:
        pipeline = Pipeline(transform, True, DEFAULT_MAX_PIXELS, draft=draft)
        renderer = Renderer.of(pipeline, data, spans, keys)
        out = np.empty((len(keys), *renderer.row_shape(0)), pipeline.dtype)
        destinations.append(renderer.destination(out, np.arange(len(keys))))
    write_together(destinations)
    return destinations


@pytest.mark.parametrize("kind", CELLS)
def test_views_decode_once_and_equal_those_made_alone(decodes, kind):
    keys, transforms = derive(3, np.arange(4)), [LARGE, EDITED, PADDED]
    made = views_of(CELLS[kind], transforms, keys)
    assert len(decodes) == 1
    for transform, each in zip(transforms, made, strict=True):
        assert np.array_equal(each.out, run(transform, [CELLS[kind]] * 4, keys=keys))


def test_small_crops_that_lie_far_apart_are_decoded_apart(decodes):
    views_of(encoded(picture(1500, 1500)), [[ops.RandomCrop(16)]], derive(3, np.arange(4)))
    assert not decodes


def test_a_damaged_image_fails_all_its_views():
    made = views_of(CELLS["png"][:-2000], [LARGE, EDITED], derive(3, np.arange(2)), index=b"")
    assert [sorted(each.renderer.failed) for each in made] == [[0, 1], [0, 1]]
