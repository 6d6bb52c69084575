import os
import pickle

import cv2
import msgpack
import numpy as np
import pytest

import feedline
from feedline import BadRecordError, DatasetError
from feedline_daemon.store.sources.format import UnreadableError
from feedline_daemon.store.sources.lmdb import safe_pickle
from store.sources.lmdb.databases import datum, write_database
from support import SHARED_DATA, cli, decoded, needs_shared_data, photos, picture

COUNT = 12
NUMBERS = [0, 1, 2, 3, 5, 8, 9, 10, 11, 20, 100, 101]  # with gaps, and out of order as unpadded text
JPEGS = photos(COUNT)
PIXELS = np.stack([picture(n) for n in range(COUNT)])
DECODED = np.stack([decoded(jpeg) for jpeg in JPEGS])
LABELS = [n - 2 for n in range(COUNT)]
GRAY = PIXELS[..., :1]
FLOATS = np.arange(COUNT * 20, dtype=np.float32).reshape(COUNT, 5, 2, 2) / 4


def keyed(pattern, value):
    return {pattern % number: value(n) for n, number in enumerate(NUMBERS)}


def raw(pixels, order="chw"):
    height, width, channels = pixels[0].shape
    stored = pixels.transpose(0, 3, 1, 2) if order == "chw" else pixels
    return lambda n: datum((channels, height, width), stored[n].tobytes(), LABELS[n])


def listed(dumps, pattern, value):
    entries = keyed(pattern, lambda n: dumps(value(n)))
    return entries | {"__keys__": dumps([key.encode() for key in entries]), "__len__": dumps(COUNT)}


def pickled(protocol):
    return lambda value: pickle.dumps(value, protocol)


def msgpack_numpy(value):
    def encode(array):
        return {b"nd": True, b"type": array.dtype.str, b"shape": array.shape, b"data": array.tobytes()}

    return msgpack.packb(value, default=encode)


DRAGON = {"size": b"12", "zfill": b"4"}
STYLEGAN = keyed("64-%05d", JPEGS.__getitem__) | keyed("128-%05d", lambda n: JPEGS[0]) | {"length": b"12"}
OCR = keyed("image-1%08d", JPEGS.__getitem__) | keyed("label-1%08d", lambda n: f"é {n}".encode())

