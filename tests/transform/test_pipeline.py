import random
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from feedline import ops
from feedline.ops.arguments import INTERPOLATIONS
from feedline_daemon.common.hashing import derive
from feedline_daemon.imaging import kernel
from feedline_daemon.imaging.decode import check_image, decode_image
from feedline_daemon.imaging.seek_index import NO_INDEX
from feedline_daemon.transform.ops.crops import random_boxes
from feedline_daemon.transform.render.recording import Unfit
from imaging.kernel.jpegs import noise
from imaging.pictures import difference, encoded, picture, plan, run, run_one

TRAINING = [ops.RandomResizedCrop(32), ops.RandomHorizontalFlip()]
JPEGS = [encoded(picture(50 + 7 * n, 90 - 5 * n, n), subsampling=n % 3) for n in range(6)]


def random_op(rng):
    size = rng.randint(4, 70), rng.randint(4, 70)
    padding, fill = [rng.randint(0, 12) for _ in range(4)], rng.choice([0, (200, 100, 50)])
    filters = rng.choices(["bilinear", "bilinear", "bicubic", "lanczos", "box", "hamming", "area"], k=2)
    return rng.choice(
        [
            ops.RandomResizedCrop(size, interpolation=filters),
            ops.Resize(rng.choice([size, size[0]]), filters[0]),
            ops.RandomApply([ops.Resize(size, filters[0])]),
            ops.CenterCrop(size),
            ops.RandomCrop(size, padding, True, fill, rng.choice(["constant"] * 3 + ["reflect"])),
            ops.RandomHorizontalFlip(),
            ops.RandomVerticalFlip(),
        ]
    )


def one_op_at_a_time(chain, cell, key):
    pixels = decode_image(cell)
    for number, op in enumerate(chain):
        placeholders = [ops.RandomVerticalFlip(0)] * number  # an op's draws depend on its position
        pixels = run_one([*placeholders, op], pixels, keys=key[None])
    return pixels


def test_folded_equals_unfolded():
    rng = random.Random(0)
    cells = [*JPEGS[:2], encoded(picture(41, 66), orientation=7), encoded(picture(9, 30)[..., 0], "raw")]
    indexes = [check_image(cell) for cell in cells]
    for trial in range(200):
        chain = [*(random_op(rng) for _ in range(rng.randint(1, 4))), ops.CenterCrop((33, 40))]
        keys = derive(trial, np.arange(len(cells)))
        unfolded = [one_op_at_a_time(chain, cell, key) for cell, key in zip(cells, keys, strict=True)]
        assert np.array_equal(run(chain, cells, indexes, keys), unfolded), chain


def test_draws_are_frozen():
    keys = derive(0, np.arange(3))
    boxes = np.hstack(random_boxes(ops.RandomResizedCrop(8), np.tile((375, 500), (3, 1)), keys))
    assert boxes.tolist() == [[67, 141, 273, 299], [22, 44, 294, 296], [38, 140, 335, 328]]
    numbered = encoded(np.arange(100, dtype=np.uint8).reshape(10, 10), "raw")
    chain = [ops.RandomCrop(2), ops.RandomHorizontalFlip(), ops.RandomVerticalFlip()]
    assert run(chain, [numbered] * 8)[:, 0, 0, 0].tolist() == [64, 96, 12, 41, 81, 80, 62, 25]


def test_the_seek_index_never_changes_a_pixel():
    indexes = [check_image(cell) for cell in JPEGS]
    assert all(indexes)
    expected = run(TRAINING, JPEGS, indexes)
    assert np.array_equal(run(TRAINING, JPEGS, [b""] * 6), expected)
    assert np.array_equal(run(TRAINING, JPEGS, [NO_INDEX] * 6), expected)
    assert np.array_equal(run(TRAINING, JPEGS, [index[:9] for index in indexes]), expected)
    assert np.array_equal(run(TRAINING, JPEGS, [b"\x09" + index[1:] for index in indexes]), expected)


def test_each_image_draws_one_filter_evenly_and_keeps_its_crop():
    names, cells = (
        ("bilinear", "bicubic", "nearest"),
        [encoded(noise(np.random.default_rng(0), 40, 50), "raw")] * 300,
    )
    mixed = run([ops.RandomResizedCrop(9, interpolation=names)], cells)
    drew = np.array(
        [
            (mixed == run([ops.RandomResizedCrop(9, interpolation=name)], cells)).all(axis=(1, 2, 3))
            for name in names
        ]
    )
    assert (drew.sum(axis=0) == 1).all()
    assert np.abs(drew.sum(axis=1) - 100).max() < 25
    assert drew.argmax(axis=0)[:6].tolist() == [2, 0, 1, 1, 0, 0]  # frozen


