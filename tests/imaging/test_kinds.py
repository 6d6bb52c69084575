"""Pixels are what the file shows, or there is a message that names the cause."""

import contextlib

import numpy as np
import pytest
from PIL import Image

from feedline import BadRecordError
from feedline_daemon import Dataset, DatasetWriter
from feedline_daemon.common.image_signatures import is_image
from feedline_daemon.imaging import notes
from feedline_daemon.imaging.decode import BadImage, check_image, decode_image
from imaging.kinds import KINDS, TIFF_LAYOUTS, in_mode, in_some_releases, samples, saved, tiff
from imaging.pictures import difference, run
from support import Daemon, cli, write_files, write_images


@pytest.mark.parametrize("name", KINDS)
def test_a_sound_file_gives_its_picture_or_the_true_cause(name, capfd):
    file, shows, message, tolerance = KINDS[name]
    if shows is None:
        with pytest.raises(BadImage, match=message) as refusal:
            check_image(file)
        assert "damaged" not in str(refusal.value) and "truncated" not in str(refusal.value)
    else:
        with notes.collecting() as found:
            pixels = decode_image(file)
            assert np.array_equal(run([], [file])[0], pixels)
        assert is_image(file) and difference(pixels, shows).max() <= tolerance
        assert message in found[0] if message else not found
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", list(in_some_releases()), ids=lambda kind: kind.message)
def test_a_kind_that_only_some_releases_decode_is_never_wrong(kind):
    try:
        assert difference(decode_image(kind.file), kind.shows).max() <= kind.tolerance
    except BadImage as refusal:
        assert kind.message in str(refusal) and "damaged" not in str(refusal)


def test_a_cut_file_of_any_kind_is_refused():
    accepted = []
    for name, kind in KINDS.items():
        with contextlib.suppress(BadImage):
            decode_image(kind.file[: len(kind.file) // 3])
            accepted.append(name)
    assert accepted == []


def test_a_jpeg_without_its_end_marker_is_whole_or_truncated():
    file, shows, *_ = KINDS["JPEG RGB"]
    assert np.array_equal(decode_image(file[:-2]), shows)
    progressive = saved(in_mode("RGB"), "JPEG", progressive=True)
    for cut in (file[:-20], progressive[: progressive.rindex(b"\xff\xda")], progressive[:-20]):
        with pytest.raises(BadImage, match="truncated"):
            decode_image(cut)


@pytest.mark.parametrize("layout", TIFF_LAYOUTS)
def test_every_tiff_layout_is_turned_once(layout):
    file = tiff(samples(3), "rgb", extratags=[(274, "H", 1, 6)], **TIFF_LAYOUTS[layout])
    assert np.array_equal(decode_image(file), np.rot90(samples(3), -1))
    assert np.array_equal(decode_image(file, exif=False), samples(3))


def test_packing_gives_a_note_once_and_names_the_first_file(tmp_path):
    dark, full = KINDS["PNG 12 of 16"].file, KINDS["PNG 1x16"].file
    write_files(tmp_path / "in", {"a.png": full, "b.png": dark, "c.png": dark, "d.png": dark})
    printed = cli("pack", "folder", tmp_path / "in", tmp_path / "out").stderr
    assert printed.count("little of its range") == 1 and "b.png and 2 more: a 16-bit PNG" in printed


def test_a_daemon_logs_a_note_once(tmp_path):
    dataset = write_images(tmp_path / "dark", [KINDS["PNG 12 of 16"].file] * 4, unchecked=range(4))
    with Daemon({"dark": dataset}, "--decoders", 1) as daemon, daemon.connect() as feed:
        assert len(list(feed.stream("dark", batch_size=2))) == 2
        assert daemon.log.count("little of its range") == 1


@pytest.mark.parametrize(("dtype", "unfit"), [("u2", 4095), ("i4", -1), ("f4", 0.5)])
def test_a_deep_pillow_image_is_never_clipped(dtype, unfit, tmp_path):
    with DatasetWriter(tmp_path / "data") as writer:
        with pytest.raises(BadRecordError, match="scale it to 8 bits"):
            writer.write(image=Image.fromarray(np.full((2, 2), unfit, dtype)))
        writer.write(image=Image.fromarray(np.full((2, 2), 200, dtype)))
    assert (Dataset(tmp_path / "data")[0]["image"] == 200).all()
