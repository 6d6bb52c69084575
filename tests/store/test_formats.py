"""Each stored format has a frozen sample here, which every later release must open."""

import json
import shutil

import numpy as np
import pytest

import feedline
from feedline import DatasetError, ops
from feedline_daemon import Dataset
from feedline_daemon.common import raw_image
from feedline_daemon.store.opening import open_store
from support import ROOT, write_images

FROZEN = ROOT / "tests" / "frozen"


@pytest.fixture(scope="module")
def frozen():
    with feedline.local({"data": FROZEN / "dataset-1"}, decoders=1) as feed:
        yield feed


def test_a_dataset_of_format_1_opens_whole(frozen):
    described = frozen.dataset("data")
    assert (len(described), described.classes, described.vocabulary) == (6, ["even", "odd"], ["a", "b"])
    batch = frozen.stream("data", batch_size=6, layout="nhwc").peek()
    for row in range(6):
        assert np.abs(batch["image"][row].astype(int) - (40 * row, 100, 200)).max() <= 2
        assert (batch["label"][row], batch["weight"][row], batch["path"][row]) == (
            row % 2,
            row / 2,
            f"é{row}",
        )
        assert (batch["small"][row] == row).all() and (batch["large"][row] == -row).all()
        assert batch["ragged"][row].tolist() == [[row, 1]] * row
        assert (batch["tags"][row].tolist(), batch["words"][row]) == (list(range(row)), ["w"] * row)
        assert [tokens.tolist() for tokens in batch["tokens"][row]] == [[row], [], [1, 2]]
    assert (batch["image"].shape, batch["small"].shape, batch["large"].shape) == (
        (6, 16, 24, 3),
        (6, 2, 3),
        (6, 1100),
    )


def test_a_dataset_of_format_2_keeps_its_roles():
    data = Dataset(FROZEN / "dataset-2")
    assert data.roles == {
        "mask": "mask", "deep": "mask", "masks": "mask", "target": "target", "boxes": "boxes",
        "keypoints": "keypoints", "labels": "objects",
    }  # fmt: skip
    assert open_store(data.path).manifest.schema.keypoint_pairs == [(0, 1)]
    ids = np.arange(24).reshape(4, 6)
    for count, record in enumerate(data):
        assert np.array_equal(record["mask"], ids) and record["target"].shape == (8, 12, 3)
        assert np.array_equal(record["deep"], ids * 1000 * count) and record["deep"].dtype == np.uint16
        assert record["masks"].tolist() == [(ids // 6 == n + 1).tolist() for n in range(count)]
        assert record["boxes"].tolist() == [[0, 1, 2.5, 3]] * count and list(record["labels"]) == [7] * count
        assert record["keypoints"].tolist() == [[[1, 2, 2], [3, 2, 1]]] * count
    assert count == 2


def test_a_state_of_version_1_resumes_where_it_was_saved(frozen):
    stream = frozen.stream("data", batch_size=2, shuffle=True, seed=7, transform=[ops.RandomCrop(8)])
    stream.load_state_dict(json.loads((FROZEN / "state-1.json").read_text()))
    assert [(batch.epoch, batch.index.tolist()) for batch in stream] == [(3, [3, 5]), (3, [2, 1])]


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("manifest.json", lambda data: data.replace(b'"format": 1', b'"format": 99'), "upgrade"),
        ("manifest.json", lambda data: data[:-30], "damaged"),
        ("manifest.json", lambda data: data.replace(b"shard-00000", b"../shard"), "damaged"),
        ("shard-00000.mdb", lambda data: data[:-4096], "shard-00000.mdb .* truncated"),
        ("field-1.values", lambda data: b"\x01" + data[1:], "field-1.values fails its checksum"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, file, damage, message):
    copy = shutil.copytree(FROZEN / "dataset-1", tmp_path / "copy")
    (copy / file).write_bytes(damage((copy / file).read_bytes()))
    with pytest.raises(DatasetError, match=message), feedline.local({"data": copy}, decoders=1) as feed:
        feed.stream("data", batch_size=6).peek()


def test_small_cells_cost_no_page_each(tmp_path):
    cells = [raw_image.encode(np.full((32, 32, 3), number % 256, np.uint8)) for number in range(2000)]
    path = write_images(tmp_path / "data", cells)
    assert sum(file.stat().st_size for file in path.iterdir()) < 1.05 * 2000 * 3072
    store = open_store(path)
    assert store.read_list(store.manifest.field("path"), np.array([1999, 0]), {}) == ["1999.jpg", "0.jpg"]
