import numpy as np
import pytest

from feedline import UsageError
from feedline_daemon import Dataset, DatasetWriter
from feedline_daemon.store.opening import open_store
from support import SHARED_DATA, cli, encoded, photos, picture, write_files

FRAMES = SHARED_DATA / "frames"


def test_writing_in_bulk_stores_what_single_writes_do(tmp_path):
    columns = {
        "image": photos(5),
        "label": range(5),
        "small": np.arange(10, dtype=">f4").reshape(5, 2),
        "large": np.ones((5, 600)),
        "word": np.array(list("abcde")),
        "points": [np.ones((n, 2)) for n in (1, 7, 0, 2, 3)],
        "tokens": [[[1] * n, [2]] for n in range(1, 6)],
    }
    with DatasetWriter(tmp_path / "single", ragged=["points"]) as writer:
        for row in range(5):
            writer.write({name: column[row] for name, column in columns.items()})
    with DatasetWriter(tmp_path / "bulk", ragged=["points"]) as writer:
        for rows in (slice(2), slice(0), slice(2, 5)):
            writer.write_many({name: column[rows] for name, column in columns.items()})
    single, bulk = (open_store(tmp_path / name).manifest for name in ("single", "bulk"))
    assert single == bulk and bulk.longest == {"points": 7, "tokens": 5}


def test_a_refused_sequence_changes_nothing(tmp_path):
    with DatasetWriter(tmp_path / "out") as writer:
        writer.write_sequence({"a": [1, 2], "b": [3, 4]}, "first")
        for fields, message in [
            ({"a": [1], "b": [1, 2]}, "one length"),
            ({"a": [1, 2], "b": [1, 2.5]}, "record 3, field 'b'"),
            ({"a": [], "b": []}, "at least one row"),
            ({"a": 1, "b": 2}, "a value for each record"),
        ]:
            with pytest.raises(UsageError, match=message):
                writer.write_sequence(fields)
        with pytest.raises(UsageError, match="write_sequence alone"):
            writer.write(a=1, b=2)
        writer.write_sequence({"a": [5], "b": [6]})
    sequences = Dataset(tmp_path / "out").sequences
    assert [(each.name, each["b"].tolist()) for each in sequences] == [("first", [3, 4]), ("1", [6])]


def test_edges_and_names_are_part_of_the_fingerprint(tmp_path):
    fingerprints = set()
    for number, (cut, name) in enumerate([(1, "a"), (2, "a"), (2, "b")]):
        with DatasetWriter(tmp_path / str(number)) as writer:
            writer.write_sequence({"x": range(cut)}, name)
            writer.write_sequence({"x": range(cut, 4)})
        fingerprints.add(open_store(tmp_path / str(number)).manifest.fingerprint)
    assert len(fingerprints) == 3


def test_repacking_shuffles_whole_sequences(tmp_path):
    expected = {f"s{n}": list(range(10 * n, 11 * n)) for n in range(1, 9)}
    with DatasetWriter(tmp_path / "source") as writer:
        for name, rows in expected.items():
            writer.write_sequence({"x": rows}, name)
    cli("pack", "lmdb", tmp_path / "source", tmp_path / "out", "--shuffle")
    found = {each.name: each["x"].tolist() for each in Dataset(tmp_path / "out").sequences}
    assert found == expected and list(found) != list(expected)


def test_frames_are_in_natural_order_and_a_gap_splits_them(tmp_path):
    frame = encoded(picture(0), ".png")
    files = {f"{clip}/{n}.png": frame for clip in ("walk/v10", "walk/v2", "run/v1") for n in (1, 2, 10)}
    source = write_files(tmp_path / "source", files | {"walk/v2/3.png": b"bad", "run/v1/0.png": b"bad"})
    cli("pack", "frames", source, tmp_path / "out", "--on-error", "skip", "--workers", 1)
    data = Dataset(tmp_path / "out")
    assert [
        (each.name, data.classes[each["label"][0]], [path.split("/")[2] for path in each["path"]])
        for each in data.sequences
    ] == [
        ("run/v1", "run", ["1.png", "2.png", "10.png"]),
        ("walk/v2", "walk", ["1.png", "2.png"]),
        ("walk/v2#2", "walk", ["10.png"]),
        ("walk/v10", "walk", ["1.png", "2.png", "10.png"]),
    ]


@pytest.mark.skipif(not FRAMES.exists(), reason="the shared frames are absent")
def test_real_frames_have_no_labels(tmp_path):
    cli("pack", "frames", FRAMES, tmp_path / "out")
    data = Dataset(tmp_path / "out")
    assert list(data.fields) == ["image", "path"]
    assert [(each.name, len(each["image"])) for each in data.sequences] == [("0", 16), ("1", 16)]
