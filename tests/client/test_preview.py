"""A preview shows the pixels that a plain uint8 stream gives, and says what they are."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import feedline
from feedline import UsageError, contact_sheet, ops, samplers
from feedline_daemon import DatasetWriter
from support import digest, digests, photos, picture, write_images

CLASSES = ["cat", "dog", "Größe 猫\n\x1b[31m", "w" * 5000]
CROP = ops.RandomResizedCrop(28)
NORMALIZE = ops.Normalize((0.5, 0.4, 0.3), (0.2, 0.25, 0.3))
MEANS = np.random.default_rng(0).uniform(0, 255, (28, 28, 3))


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("preview")
    with DatasetWriter(folder / "pets", classes=CLASSES) as writer:
        for number in range(300):
            writer.write(image=picture(number), label=number % 4)
    with DatasetWriter(folder / "stereo", images=["left", "right"]) as writer:
        for number in range(4):
            left, right = picture(number), picture(number + 9)
            writer.write(left=left, right=right, depth=np.ones((8, 8, 3), np.float32))
    write_images(folder / "damaged", [*photos(2), b"no image", *photos(2)], unchecked={2})
    with feedline.local({path.name: path for path in folder.iterdir()}, decoders=1) as running:
        yield running


@pytest.fixture
def preview(feed, tmp_path, monkeypatch):
    """The tiles and the heading that are drawn for a stream, and its batch."""
    drawn, write = [], contact_sheet.write
    monkeypatch.setattr(contact_sheet, "write", lambda *given: (drawn.append(given[1:]), write(*given)))

    def preview(name="pets", batch_size=4, **options):
        with feed.stream(name, batch_size=batch_size, **options) as stream:
            stream.preview(tmp_path / "sheet.png")
            return *drawn[-1], stream.peek()

    return preview


def plain(feed, name="pets", **options):
    with feed.stream(name, batch_size=4, layout="nhwc", **options) as stream:
        return stream.peek()


def pictures(tiles):
    return np.array([tile.pictures for tile in tiles], int)


@pytest.mark.parametrize(
    ("last", "options"),
    [
        ([], {}),
        ([], {"color": "bgr", "layout": "nhwc"}),
        ([], {"color": "gray"}),
        ([NORMALIZE], {}),
        ([NORMALIZE], {"color": "bgr"}),
        ([ops.Normalize(0.5, 0.2, dtype="float16")], {"color": "gray", "layout": "nhwc"}),
        ([ops.Whiten((100, 120, 140), (50, 0, 70))], {"color": "bgr"}),
        ([ops.Whiten(MEANS, MEANS[..., 0] + 1)], {}),
        ([lambda image: np.asarray(image) / 255], {}),
    ],
)
def test_every_form_of_a_batch_gives_the_same_pictures(feed, preview, last, options):
    tiles, heading, _ = preview(transform=[CROP, *last], **options)
    expected = plain(feed, transform=[CROP], color="gray" if options.get("color") == "gray" else "rgb")
    assert np.abs(pictures(tiles)[:, 0] - expected["image"]).max() <= 1
    assert [tile.lines for tile in tiles] == [[name, f"record {row}"] for row, name in enumerate(CLASSES)]
    assert "stretched" not in str(heading)


@pytest.mark.parametrize("last", [ops.Standardize(), lambda image: np.asarray(image) / 50 - 2])
def test_an_unknown_scale_is_stretched_and_said_to_be(feed, preview, last):
    tiles, heading, _ = preview(transform=[CROP, last])
    for shown, image in zip(pictures(tiles), plain(feed, transform=[CROP])["image"], strict=True):
        assert np.abs(shown - (image - image.min()) / np.ptp(image) * 255).max() < 1
    assert "stretched" in heading[-1]


def test_views_records_and_fields_stand_side_by_side(feed, preview):
    def views(first, second):
        return {"global": [[CROP, *first], [CROP, *second]], "local": [[ops.RandomResizedCrop(12)]] * 3}

    pairs = {"sampler": samplers.Groups(2)}
    tiles, *_ = preview(views=views([NORMALIZE], [ops.Normalize(0, 1)]), **pairs)
    expected = plain(feed, views=views([], []), **pairs)
    assert tiles[0].titles == ["global"] * 4 + ["local"] * 6 and tiles[0].lines == [
        "cat, dog",
        "records 0, 1",
    ]
    assert np.array_equal(tiles[3].pictures[:4], expected["global"][3].reshape(4, 28, 28, 3))
    assert np.array_equal(tiles[3].pictures[4:], expected["local"][3].reshape(6, 12, 12, 3))

    tiles, _, batch = preview("stereo", layout="nhwc")
    assert tiles[0].titles == ["left", "right"]
    assert np.array_equal(pictures(tiles), np.stack([batch["left"], batch["right"]], 1))

    tiles, *_ = preview(transform=[lambda image: {"a": image, "b": np.full((5, 5), np.nan), "n": 3}])
    assert tiles[0].titles == ["image.a", "image.b"] and "NaN" in tiles[0].alert


def test_soft_labels_show_their_classes_and_shares(preview):
    tiles, _, batch = preview(transform=[CROP, NORMALIZE, ops.MixUp(50, label_smoothing=0.1)])
    cat, dog = batch["label"][1, :2]
    assert tiles[1].lines[:-1] == sorted([f"{cat:.0%} cat", f"{dog:.0%} dog"], reverse=True)


def test_bad_and_filler_rows_are_marked(preview):
    tiles, heading, _ = preview("damaged", 6, on_error="skip", last="pad")
    assert [tile.alert for tile in tiles] == ["", "", "bad record 2, replaced", "", "", "filler"]
    assert heading[0] == "damaged: 6 rows, 2 not valid"


def test_a_huge_batch_is_bounded_and_still_shows_a_filler(preview, tmp_path):
    tiles, heading, _ = preview(batch_size=301, last="pad", transform=[CROP])
    assert len(tiles) == 64 and tiles[-1].alert == "filler" and "64 of 301" in heading[0]
    tiles, *_ = preview(batch_size=20, views=40, transform=[CROP])
    assert pictures(tiles).shape[:2] == (8, 32) and "first 32" in tiles[0].lines[-1]


def test_the_file_has_the_pixels_and_nothing_is_consumed(feed, tmp_path):
    def opened():
        return feed.stream("pets", batch_size=100, shuffle=True, transform=[ops.Resize((224, 224))])

    with opened() as stream, opened() as untouched:
        loop = iter(stream)
        batches = [digest(next(loop))]
        stream.preview(tmp_path / "sheet.png")
        image = stream.peek()["image"][0].transpose(1, 2, 0)
        assert [*batches, *map(digest, loop)] == digests(untouched)
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    top, left = divmod(sheet.tobytes().index(image[0].tobytes()) // 3, sheet.shape[1])
    assert np.array_equal(sheet[top : top + 224, left : left + 224], image)


def test_names_that_no_font_has_can_still_be_told_apart(tmp_path):
    def drawn(name):
        contact_sheet.write(tmp_path / "sheet.png", [contact_sheet.Tile([picture(0)], [name])])
        return (tmp_path / "sheet.png").read_bytes()

    names = ["猫", "犬", "é", "è", "\x00", "\n", "\udc80", ""]
    assert len(set(map(drawn, names))) == len(names)


def test_what_cannot_be_drawn_is_refused(feed, preview, tmp_path):
    with pytest.raises(UsageError, match="no image to preview"):
        preview("stereo", fields=["depth"])
    with feed.stream("pets", batch_size=1) as stream, pytest.raises(UsageError, match="cannot write"):
        stream.preview(tmp_path / "absent" / "sheet.png")


def test_only_a_preview_needs_pillow(daemon, tmp_path):
    program = (
        "import sys; sys.modules['PIL'] = None; import feedline\n"
        f"stream = feedline.connect({daemon.endpoint!r}).stream('n9', batch_size=4)\n"
        "print(len(list(stream))); stream.preview('sheet.png')"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, cwd=tmp_path, timeout=60
    )
    assert done.stdout == "3\n" and "UsageError: drawing a preview needs Pillow" in done.stderr
