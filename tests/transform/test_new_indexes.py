"""Seek indexes that are built while a part is decoded."""

import numpy as np
import pytest
from PIL import Image

from feedline import ops
from feedline_daemon.common.hashing import derive
from feedline_daemon.imaging import kernel
from feedline_daemon.imaging.decode import check_image
from feedline_daemon.imaging.header import orientation_in
from feedline_daemon.imaging.seek_index import NO_INDEX, stored_indexes
from feedline_daemon.transform.encoded_images import EncodedImages
from feedline_daemon.transform.pipeline import Pipeline
from feedline_daemon.transform.render.renderer import Renderer
from feedline_daemon.transform.samples import Samples
from imaging.kernel.mutants import mutants, random_exif
from imaging.kernel.scans import scan_mutants
from imaging.pictures import encoded, picture, plan

CROP, MAX_PIXELS = [ops.RandomResizedCrop(16), ops.RandomHorizontalFlip()], 1 << 20
PLAIN = [encoded(picture(40, 60, number), orientation=number or None) for number in range(9)]
PROGRESSIVE = [encoded(picture(40, 60, number), progressive=True, orientation=number) for number in (1, 3, 6)]
REFUSED = [PROGRESSIVE[0][: PROGRESSIVE[0].rindex(b"\xff\xda")] + b"\xff\xd9", PLAIN[0][:-100]]
UNTRIED = [encoded(picture(40, 60), "PNG"), encoded(picture(40, 60), "raw"), PLAIN[0][:50], b""]


@pytest.fixture
def tried(monkeypatch):
    """For each call of the kernel, its files."""
    calls, build = [], kernel.build_indexes

    def record(files, max_pixels):
        calls.extend([list(map(bytes, files))] if files else [])
        return build(files, max_pixels)

    monkeypatch.setattr(kernel, "build_indexes", record)
    return calls


def test_all_views_share_one_call_whose_results_reach_the_samples(tried):
    expected = [*map(check_image, PLAIN), NO_INDEX, NO_INDEX]
    images, samples = EncodedImages.of_cells(PLAIN + REFUSED), Samples(np.arange(11), {})
    tried.clear()
    for exif in (False, True):
        pipeline, spans = Pipeline(CROP, exif, MAX_PIXELS), images.spans.repeat(2, axis=0)
        Renderer.of(pipeline, images.data, spans, derive(0, np.arange(22)), samples)
    assert tried == [PLAIN + REFUSED]
    assert samples.new_indexes.of(images.data) == dict(
        zip(images.spans[:, 0].tolist(), expected, strict=True)
    )
    assert not samples.new_indexes.of(images.data.copy())


def test_only_a_jpeg_whose_header_is_sound_and_within_the_limit_has_a_result():
    assert stored_indexes(UNTRIED, MAX_PIXELS) == [b""] * len(UNTRIED)
    assert stored_indexes(PLAIN + REFUSED, 40 * 60 - 1) == [b""] * 11


def test_a_cell_that_has_an_index_or_can_have_none_is_not_tried(tried):
    indexes = [check_image(PLAIN[0]), NO_INDEX, b"\1\2 an unknown version"]
    tried.clear()
    renderer, _ = plan(CROP, [PLAIN[0], REFUSED[0], PLAIN[1]], indexes)
    assert tried == [[PLAIN[1]]] and list(renderer.misses) == [1]


def test_pixels_and_bad_records_are_those_of_the_slow_way():
    rng = np.random.default_rng(0)
    cells = [*PLAIN, *REFUSED, *UNTRIED, *(mutant for _ in range(40) for mutant in mutants(rng, 8))]
    cells += [*PROGRESSIVE, *(mutant for _ in range(8) for mutant in scan_mutants(rng, 8))]
    results = []
    for indexes in ([NO_INDEX] * len(cells), [b""] * len(cells), stored_indexes(cells, MAX_PIXELS)):
        renderer, dtype = plan(CROP, cells, indexes, max_pixels=MAX_PIXELS)
        renderer.write(out := np.zeros((len(cells), 16, 16, 3), dtype))
        results.append((out.tobytes(), renderer.failed))
        assert (renderer.stored.is_indexed.sum() > 100) == (len(results) > 1)
    assert results[0] == results[1] == results[2] and len(renderer.failed) > 50


@pytest.mark.filterwarnings("ignore")
def test_the_short_cut_past_upright_exif_agrees_with_pillow():
    rng = np.random.default_rng(0)
    for metadata in (random_exif(rng) for _ in range(1000)):
        try:
            (exif := Image.Exif()).load(metadata)
            expected = exif.get(0x0112)
        except Exception:
            expected = 1
        assert orientation_in(metadata) == (expected if type(expected) is int and 1 <= expected <= 8 else 1)
