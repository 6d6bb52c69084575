"""Previews draw annotations where their objects are. Each object is a white rectangle on black."""

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import feedline
from feedline import contact_sheet, ops, samplers
from feedline.marks import colour_of
from feedline_daemon import DatasetWriter
from feedline_daemon.cli.inspect import inspect

CLASSES = ["", "cat", "Größe 猫\n\x1b[31m" + "w" * 500]
NORMALIZE = ops.Normalize((0.5, 0.4, 0.3), (0.2, 0.25, 0.3))
RESIZE, FLIP = ops.Resize((48, 64)), ops.RandomHorizontalFlip(1.0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dense-preview")
    roles = {"masks": ["mask", "masks"], "boxes": ["boxes"], "keypoints": ["points"], "keypoint_pairs": []}
    with (
        DatasetWriter(folder / "objects", classes=CLASSES, **roles) as objects,
        DatasetWriter(folder / "pairs", targets=["target"]) as pairs,
    ):
        for number in range(3):
            mask = np.zeros((40 + 4 * number, 60 - 4 * number), np.uint8)
            mask[8:24, 4:20] = number
            image, count = np.dstack([255 * (mask > 0)] * 3).astype(np.uint8), min(number, 1)
            objects.write(
                image=image,
                mask=mask,
                masks=(mask > 0)[None][:count],
                boxes=np.float32([[4, 8, 20, 24]])[:count],
                points=np.float32([[[12, 16, 2], [0, 0, 0]]])[:count],
                labels=np.array([number])[:count],
            )
            pairs.write(image=image, target=image.repeat(2, 0).repeat(2, 1))
    return folder


@pytest.fixture(scope="module")
def feed(folder):
    with feedline.local({name: folder / name for name in ("objects", "pairs")}, decoders=1) as running:
        yield running


@pytest.fixture
def tiles(monkeypatch):
    drawn, write = [], contact_sheet.write
    monkeypatch.setattr(contact_sheet, "write", lambda *given: (drawn.extend(given[1]), write(*given)))
    return drawn


def assert_marked(tiles, pictures=1):
    assert [len(tile.pictures) for tile in tiles] == [pictures] * 3 and not any(tile.alert for tile in tiles)
    assert [tile.marks[-1].labels for tile in tiles] == [[], ["cat"], CLASSES[2:]]
    for tile in tiles[1:]:
        for picture, marks in zip(tile.pictures, tile.marks, strict=True):
            white = picture[..., 0] > 200
            assert np.abs(marks.boxes[0][0] - Image.fromarray(white).getbbox()).max() < 1.5
            assert len(marks.masks) == 2 and all(np.mean((each > 0) != white) < 0.03 for each in marks.masks)
            assert white[tuple(marks.keypoints[0][0, 0, 1::-1].astype(int))]


@pytest.mark.parametrize(
    ("options", "pictures"),
    [
        ({"transform": [RESIZE, FLIP, NORMALIZE]}, 1),
        ({"transform": [FLIP], "collate": "list", "layout": "nhwc"}, 1),
        ({"transform": [FLIP, NORMALIZE], "collate": "pad"}, 1),
        ({"transform": [RESIZE, ops.RandomHorizontalFlip()], "views": 2}, 2),
        ({"views": {"plain": [[RESIZE]], "mirrored": [[RESIZE, FLIP], [ops.Resize((48, 64))]]}}, 3),
        ({"views": {"plain": [[]], "mirrored": [[FLIP], [RESIZE]]}, "collate": "pad"}, 3),
    ],
)
def test_each_picture_has_its_own_annotations(feed, tiles, tmp_path, options, pictures):
    with feed.stream("objects", batch_size=3, **options) as stream:
        stream.preview(tmp_path / "sheet.png")
    assert_marked(tiles, pictures)


@pytest.mark.parametrize("collate", [None, "list"])
def test_each_view_of_each_record_of_a_sample_has_its_own(feed, tiles, tmp_path, collate):
    options = {"sampler": samplers.Groups(3), "views": 2, "transform": RESIZE, "collate": collate}
    with feed.stream("objects", batch_size=1, **options) as stream:
        stream.preview(tmp_path / "sheet.png")
    assert [marks.labels for marks in tiles[0].marks[::2]] == [[], ["cat"], CLASSES[2:]]


def test_inspect_draws_annotations_on_the_image_that_they_describe(tiles, tmp_path):
    with DatasetWriter(tmp_path / "data", images=["thumb", "image"], boxes=["boxes"]) as writer:
        writer.write(
            thumb=np.zeros((4, 6, 3), "u1"), image=np.zeros((40, 60, 3), "u1"), boxes=[[4, 8, 20, 24]]
        )
    outcome = CliRunner().invoke(inspect, [str(tmp_path / "data"), "--preview", str(tmp_path / "sheet.png")])
    assert "60 to 60" in outcome.output and tiles[0].pictures[0].shape == (40, 60, 3)


def test_inspect_draws_the_same(folder, tiles, tmp_path):
    for name in ("objects", "pairs"):
        outcome = CliRunner().invoke(inspect, [str(folder / name), "--preview", str(tmp_path / "sheet.png")])
        assert outcome.exit_code == 0, outcome.output
    assert_marked(tiles[:3])
    assert tiles[3].titles == ["image, 40 x 60", "target, 80 x 120"]


@pytest.mark.parametrize("named", [False, True])
def test_a_target_stands_beside_its_image(feed, tiles, tmp_path, named):
    steps = [ops.RandomCrop(32), NORMALIZE]
    options = {"views": {"crop": [steps]}} if named else {"transform": steps}
    with feed.stream("pairs", batch_size=3, **options) as stream:
        stream.preview(tmp_path / "sheet.png")
        assert "'target': a target" in stream.explain()
    for image, target in (tile.pictures for tile in tiles):
        assert np.array_equal(image, target[::2, ::2]) and set(np.unique(target)) <= {0, 255}
    assert all(tile.is_one_region for tile in tiles)


def test_an_explanation_names_the_fields_that_follow_the_image(feed):
    with feed.stream(
        "objects", batch_size=3, fields=["image", "boxes", "mask"], transform=[RESIZE]
    ) as stream:
        text = stream.explain()
    assert "'boxes': boxes" in text and "'mask': a mask" in text and "points" not in text


def drawn(tmp_path, **sample):
    """The sheet's picture of a black image of 8 x 8, and its tile."""
    roles = {"boxes": "boxes", "mask": "mask", "points": "keypoints"}
    tile = contact_sheet.Tile([np.zeros((8, 8, 3), np.uint8)], [])
    tile = contact_sheet.annotated(tile, ["image"], [sample], roles, ())
    contact_sheet.write(tmp_path / "sheet.png", [tile])
    sheet = np.array(Image.open(tmp_path / "sheet.png"))
    return sheet[6 : len(sheet[0]) - 6, 6:-6], tile


def test_marks_are_drawn_in_their_places(tmp_path):
    mask = np.zeros((8, 8), np.uint8)
    mask[4:, 6:] = 3
    cases = [
        ({"boxes": np.float32([[1, 2, 5, 3]])}, (1, 2, 5, 3), 0),
        ({"mask": mask}, (6, 4, 8, 8), 3),
        ({"mask": mask[None]}, (6, 4, 8, 8), 0),
        ({"points": np.float32([[[2, 7, 1], [5, 5, 0]]])}, (2, 7, 2, 7), 0),
    ]
    for sample, extent, number in cases:
        pixels, _ = drawn(tmp_path, **sample)
        found = Image.fromarray((pixels == colour_of(number)).all(2)).getbbox()
        assert np.abs(np.array(found) * 8 / len(pixels) - extent).max() < 0.1, sample


@pytest.mark.parametrize(
    ("sample", "alert"),
    [
        ({"mask": np.ones((4, 8), np.uint8)}, "mask does not fit the image"),
        ({"boxes": np.ones((2, 5))}, "boxes does not fit the image"),
        ({"boxes": np.float32([[np.nan, 0, 1, 1]])}, "a box or keypoint has NaN or infinity"),
        ({"boxes": np.float32([[6, 6, 1, 1], [-1e30, 0, 1e30, 4]]), "labels": ["a"]}, ""),
    ],
)
def test_odd_annotations_do_not_stop_a_preview(tmp_path, sample, alert):
    assert drawn(tmp_path, **sample)[1].alert == alert