# Each has: its entries, the options that it needs, the layout to report, its images, and its labels.
CASES = {
    "caffe-raw": (keyed("%08d_a/b.jpg", raw(PIXELS[..., ::-1])), {}, "caffe", PIXELS, LABELS),
    "caffe-encoded": (
        keyed("%08d_x", lambda n: datum(None, JPEGS[n], LABELS[n], encoded=True)),
        {},
        "caffe",
        DECODED,
        LABELS,
    ),
    "caffe-encoded-old": (
        keyed("%d", lambda n: datum((3, 0, 0), JPEGS[n], LABELS[n])),
        {},
        "caffe",
        DECODED,
        LABELS,
    ),
    "mnist": (keyed("%08d", raw(GRAY)), {}, "caffe", GRAY.repeat(3, 3), LABELS),
    "cifar": (keyed("%05d", raw(PIXELS)), {"pixel_order": "chw-rgb"}, "caffe", PIXELS, LABELS),
    "features": (
        keyed("%d", lambda n: datum((5, 2, 2), floats=FLOATS[n].ravel())),
        {},
        "caffe",
        FLOATS,
        None,
    ),
    "dragon": (keyed("%04d", raw(PIXELS[..., ::-1], "hwc")) | DRAGON, {}, "dragon", PIXELS, LABELS),
    "dragon-bare": (
        keyed("%04d", raw(PIXELS[..., ::-1], "hwc")),
        {"layout": "dragon"},
        "dragon",
        PIXELS,
        LABELS,
    ),
    "dragon-labels": (
        keyed("%04d", lambda n: datum(None, JPEGS[n], 99, encoded=True, labels=[n, 7])) | DRAGON,
        *({}, "dragon", DECODED, [[n, 7] for n in range(COUNT)]),
    ),
    "dragon-ragged": (
        keyed("%04d", lambda n: datum(None, JPEGS[n], encoded=True, labels=range(n % 3 + 1))),
        *({}, "caffe", DECODED, [list(range(n % 3 + 1)) for n in range(COUNT)]),
    ),
    "dragon-first-unlabelled": (
        keyed("%04d", lambda n: datum(None, JPEGS[n], encoded=True, labels=range(n % 3))) | DRAGON,
        *({}, "dragon", DECODED, [list(range(n % 3)) for n in range(COUNT)]),
    ),
    "ragged-arrays": (
        keyed("%d", lambda n: pickle.dumps((JPEGS[n], np.arange(n % 3 + 1)))) | {"len": pickle.dumps(COUNT)},
        *({}, "pickle", DECODED, [list(range(n % 3 + 1)) for n in range(COUNT)]),
    ),
    "pixel-arrays": (
        keyed(
            "%d", lambda n: pickle.dumps({"image": PIXELS[n, ..., ::-1], "label": LABELS[n], "key": "mine"})
        ),
        *({"pixel_order": "hwc-bgr"}, "pickle", PIXELS, LABELS),
    ),
    "ocr": (OCR | {"num-samples": b"12"}, {}, "ocr", DECODED, [f"é {n}" for n in range(COUNT)]),
    "lsun": (keyed("f%04x", JPEGS.__getitem__), {}, "images", DECODED, None),
    "stylegan2": (STYLEGAN, {"resolution": 64}, "stylegan2", DECODED, None),
    **{
        f"pickle-{protocol}": (
            listed(pickled(protocol), "%d", lambda n: (JPEGS[n], np.array([LABELS[n]]))),
            *({}, "pickle", DECODED, LABELS),
        )
        for protocol in (0, 2, 4, 5)
    },
    "old-msgpack": (
        listed(lambda value: msgpack.packb(value, use_bin_type=False), "%d", lambda n: (JPEGS[n], LABELS[n])),
        *({}, "msgpack", DECODED, LABELS),
    ),
    "tensorpack": (
        listed(msgpack_numpy, "%08d", lambda n: [np.frombuffer(JPEGS[n], np.uint8), LABELS[n]]),
        *({}, "msgpack", DECODED, LABELS),
    ),
    "tensorpack-arrays": (
        listed(pickled(4), "%08d", lambda n: [np.asfortranarray(PIXELS[n] / 2), np.int64(LABELS[n]), "note"]),
        *({}, "pickle", PIXELS / 2, LABELS),
    ),
}


def whole(feed, name, **options):
    return feed.stream(name, batch_size=100, layout="nhwc", **options).peek()


def plain(values):
    return [value if isinstance(value, str) else value.tolist() for value in values]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("layouts"), {}
    for number, (name, (entries, options, *_)) in enumerate(CASES.items()):
        path = write_database(folder / name, entries, single_file=number % 2, engine=int(number % 3 == 0))
        made[name] = {"path": path, **options}
    return made


@pytest.fixture(scope="module")
def served(sources):
    with feedline.local(sources, decoders=1) as feed:
        yield feed


@pytest.mark.parametrize("name", CASES)
def test_each_layout_is_recognised_and_served_in_sample_order(served, name):
    *_, layout, images, labels = CASES[name]
    batch = whole(served, name)
    assert np.array_equal(batch["image"], images) and batch["image"].dtype == images.dtype
    assert (plain(batch["label"]) if "label" in batch else None) == labels
    assert set(batch["key"]) <= CASES[name][0].keys() and len(served.dataset(name)) == COUNT
    (reported,) = (each["layout"] for each in served.status()["datasets"] if each["name"] == name)
    assert reported.split()[0] == layout


