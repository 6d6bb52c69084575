import h5py
import numpy as np
import pytest
from click.testing import CliRunner

from feedline import FeedlineError
from feedline_daemon import Dataset
from feedline_daemon.cli.pack import pack
from feedline_daemon.pack import source

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (12, 5, 4, 3), np.uint8)
FLOATS = RANDOM.normal(size=(12, 7)).astype(">f4")


@pytest.fixture(autouse=True)
def small_blocks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(source, "_BLOCK_BYTES", 150)
    monkeypatch.setattr("signal.signal", lambda *_: None)


def packed(kind, file, *flags, out="out"):
    result = CliRunner().invoke(pack, [kind, file, out, *flags], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return Dataset(out)


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


@pytest.mark.parametrize("shuffle", [[], ["--shuffle"]])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed, save_hdf5])
def test_rows_keep_their_labels_and_groups(save, order, shuffle):
    save("a.npz", x=np.asarray(FLOATS, order=order), y=np.array([b"dog", b"cat"] * 3))
    data = packed("arrays", "a.npz", *shuffle)
    columns = data[:]
    places = columns.get("source_index", np.arange(12))
    assert (places != np.arange(12)).any() == bool(shuffle)
    assert (places[::2] % 2 == 0).all() and (places[1::2] == places[::2] + 1).all()
    assert np.array_equal(columns["data"], FLOATS[places]) and data.classes == ["cat", "dog"]
    assert np.array_equal(columns["label"], 1 - places // 2 % 2)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (PIXELS, PIXELS),
        (PIXELS.transpose(0, 3, 1, 2), PIXELS),
        (PIXELS[..., 0], PIXELS[..., :1].repeat(3, 3)),
    ],
)
def test_uint8_pictures_become_images(array, expected):
    np.save("a.npy", array)
    np.save("labels.npy", np.arange(12)[:, None])
    columns = packed("arrays", "a.npy", "--labels", "labels.npy")[:]
    assert np.array_equal(columns["image"], expected) and columns["label"].tolist() == list(range(12))


def test_images_can_be_changed_or_kept_plain():
    np.save("a.npy", PIXELS)
    assert packed("arrays", "a.npy", "--pad", "--workers", "1")[:]["image"].shape == (12, 5, 5, 3)
    assert packed("arrays", "a.npy", "--axes", "plain", out="plain").fields == {"data": "uint8[5, 4, 3]"}


def test_classes_come_from_another_dataset():
    np.savez("a.npz", x=FLOATS[:3], labels=["a", "b", "c"])
    np.savez("b.npz", x=FLOATS[:2], labels=["c", "a"])
    packed("arrays", "a.npz", out="train")
    assert packed("arrays", "b.npz", "--classes-from", "train")[:]["label"].tolist() == [2, 0]


@pytest.mark.parametrize(
    ("arrays", "flags", "message"),
    [
        ({"a": FLOATS, "b": FLOATS}, [], "holds a, b; choose with --data"),
        ({"a": FLOATS}, ["--data", "b"], "no array 'b' for --data"),
        ({"a": FLOATS}, ["--labels", "b"], "neither a file nor"),
        ({"a": FLOATS, "y": np.arange(5)}, [], "check --labels"),
        ({"a": PIXELS[:, :3]}, [], "--axes nhwc"),
        ({"a": FLOATS}, ["--axes", "nhw"], "needs uint8"),
        ({"a": PIXELS}, ["--max-pixels", "3"], "pixels"),
        ({"a": np.array([{}, {}])}, [], "nothing is unpickled"),
        ({"a": np.array([2**63], np.uint64)}, [], "does not fit"),
        ({"a": FLOATS[:0]}, [], "no rows"),
    ],
)
def test_a_mistake_is_explained(tmp_path, arrays, flags, message):
    np.savez("a.npz", **arrays)
    with pytest.raises(FeedlineError, match=message):
        packed("arrays", "a.npz", *flags)
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]


@pytest.mark.parametrize("save", [np.save, np.savez, lambda file, a: save_hdf5(file.name, a=a)])
def test_a_truncated_file_is_named(tmp_path, save):
    with open("a", "wb") as file:
        save(file, FLOATS)
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:-40])
    with pytest.raises(FeedlineError, match="cannot read a"):
        packed("arrays", "a")


@pytest.fixture
def speech():
    save_hdf5("other.h5", **{"g/phone": np.arange(3)})
    with h5py.File("a.h5", "w", track_order=True) as file:
        for name, rows in {
            "training/b": slice(9, 12),
            "training/a": slice(9),
            "training2/c": slice(1),
        }.items():
            file[f"{name}/acoustics"], file[f"{name}/phone"] = FLOATS[rows], np.arange(12)[rows]
            file[f"{name}/frames"], file[f"{name}/short"] = PIXELS[rows], np.arange(2)
            file[f"{name}/word"] = [f"é{n}" for n in range(12)][rows]
        file["training/note"] = 1
        file["outside"], file["via"] = h5py.ExternalLink("other.h5", "/"), h5py.SoftLink("/outside/g")
        file["loop"], file["alias"] = h5py.SoftLink("/loop"), h5py.SoftLink("training/b")
        file.create_dataset("stored/phone", (3,), "u1", external=[("other.h5", 0, 3)])
        layout = h5py.VirtualLayout((3,), "i8")
        layout[:] = h5py.VirtualSource("other.h5", "g/phone", (3,))
        file.create_virtual_dataset("virtual/phone", layout)


@pytest.mark.parametrize("flags", [[], ["--resize", "4", "--workers", "1"]])
def test_matching_groups_become_sequences(speech, flags):
    fields = "acoustics,phone,word,image=frames"
    data = packed("hdf5", "a.h5", "--groups", "/training/[^/]+", "--fields", fields, *flags)
    assert [(each.name, each["phone"].tolist()) for each in data.sequences] == [
        ("/training/a", list(range(9))),
        ("/training/b", [9, 10, 11]),
    ]
    assert np.array_equal(data[:]["acoustics"], FLOATS) and np.array_equal(data[:]["image"], PIXELS)
    assert data[10]["word"] == "é10"


def test_a_soft_link_within_the_file_is_followed(speech):
    assert len(packed("hdf5", "a.h5", "--groups", "alias", "--fields", "phone")) == 3


@pytest.mark.parametrize(
    ("groups", "fields", "message"),
    [
        ("/train/.*", "phone", "'train' of --groups matches no whole name among: .*/training"),
        ("/training/*", "phone", "regular expression"),
        ("/training/.*", "phones", "training/a has no array 'phones'.*acoustics"),
        ("/training/.*", "phone,short", "phone has 9 rows, short has 2"),
        ("/training/.*", "phone,phone", "distinct"),
        ("/outside/g", "phone", "another file"),
        ("/via", "phone", "another file"),
        ("/loop", "phone", "loop of links"),
        ("/stored", "phone", "other files"),
        ("/virtual", "phone", "other files"),
    ],
)
def test_groups_that_cannot_be_packed_are_explained(speech, groups, fields, message):
    with pytest.raises(FeedlineError, match=message):
        packed("hdf5", "a.h5", "--groups", groups, "--fields", fields)