@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("name", INTERPOLATIONS)
def test_a_resize_to_the_same_size_changes_nothing(name, antialias):
    pixels = picture(20, 31)
    assert np.array_equal(run_one([ops.Resize(20, name, antialias=antialias)], pixels), pixels)


@pytest.mark.parametrize(
    "chain",
    [
        TRAINING,
        [ops.Resize(40), ops.CenterCrop(32), ops.Normalize(0.5, 0.5)],
        [
            ops.RandomHorizontalFlip(),
            ops.RandomResizedCrop(32, interpolation=("bilinear", "bicubic", "lanczos")),
        ],
    ],
)
def test_indexed_and_raw_cells_take_one_kernel_call(chain, monkeypatch):
    cells = [*JPEGS, encoded(picture(40, 50), orientation=3), encoded(picture(40, 50), "raw")]
    indexes, calls, render = [check_image(cell) for cell in cells], [], kernel.render_jobs
    monkeypatch.setattr(
        kernel, "render_jobs", lambda jobs, *a, **k: calls.append(len(jobs)) or render(jobs, *a, **k)
    )
    run(chain, cells, indexes)
    assert calls == [8]


def test_opencv_takes_over_when_the_kernel_refuses(monkeypatch):
    indexes, expected, render = (
        [check_image(cell) for cell in JPEGS],
        run(TRAINING, JPEGS),
        kernel.render_jobs,
    )

    asked = []

    def refuse_jpegs(jobs, *args, **options):
        asked.append(jobs)
        return np.zeros(len(jobs), bool) if jobs["index_length"].any() else render(jobs, *args, **options)

    monkeypatch.setattr(kernel, "render_jobs", refuse_jpegs)
    assert np.array_equal(run(TRAINING, JPEGS, indexes), expected)
    assert asked


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("color", ["rgb", "bgr", "gray"])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16"])
def test_layout_color_and_normalize_apply_last(layout, color, dtype):
    chain = [ops.Resize(30), ops.RandomCrop(32, padding=4, fill=(250, 20, 90))]
    cells = [JPEGS[0], encoded(picture(40, 50), "PNG"), encoded(picture(40, 50)[..., 0], "raw")]
    expected = run(chain, cells)
    mean, std = (0.4, 0.2) if color == "gray" else ((0.2, 0.4, 0.6), (0.2, 0.3, 0.4))
    if color == "gray":
        expected = np.array([Image.fromarray(image).convert("L") for image in expected])[..., None]
    if dtype != "uint8":
        chain, expected = [*chain, ops.Normalize(mean, std, dtype=dtype)], (expected / 255 - mean) / std
    expected = expected[..., ::-1] if color == "bgr" else expected
    out = run(chain, cells, layout=layout, color=color)
    assert out.dtype == dtype
    tolerance = 2e-3 if dtype == "float16" else 1e-5
    assert difference(out.transpose(0, 2, 3, 1) if layout == "nchw" else out, expected).max() <= tolerance


def test_failed_rows_are_named_and_left_alone():
    too_large = encoded(picture(100, 101))
    cells = [b"", JPEGS[0], JPEGS[1][:-300], b"FLPX" + bytes(40), too_large]
    indexes = [b"", b"", b"", b"", check_image(too_large)]
    pending, _ = plan([ops.RandomCrop(20)], cells, indexes, max_pixels=10_000)
    out = np.full((5, 20, 20, 3), 77, np.uint8)
    pending.write(out)
    assert sorted(pending.failed) == [0, 2, 3, 4]
    assert pending.failed[2] == "the JPEG is truncated"
    assert "max_pixels" in pending.failed[4]
    assert (out == 77).all(axis=(1, 2, 3)).tolist() == [True, False, True, True, True]


@pytest.mark.parametrize(
    ("op", "message"), [(ops.RandomCrop(20), "pad_if_needed=True"), (ops.Resize(2000), "max_pixels")]
)
def test_an_op_that_cannot_apply_names_the_row(op, message):
    with pytest.raises(Unfit, match=message) as caught:
        plan([op], [JPEGS[0], encoded(picture(2, 300), "raw")])
    assert caught.value.row == 1


def test_unindexed_images_are_not_all_held_at_once():
    large = np.zeros((700, 700, 3), np.uint8)
    cells = [encoded(large, "PNG")] * 24
    tracemalloc.start()
    run([ops.Resize(690), ops.Resize(16)], cells, [b""] * 24)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * large.nbytes