@pytest.mark.parametrize("name", ["cifar", "dragon-ragged", "tensorpack-arrays"])
def test_repacking_keeps_every_field(served, sources, tmp_path, name):
    flags = [word for key, value in CASES[name][1].items() for word in (f"--{key.replace('_', '-')}", value)]
    cli("pack", "lmdb", sources[name]["path"], tmp_path / "out", *flags)
    with feedline.local({name: tmp_path / "out"}, decoders=1) as feed:
        repacked = whole(feed, name)
    assert {key: plain(value) for key, value in repacked.items()} == {
        key: plain(value) for key, value in whole(served, name).items()
    }


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (keyed("%05d", raw(PIXELS)), "could be in any order.*--pixel-order"),
        (STYLEGAN, "resolutions 64, 128.*--resolution"),
        (
            keyed("%08d_x", lambda n: b"\x0a\x04" + datum((3, 1))),
            "SSD AnnotatedDatum or Caffe2.*DatasetWriter",
        ),
        (
            keyed("%d", lambda n: bytes(16) + b"\xff\xff\xff\xff" + JPEGS[n]) | {"__len__": bytes(9)},
            "pyarrow",
        ),
        (keyed("%d", lambda n: b"some text"), "not known.*--layout"),
        ({}, "no samples"),
        (DRAGON, r"only metadata \(size, zfill\)"),
    ],
)
def test_what_cannot_be_served_says_why_and_what_to_do(tmp_path, entries, message):
    with pytest.raises(DatasetError, match=message):
        feedline.local({"data": write_database(tmp_path / "db", entries)}, decoders=1)


def test_a_broken_first_record_does_not_decide_the_fields(tmp_path):
    entries = CASES["pickle-4"][0] | {"0": pickle.dumps((b"<html>404</html>", np.array([1])))}
    with feedline.local({"data": write_database(tmp_path / "db", entries)}, decoders=1) as feed:
        assert whole(feed, "data", on_error="skip").valid.tolist() == [False] + [True] * (COUNT - 1)


class Calls:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def test_a_pickle_that_would_call_a_function_is_refused(tmp_path):
    calling = pickle.dumps((Calls(os.mkdir, str(tmp_path / "ran")), 1))
    with pytest.raises(DatasetError, match="would call posix.mkdir"):
        feedline.local({"data": write_database(tmp_path / "all", {"0": calling})}, decoders=1)
    entries = CASES["pickle-4"][0] | {"5": calling, "__keys__": calling}
    with feedline.local({"data": write_database(tmp_path / "one", entries)}, decoders=1) as feed:
        with pytest.raises(BadRecordError, match=r"key '5'.*would call"):
            whole(feed, "data", fields=["label"])
        assert whole(feed, "data", on_error="skip").valid.tolist() == [n != 4 for n in range(COUNT)]
    assert not (tmp_path / "ran").exists()


def test_damaged_pickles_and_object_arrays_are_only_ever_unreadable():
    with pytest.raises(UnreadableError, match="not plain data"):
        safe_pickle.loads(pickle.dumps(np.array([None, 1])))
    rng, original, refused = np.random.default_rng(0), pickle.dumps([FLOATS[0], np.int8(3), b"x"], 4), 0
    for _ in range(500):
        damaged = bytearray(original)
        damaged[rng.integers(len(damaged))] = rng.choice([byte for byte in range(256) if byte != ord("r")])
        try:
            safe_pickle.loads(damaged)
        except UnreadableError:
            refused += 1
    assert 100 < refused < 500


@needs_shared_data
def test_the_real_databases():
    folder = SHARED_DATA / "lmdb"
    counts = {
        "caffe-raw-colour": 8,
        "caffe-raw-old": 17,
        "ocr": 10,
        "basicsr-gt": 2,
        "basicsr-lq": 2,
        "ocr-broken-image": 1,
    }
    with feedline.local({name: folder / name for name in counts}, decoders=1) as feed:
        with pytest.raises(BadRecordError, match="image-000000001"):
            whole(feed, "ocr-broken-image")
        del counts["ocr-broken-image"]
        assert {name: len(list(feed.stream(name, batch_size=1))) for name in counts} == counts
        batch = whole(feed, "caffe-raw-colour")
        assert whole(feed, "ocr", fields=["label"])["label"][-1] == "DAVIDSON"
    for key, image in zip(batch["key"], batch["image"], strict=True):
        source = cv2.imread(str(folder / "caffe-raw-colour.sources" / key.partition("_")[2]))
        assert np.array_equal(image, cv2.resize(source, (256, 256))[:, :, ::-1])
    for name, cause in {
        "no-samples": "no samples",
        "git-lfs-pointer": "git lfs pull",
        "ocr-labels-only": "labels only",
    }.items():
        assert cause in cli("inspect", folder / name, code=1).stderr
