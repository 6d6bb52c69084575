"""Masks and targets from a second folder or database, in place and packed."""

import io
import json
import os
import pickle
import shutil

import lmdb
import numpy as np
import pytest
from PIL import Image

import feedline
from feedline import DatasetError
from feedline_daemon import Dataset
from feedline_daemon.pack import seek_index
from feedline_daemon.pack.folder import read_folder
from feedline_daemon.serve import config
from feedline_daemon.store.opening import open_store
from feedline_daemon.store.references import reopen
from feedline_daemon.store.sources.options import SourceOptions
from support import ROOT, cli, decoded, encoded, picture, write_files


def ids(seed, dtype=np.uint8):
    blocks = np.random.default_rng(seed).choice([0, 2, 15, np.iinfo(dtype).max], (4, 4)).astype(dtype)
    return blocks.repeat(12, 0).repeat(16, 1)


def mask_file(values):
    image, out = Image.fromarray(values), io.BytesIO()
    if values.dtype == np.uint8:
        image.putpalette(bytes(range(256)) * 3)
    image.save(out, "PNG")
    return out.getvalue()


def named(folder, names):
    """Each file holds its name, which shows what was paired."""
    return write_files(folder, {name: name.encode() for name in names.split()})


def database(path, entries):
    with lmdb.open(str(path), lock=False) as environment, environment.begin(write=True) as transaction:
        for key, value in entries.items():
            transaction.put(key.encode(), value)
    return path


def read_all(store):
    return store.read(store.manifest.fields, np.arange(store.manifest.records))


def paired(images, **options):
    given = {name: str(value) for name, value in options.items()}
    return open_store(images, SourceOptions(**given))


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """VOC's layout, with targets twice as large, and BasicSR's two databases."""
    root, names = tmp_path_factory.mktemp("pairs"), ["a.1", "b", "sub/c"]
    small = {name: encoded(picture(n)) for n, name in enumerate(names)}
    large = {name: encoded(picture(n, 480, 640)) for n, name in enumerate(names)}
    write_files(root / "images", {f"{name}.jpg": data for name, data in (small | {"a": small["b"]}).items()})
    write_files(root / "masks", {f"{name}.png": mask_file(ids(n)) for n, name in enumerate(names)})
    write_files(root / "large", {f"{name}.jpeg": data for name, data in large.items()})
    database(root / "lq", small)
    database(root / "gt", large | {"0": large["b"]})
    return root


@pytest.mark.parametrize(
    ("images", "masks", "options", "expected", "classes"),
    [
        ("a.jpg a.b.jpg s/a.jpg", "a.png a.b.png s/a.png z.png", {}, "a.b.png a.png s/a.png", None),
        ("c/1.jpg d/1.jpg d/2.jpg", "c/1.png d/2.png", {"unpaired": "skip"}, "c/1.png d/2.png", ["c", "d"]),
        ("01x4.png 01x2.png", "01.png", {"match": "{}x4:{}", "unpaired": "skip"}, "01.png", None),
        ("s/1_im.png", "s/m1_id.png s/m1_rgb.png", {"match": "{}_im:m{}_id"}, "s/m1_id.png", ["s"]),
    ],
)
def test_packing_and_serving_pair_the_same_files(tmp_path, images, masks, options, expected, classes):
    images, masks = named(tmp_path / "images", images), named(tmp_path / "masks", masks)
    store = paired(images, masks=masks, **options)
    source = read_folder(images, None, SourceOptions(masks=str(masks), **options))
    assert read_all(store)[0]["mask"] == expected.encode().split()
    entries = source.entries(list(range(source.count)))
    assert [os.path.relpath(entry.images["mask"], masks) for entry in entries] == expected.split()
    assert (store.manifest.fields, store.manifest.notes) == (source.fields, source.notes)
    assert store.manifest.classes == source.classes == classes


@pytest.mark.parametrize(
    ("images", "masks", "message"),
    [
        ("a.jpg b.jpg", "a.png", "b.jpg: it has no mask named b in .*masks.*--unpaired skip"),
        ("a.jpg", "a.png a.tif", "a.jpg: it has two masks in .*, a.png and a.tif"),
        ("a.jpg a.png", "a.png", "both a.jpg and a.png would have the mask a.png"),
        ("0001x4.png 0002x4.png", "0001.png 0002.png", r"--match '\{\}x4:\{\}' on"),
        ("u/u_1_left.png u/u_2_left.png", "u/u_1_gt.png u/u_2_gt.png", r"--match '\{\}_left:\{\}_gt' on"),
        ("a.jpg", "train2/deep/a.png other/a.png", "paths below the two folders must agree"),
    ],
)
def test_a_missing_or_doubled_partner_is_named(tmp_path, images, masks, message):
    images, masks = named(tmp_path / "images", images), named(tmp_path / "masks", masks)
    with pytest.raises(DatasetError, match=message):
        paired(images, masks=masks)
    with pytest.raises(DatasetError, match=message):
        first = read_folder(images, None, SourceOptions(masks=str(masks))).first_fault
        raise DatasetError(f"{first.origin}: {first.fault}")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("images", {"masks": "images/sub"}, "lie among the images"),
        ("images", {"masks": "maks"}, "masks: .* does not exist; did you mean"),
        ("images", {"targets": "gt"}, "is a folder of images, so its targets must be one too"),
        ("images", {"masks": "masks", "match": "x4"}, "match is an image's name and its partner's"),
        ("images", {"unpaired": "skip"}, "name one of those too"),
        (ROOT / "tests/frozen/dataset-1", {"masks": "masks"}, "packed dataset.*roles="),
    ],
)
def test_options_that_cannot_apply_are_refused(pairs, monkeypatch, source, options, message):
    monkeypatch.chdir(pairs)
    with pytest.raises(DatasetError, match=message):
        paired(pairs / source, **options)


