import numpy as np
import pytest
import torch
from PIL import Image

import feedline
from feedline import BadRecordError, DatasetError, UsageError, ops
from feedline_daemon import DatasetWriter
from support import decoded, photos, picture


def test_every_kind_of_field_comes_back(tmp_path):
    jpegs = photos(3)
    forms = [picture(0), jpegs[1], Image.fromarray(picture(2))]
    with DatasetWriter(tmp_path / "out", classes=["a", "b", "c"], ragged=["rows"]) as writer:
        for n in range(3):
            record = {"image": forms[n], "label": np.int32(n), "weight": n / 2, "name": f"é{n}"}
            rows, features = np.ones((n + 1, 2), np.int16), torch.full((600,), float(n))
            writer.write(record, rows=rows, features=features, tags=[n] * (2 - n), clip=jpegs[: n + 1])
    with feedline.local({"data": tmp_path / "out"}, decoders=1) as feed:
        batch = feed.stream("data", batch_size=3, layout="nhwc").peek()
        cropped = feed.stream(
            "data", batch_size=3, fields=["clip", "label"], transform=[ops.CenterCrop(8)]
        ).peek()
        assert feed.dataset("data").classes == ["a", "b", "c"]
    assert np.array_equal(batch["image"], [picture(0), decoded(jpegs[1]), picture(2)])
    assert (batch["label"].tolist(), batch["weight"].tolist(), batch["name"]) == (
        [0, 1, 2],
        [0, 0.5, 1],
        ["é0", "é1", "é2"],
    )
    assert [rows.shape for rows in batch["rows"]] == [(1, 2), (2, 2), (3, 2)]
    assert batch["features"].dtype == np.float32 and batch["features"][:, -1].tolist() == [0, 1, 2]
    assert [tags.tolist() for tags in batch["tags"]] == [[0, 0], [1], []]
    assert np.array_equal(batch["clip"][2], [decoded(jpeg) for jpeg in jpegs])
    assert (cropped["clip"][1][1].shape, cropped["label"].tolist()) == ((3, 8, 8), [0, 1, 2])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"label": 0.5}, UsageError, "record 1, field 'label'.*without loss"),
        ({"label": "cat"}, UsageError, "str is not int"),
        ({"label": 2**70}, UsageError, "field 'label'"),
        ({"row": np.zeros(3)}, UsageError, r"ragged=\['row'\]"),
        ({"row": np.full(2, 1e300)}, UsageError, "without loss"),
        ({"extra": 1}, UsageError, "the first had"),
        ({"image": b"not one"}, BadRecordError, "record 1, field 'image'"),
        ({"image": np.zeros((3, 8, 8), np.uint8)}, UsageError, "height, width, 3"),
    ],
)
def test_a_refused_record_changes_nothing(tmp_path, change, error, message):
    record = {"image": picture(0), "label": 1, "row": np.zeros(2, np.float32)}
    with DatasetWriter(tmp_path / "out") as writer:
        writer.write(record)
        with pytest.raises(error, match=message):
            writer.write(record | change)
        writer.write(record)
    with feedline.local({"data": tmp_path / "out"}, decoders=1) as feed:
        assert feed.stream("data", batch_size=9).peek()["label"].tolist() == [1, 1]


def test_an_error_or_no_record_leaves_no_dataset(tmp_path):
    with pytest.raises(KeyError), DatasetWriter(tmp_path / "out") as writer:
        writer.write(label=1)
        raise KeyError
    with pytest.raises(DatasetError, match="no records"), DatasetWriter(tmp_path / "out"):
        pass
    assert not list(tmp_path.iterdir())
