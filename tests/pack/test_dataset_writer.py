import io

import numpy as np
import pytest
import torch
from PIL import Image

import feedline
from feedline import BadRecordError, DatasetError, UsageError, ops
from feedline_daemon import Dataset, DatasetWriter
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


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([None], "None cannot.*stand in"),
        ([1, None], "None cannot.*stand in"),
        ([[1], [None]], "None is not.*stand in"),
        ([{"a": 1}], "json.dumps"),
        ([1, 0.3], r"0.3 does not fit.*float\(value\) from the first"),
        ([np.int64(1), np.float64(0.3)], r"0.3 does not fit.*float\(value\)"),
        ([[1], [0.3]], r"float\(value\) from the first"),
        ([np.ones(2, np.uint8), np.full(2, 300)], "'int64'.* from the first"),
        ([np.ones((2, 3)), torch.ones(4, 5)], "only an array's first length may vary.*ravel"),
        ([np.ones((2, 3)), np.ones(3)], "same number of axes"),
        ([np.ones((2, 2)), [[1], [2, 3]]], "rows differ in length"),
        ([[]], "np.zeros"),
        ([2**64], r"str\(value\)"),
        (["a", 1], "convert this value"),
        ([{1, 2}], "convert it"),
        ([torch.ones(2, dtype=torch.bfloat16)], r"\.float\(\)"),
        ([b"audio"], "np.frombuffer"),
        (["half \ud800"], "surrogates"),
    ],
)
def test_a_refused_value_comes_with_a_remedy(tmp_path, values, message):
    with (
        pytest.raises(
            feedline.FeedlineError, match=f"record {len(values) - 1}, field 'x'.*{message}"
        ) as refusal,
        DatasetWriter(tmp_path / "out", ragged=["x"]) as writer,
    ):
        for value in values:
            writer.write(x=value)
    assert "varies, pass ragged" not in str(refusal.value)


@pytest.mark.parametrize("in_bulk", [False, True])
@pytest.mark.parametrize(
    ("values", "warning"),
    [
        ([np.ones(2, np.float16), np.full(2, 0.1), np.full(2, 0.2)], "rounded to float16"),
        ([np.ones(2, np.float16), np.array([0.5, np.nan])], None),
        ([0.5, 2**53 + 1], "rounded to float64"),
        ([0.5, 3], None),
        ([1, 2, 3], "past the 2 classes"),
        ([-1, 1], None),
        ([Image.new("P", (2, 2))], "palette"),
    ],
)
def test_a_changed_value_is_warned_of_once(tmp_path, caplog, values, warning, in_bulk):
    with DatasetWriter(tmp_path / "out", classes=["a", "b"]) as writer:
        if in_bulk:
            writer.write_many(label=values)
        for value in [] if in_bulk else values:
            writer.write(label=value)
    assert [warning in message for message in caplog.messages] == [True] * bool(warning)


@pytest.mark.parametrize("classes", [{"dog": 1, "cat": 0}, {1: "dog", 0: "cat"}])
def test_a_mapping_of_classes_keeps_its_numbers(tmp_path, classes):
    with DatasetWriter(tmp_path / "out", classes=classes) as writer:
        writer.write(label=0)
    assert Dataset(tmp_path / "out").classes == ["cat", "dog"]


def test_a_pillow_image_is_stored_as_its_jpeg_while_it_has_those_pixels(tmp_path, caplog):
    (file := tmp_path / "a.jpg").write_bytes(jpeg := photos(1)[0])
    loaded, painted, exif = Image.open(file), Image.open(file), Image.Exif()
    loaded.load()
    painted.paste((1, 2, 3), (0, 0, 4, 4))
    exif[0x0112] = 3  # upside down, which Pillow leaves to its caller
    loaded.save(turned := io.BytesIO(), "JPEG", exif=exif)
    images = [Image.open(file), Image.open(io.BytesIO(jpeg)), loaded, painted, Image.open(turned)]
    with DatasetWriter(tmp_path / "out") as writer:
        writer.write_many(image=images)
    stored = [record["image"] == jpeg for record in Dataset(tmp_path / "out", decode=False)]
    assert stored == [True, True, True, False, False]
    assert np.array_equal(Dataset(tmp_path / "out")[:]["image"], images)
    assert len(caplog.messages) == 1 and "record 3 on: a Pillow image is stored as raw" in caplog.text