def test_streams_get_the_same_pairs_packed_and_in_place(pairs, tmp_path, monkeypatch):
    monkeypatch.chdir(pairs)
    flags = "--masks", "masks", "--targets", "large", "--workers", 1
    done = cli("pack", "folder", "images", tmp_path / "packed", *flags, "--unpaired", "skip")
    assert "left out 1 image(s) without a mask, such as a.jpg" in done.stderr
    sources = {
        "packed": tmp_path / "packed",
        "folder": {"path": "images", "masks": pairs / "masks", "targets": "large", "unpaired": "skip"},
        "lmdb": {"path": "lq", "targets": "gt"},
    }
    with feedline.local(sources, decoders=1) as feed:
        for name in sources:
            batch = feed.stream(name, batch_size=3, layout="nhwc").peek()
            for row in range(3):
                assert np.array_equal(batch["image"][row], decoded(encoded(picture(row))))
                assert np.array_equal(batch["target"][row], decoded(encoded(picture(row, 480, 640))))
                assert name == "lmdb" or np.array_equal(batch["mask"][row], ids(row))


def test_a_misfit_is_named_by_pack_and_verify(pairs, tmp_path):
    masks = shutil.copytree(pairs / "masks", tmp_path / "masks")
    (masks / "b.png").write_bytes(mask_file(ids(0)[1:]))
    flags = "--masks", masks, "--unpaired", "skip", "--workers", 1
    for command in (("pack", "folder", pairs / "images", tmp_path / "out"), ("verify", pairs / "images")):
        done = cli(*command, *flags, code=1)
        assert all(part in done.stdout + done.stderr for part in ("b.jpg", "47 x 64"))
        assert command[0] == "verify" or str(masks / "b.png") in done.stderr


def test_a_config_and_a_dataset_keep_their_partners_from_any_folder(pairs, tmp_path, monkeypatch):
    (tmp_path / "a.toml").write_text('[datasets]\nsr = { path = "lq", targets = "gt" }')
    assert config.load(tmp_path / "a.toml").datasets["sr"].source_options.targets == str(tmp_path / "gt")
    monkeypatch.chdir(pairs)
    pickled = pickle.dumps(Dataset("lq", targets="gt"))
    monkeypatch.chdir(tmp_path)
    assert pickle.loads(pickled)[1]["target"].shape == (480, 640, 3)


def test_jpeg_targets_get_seek_indexes_and_a_plain_index_stays(pairs):
    plain = open_store(pairs / "gt").directory
    store = paired(pairs / "gt", targets=pairs / "gt")
    assert plain.exists() and store.directory != plain
    store = paired(pairs / "lq", targets=pairs / "gt")
    seek_index.build(store, workers=1, max_pixels=10**6)
    room, used = memoryview(bytearray(1 << 22)), iter(range(0, 1 << 22, 1 << 19))
    spans = reopen(store.reference()).read_images(
        store.manifest.field("target"), np.arange(3), lambda size: (next(used), room), {}
    )
    assert (spans[:, 3] > 1).all()
    assert store.shards_holding(np.array([0]), np.array([3])) == ["data.mdb", str(pairs / "gt/data.mdb")]


def test_a_changed_mask_is_a_bad_record_and_then_indexed_again(pairs, tmp_path):
    masks = shutil.copytree(pairs / "masks", tmp_path / "masks")
    before = paired(pairs / "images", masks=masks, unpaired="skip")
    (masks / "b.png").write_bytes(wide := mask_file(ids(9, np.uint16)))
    assert "b.png was" in read_all(before)[1][1]
    after = paired(pairs / "images", masks=masks, unpaired="skip")
    assert read_all(after)[0]["mask"][1] == wide
    assert (before.manifest.wide_masks, after.manifest.wide_masks) == ([], ["mask"])
    assert before.manifest.fingerprint != after.manifest.fingerprint


def test_a_changed_database_of_targets_stops_its_readers(pairs, tmp_path):
    targets = shutil.copytree(pairs / "gt", tmp_path / "gt")
    before = paired(pairs / "lq", targets=targets)
    database(targets, {"b": (other := encoded(picture(9)))})
    with pytest.raises(DatasetError, match=r"gt/data\.mdb was changed"):
        read_all(before)
    assert read_all(paired(pairs / "lq", targets=targets))[0]["target"][1] == other


def test_a_frozen_index_with_partners_is_what_is_written_and_read(tmp_path):
    frozen = shutil.copytree(ROOT / "tests" / "frozen" / "index-pairs", tmp_path / "frozen")
    fresh = paired(frozen / "lq", targets=frozen / "gt")
    old = json.loads((frozen / "keys" / "manifest.json").read_text())
    assert (old["format"], old["fingerprint"]) == (2, fresh.manifest.fingerprint)
    shutil.copytree(frozen / "keys", fresh.directory, dirs_exist_ok=True)
    (fresh.directory / "manifest.checksum").unlink()
    values, faults = read_all(paired(frozen / "lq", targets=frozen / "gt"))
    assert not (fresh.directory / "manifest.checksum").exists()
    assert ([decoded(cell).shape for cell in values["target"]], faults) == ([(2, 2, 3)] * 2, {})
