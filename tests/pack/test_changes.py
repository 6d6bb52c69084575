"""Resizing, re-encoding and shuffling as a dataset is packed; and awkward images."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps

import feedline
from feedline_daemon.store.opening import open_store
from support import SHARED_DATA, cli, encoded, needs_shared_data, photos, picture, write_files


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def reference(data):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGBA").convert("RGB")


def stored(path):
    store = open_store(path)
    return store.read(store.manifest.fields, np.arange(store.manifest.records))[0]


def served(path):
    with feedline.local({"data": path}, decoders=1) as feed:
        return {
            batch["path"][0]: batch["image"][0] for batch in feed.stream("data", batch_size=1, layout="nhwc")
        }


def distance(pixels, image):
    assert pixels.shape == np.asarray(image).shape
    return np.abs(pixels.astype(int) - image).mean()


@pytest.fixture
def folder(tmp_path):
    jpeg = saved(Image.fromarray(picture(0, 40, 80)), "JPEG", exif=turned(6))
    return write_files(tmp_path / "source", {"a.jpg": jpeg, "b.png": encoded(picture(1, 20, 30), ".png")})


@pytest.mark.parametrize(
    ("flags", "magics"),
    [((), (b"\xff\xd8", b"\x89P")), (("--raw",), (b"FL",) * 2), (("--quality", 98), (b"\xff\xd8",) * 2)],
)
def test_resizing_turns_an_image_once(folder, tmp_path, flags, magics):
    cli("pack", "folder", folder, tmp_path / "out", "--resize", 20, *flags)
    cells, images = stored(tmp_path / "out")["image"], served(tmp_path / "out")
    assert tuple(cell[:2] for cell in cells) == magics
    assert flags or cells[1] == (folder / "b.png").read_bytes()  # it has that size already
    assert (
        distance(images["a.jpg"], reference((folder / "a.jpg").read_bytes()).resize((20, 40), Image.BILINEAR))
        < 9
    )


def test_padding_fits_a_square(folder, tmp_path):
    cli("pack", "folder", folder, tmp_path / "out", "--resize", 30, "--pad", "--raw")
    images = served(tmp_path / "out")
    assert images["a.jpg"].shape == (30, 30, 3) and not images["a.jpg"][:, :7].any()
    assert np.array_equal(images["b.png"], np.pad(picture(1, 20, 30), ((5, 5), (0, 0), (0, 0))))


def test_a_shuffle_is_seeded_and_keeps_each_records_place(tmp_path):
    images = photos(30)
    source = write_files(tmp_path / "source", {f"{n:02d}.jpg": image for n, image in enumerate(images)})
    orders = []
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        cli("pack", "folder", source, tmp_path / name, "--shuffle", "--seed", seed)
        values = stored(tmp_path / name)
        orders.append(order := values["source_index"].tolist())
        assert (values["path"], values["image"]) == (
            [f"{n:02d}.jpg" for n in order],
            [images[n] for n in order],
        )
    assert orders[0] == orders[1] != orders[2] and sorted(orders[0]) == list(range(30)) != orders[0]


def test_awkward_images_give_the_right_picture(tmp_path):
    image = Image.fromarray(picture(3))
    jpeg, with_alpha = saved(image, "JPEG"), Image.fromarray(np.dstack([picture(3), picture(4)[..., 0]]))
    files = {
        "cmyk.jpg": saved(image.convert("CMYK"), "JPEG"),
        "gray.jpg": saved(image.convert("L"), "JPEG"),
        "progressive.jpg": saved(image, "JPEG", progressive=True),
        "stray.jpg": jpeg[:20] + b"\0\1\2" + jpeg[20:],
        "palette.png": saved(image.convert("P"), "PNG"),
        "alpha.png": saved(with_alpha, "PNG"),
        "deep.png": saved(Image.fromarray(picture(3)[..., 0].astype(np.uint16) * 257), "PNG"),
        "png.jpeg": saved(image, "PNG"),
        **{
            f"{n}.{kind}": saved(image, kind, exif=turned(n))
            for n in range(1, 9)
            for kind in ("jpeg", "png", "webp")
        },
    }
    said = cli("pack", "folder", write_files(tmp_path / "source", files), tmp_path / "out")
    assert "progressive.jpg: a progressive JPEG is stored with a lossless baseline copy" in said.stderr
    assert "of which copies and seek indexes take" in said.stdout
    images = served(tmp_path / "out")
    assert {name for name, data in files.items() if distance(images[name], reference(data)) > 1} == set()


def test_an_image_past_the_pixel_limit_is_refused_from_its_header(folder, tmp_path):
    assert (
        "max_pixels=1000"
        in cli("pack", "folder", folder, tmp_path / "out", "--max-pixels", 1000, code=1).stderr
    )
    cli("pack", "folder", folder, tmp_path / "out")
    with (
        feedline.local({"data": tmp_path / "out"}, decoders=1, max_pixels=1000) as feed,
        pytest.raises(feedline.BadRecordError, match="a.jpg.*max_pixels=1000"),
    ):
        feed.stream("data", batch_size=1).peek()
    jpeg = bytearray(photos(1)[0])
    size = jpeg.index(b"\xff\xc0") + 5
    jpeg[size : size + 4] = (12_000).to_bytes(2) * 2
    (folder / "claims.jpg").write_bytes(jpeg)
    assert "12000 x 12000" in cli("pack", "folder", folder, tmp_path / "other", code=1).stderr


@needs_shared_data
def test_the_real_awkward_images_lose_only_the_truncated_two(tmp_path):
    source = SHARED_DATA / "images"
    cli("pack", "folder", source, tmp_path / "out", "--on-error", "skip")
    images = served(tmp_path / "out")
    assert {path.name for path in source.iterdir()} - images.keys() == {
        "truncated_image.png",
        "truncated_jpeg.jpg",
    }
    assert {
        name for name in images if distance(images[name], reference((source / name).read_bytes())) > 1
    } == set()
