"""`draft=True`: close to the exact result, and a function of the sample alone."""

import numpy as np
import pytest
from PIL import ImageOps

import feedline
from feedline import ops
from feedline.ops.chains import checked
from feedline_daemon import run_transform
from feedline_daemon.common.hashing import derive
from feedline_daemon.imaging.decode import decode_image
from imaging.pictures import difference, encoded, picture, plan, run
from support import cli, digests, through_json, write_files, write_images
from transform.test_shared_pixels import views_of

PIXELS = picture(301, 419)
CELLS = [
    *(encoded(PIXELS, orientation=orientation) for orientation in range(1, 9)),
    encoded(PIXELS[..., 0]),
    encoded(PIXELS[:150, :333], subsampling=0),
    encoded(PIXELS[:333, :170], subsampling=1),
    encoded(PIXELS, progressive=True),
    encoded(PIXELS, "PNG"),
]
KEYS = derive(7, np.arange(len(CELLS)))
CROP, FLIP = ops.RandomResizedCrop(24, (0.3, 1)), ops.RandomHorizontalFlip()
SOMETIMES = {
    "jitter": ops.RandomApply([ops.ColorJitter(0.1)]),
    "pointwise": ops.RandomPhotometricDistort(p=0.15),
    "fill": ops.RandomZoomOut(side_range=(1, 1.3)),
    "border": ops.RandomCrop(160, pad_if_needed=True, padding_mode="reflect"),
    "resize": ops.RandomApply([ops.Resize(200)]),
    "transpose": ops.RandomTranspose(),
    "python": ops.RandomApply([ImageOps.mirror]),
}
TRANSFORMS = {
    "train": [CROP, FLIP],
    "evaluate": [ops.Resize(37), ops.CenterCrop(32), ops.Normalize(0.5, 1 / 255)],
    "filters": [FLIP, ops.RandomResizedCrop(24, interpolation=("bicubic", "lanczos", "box", "hamming"))],
    "letterbox": [ops.Letterbox(40, fill=7), ops.RandomVerticalFlip()],
    "later stages": [CROP, FLIP, ops.ColorJitter(0.2), ops.Resize(20)],
    "python after": [CROP, SOMETIMES["python"]],
} | {
    f"after {name}": [FLIP, step, ops.RandomVerticalFlip(), CROP, FLIP, ops.RandomCrop((20, 22), padding=2)]
    for name, step in SOMETIMES.items()
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_draft_is_close_and_depends_on_neither_its_part_nor_a_stored_index(name):
    transform = checked(TRANSFORMS[name])
    drafts = run(transform, CELLS, keys=KEYS, draft=True)
    errors = difference(drafts, run(transform, CELLS, keys=KEYS)).mean(axis=(1, 2, 3))
    assert errors.max() < 2.5 and errors[-1] == 0
    assert errors.any() == (name != "after python")
    for row, cell in enumerate(CELLS):
        assert np.array_equal(run(transform, [cell], [b""], KEYS[row : row + 1], draft=True)[0], drafts[row])


def test_every_orientation_is_drafted_and_misses_no_fast_path():
    drafts, exact = (run([CROP], CELLS[:8], layout="nchw", draft=on) for on in (True, False))
    assert (drafts != exact).any(axis=(1, 2, 3)).all() and difference(drafts, exact).mean() < 1.5
    assert plan([CROP], CELLS[:8], draft=True)[0].misses == {}


@pytest.mark.parametrize(
    ("transform", "is_explained"),
    [
        ([ops.ColorJitter(0.2), CROP], True),
        ([ops.Pad(3), ops.Resize((24, 24))], True),
        ([ops.Resize((200, 200)), CROP], False),
        ([ops.Resize((24, 24), antialias=False)], False),
        ([ops.Resize((24, 24), interpolation="hamming", antialias=False)], False),
        ([ops.CenterCrop(24)], False),
    ],
)
def test_where_a_draft_does_not_apply_the_result_is_exact(transform, is_explained):
    cells = CELLS[:8]
    assert np.array_equal(run(transform, cells, draft=True), run(transform, cells))
    assert ("draft=True does not" in plan(transform, cells, draft=True)[0].misses.get(0, "")) == is_explained


@pytest.mark.parametrize("cell", [CELLS[0], CELLS[5]], ids=["upright", "turned"])
def test_other_views_change_nothing(cell):
    transforms = [[ops.RandomResizedCrop(100)], [CROP, FLIP], [ops.RandomCrop(290)]]
    for transform, made in zip(transforms, views_of(cell, transforms, KEYS[:4], draft=True), strict=True):
        for key, view in zip(KEYS[:4, None], made.out, strict=True):
            assert np.array_equal(view, run(transform, [cell], keys=key, draft=True)[0])


@pytest.mark.parametrize("orientation", [1, 6])
def test_annotations_and_targets_are_the_exact_ones(orientation):
    image = CELLS[orientation - 1]
    mask = (decode_image(image)[..., 0] > 128).astype(np.uint8)
    fields = {"boxes": [[20.0, 30, 200, 250]], "mask": mask, "target": image}
    roles = {name: name for name in fields}
    draft, exact = (
        run_transform([CROP, FLIP], image, draft=on, roles=roles, **fields) for on in (True, False)
    )
    assert all(np.array_equal(draft[name], exact[name]) for name in fields)
    assert 0 < difference(draft["image"], draft["target"]).mean() < 1.5


def test_a_stream_gives_drafts_explains_them_and_keeps_its_states_apart(tmp_path):
    options = {"batch_size": 5, "transform": [CROP, FLIP]}
    with feedline.local({"data": write_images(tmp_path / "data", CELLS)}, decoders=2) as feed:
        draft, exact = feed.stream("data", draft=True, **options), feed.stream("data", **options)
        assert "draft=True" in draft.explain() and "draft" not in exact.explain()
        for index, image in enumerate(draft.peek()["image"]):
            alone = run_transform([CROP, FLIP], CELLS[index], index=index, draft=True)
            assert np.array_equal(image, alone["image"])
        assert set(digests(draft)).isdisjoint(digests(exact))

        assert "draft" not in str(exact.state_dict())
        draft.load_state_dict(through_json(draft.state_dict()))
        for saved, other in [(draft, exact), (exact, draft)]:
            with pytest.raises(feedline.StateError, match="draft was (True and is False|False and is True)"):
                other.load_state_dict(through_json(saved.state_dict()))
        with pytest.raises(feedline.UsageError, match="draft"):
            feed.stream("data", draft=4, **options)


@pytest.mark.parametrize(("small", "flags", "notes"), [(1, [], 1), (20, [], 0), (1, ["--resize", 64], 0)])
def test_packing_large_photos_names_both_remedies(tmp_path, small, flags, notes):
    large = encoded(np.zeros((1200, 1800, 3), np.uint8))
    files = {f"a/{number}.jpg": cell for number, cell in enumerate([large] * 2 + CELLS[:1] * small)}
    done = cli(
        "pack", "folder", write_files(tmp_path / "in", files), tmp_path / "out", "--workers", 1, *flags
    )
    assert sum("draft=True" in line and "--resize" in line for line in done.stderr.splitlines()) == notes
