import datetime
import importlib.util
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline
from feedline import BadRecordError, DatasetError
from feedline_daemon.pack.parquet import read_tables
from feedline_daemon.store.sources.arrow import scan as table_scan
from store.sources.source_files import (
    Bad,
    arrow,
    assert_columns,
    packed_as_told,
    parquet,
    refusal,
    scan,
    stored,
    to_pack,
)
from support import SHARED_DATA, cli, decoded, needs_shared_data, photos, write_files

JPEGS = photos(5)
IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
PLAIN = pa.table({"img": [{"bytes": jpeg, "path": "a.jpg"} for jpeg in JPEGS], "label": range(5)})


def image(number):
    return {"bytes": JPEGS[number], "path": None}


# Each column, its field, and its values where they differ from the column's.
COLUMNS = {
    "img": (pa.array([image(0), None, image(2)], IMAGE), "image", [JPEGS[0], Bad("it has no"), JPEGS[2]]),
    "bare": (pa.array(JPEGS[:3], pa.large_binary()), "image", None),
    "pages": (
        pa.array([[image(0), image(1)], None, [image(2)]]),
        "list of image",
        [JPEGS[:2], [], [JPEGS[2]]],
    ),
    "pair": (pa.array([{"left": image(n), "n": n - 1 or None} for n in range(3)]), None, None),
    "sound": (pa.array([b"RIFF", None, b"x"]), "uint8[*]", [list(b"RIFF"), [], list(b"x")]),
    "uuid": (pa.array([b"ab", None, b"cd"], pa.binary(2)), "uint8[*]", [[97, 98], [], [99, 100]]),
    "label": (pa.array([0, None, 2], pa.int8()), "int", [0, -1, 2]),
    "sign": (pa.array([-1, None, 1]), "float", [-1, "NaN", 1]),
    "hash": (pa.array([2**64 - 1, 0, None], pa.uint64()), "text", [str(2**64 - 1), "0", ""]),
    "flag": (pa.array([True, False, None]), "int", [1, 0, -1]),
    "score": (pa.array([0.5, None, 2], pa.float32()), "float", [0.5, "NaN", 2]),
    "text": (pa.array(["é", None, "c"]), "text", ["é", "", "c"]),
    "kind": (pa.array(["a", "b", "a"]).dictionary_encode(), "text", None),
    "tags": (pa.array([["a", None], [], None]), "list of text", [["a", ""], [], []]),
    "point": (pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int16(), 2)), "int16[2]", None),
    "vector": (pa.array([[n] * 600 for n in range(3)], pa.list_(pa.float32())), "float32[600]", None),
    "boxes": (pa.array([[[1.0, 2.0]], [], [[3.0, 4.0], [5.0, 6.0]]]), "float64[*, 2]", None),
    "some": (pa.array([[0.5, None], None, [1.0]]), "float64[*]", [[0.5, "NaN"], [], [1]]),
    "bits": (pa.array([[True], [], [False, True]]), "bool[*]", None),
    "holes": (pa.array([[1, None], [], [2]]), "text", ["[1,null]", "[]", "[2]"]),
    "shapes": (pa.array([[[1], [2, 3]], [], None]), "text", ["[[1],[2,3]]", "[]", ""]),
    "meta": (pa.array([{"a": [1]}, None, {"a": None}]), "text", ['{"a":[1]}', "", '{"a":null}']),
    "day": (pa.array([datetime.date(2020, 1, 2), None, None]), "text", ["2020-01-02", "", ""]),
    "nothing": (pa.nulls(3), "text", [""] * 3),
}


def test_each_kind_of_column_is_served_and_packed_alike(tmp_path):
    table = pa.table({name: array for name, (array, _, _) in COLUMNS.items()})
    fields, expected = {}, {}
    for name, (array, field, values) in COLUMNS.items():
        if field:
            fields[name], expected[name] = field, values or array.to_pylist()
        else:
            fields |= {"pair.left": "image", "pair.n": "float"}
            expected |= {"pair.left": JPEGS[:3], "pair.n": [-1, "NaN", 1]}
    files = {"0.arrow": arrow(table[:1], opener="new_file"), "1.arrow": arrow(table[1:], rows=1)}
    described, columns = stored(write_files(tmp_path / "arrow", files))
    assert_columns(columns, expected)
    source = read_tables([write_files(tmp_path, {"0.parquet": parquet(table, row_group_size=2)})])
    assert_columns(to_pack(source), expected)
    for found in (described.fields, source.fields):
        assert {field.name: field.describe() for field in found} == fields
    for notes in (described.origin.notes, source.notes):
        assert any(note.endswith("'label' is null, and is given as -1") for note in notes)


@pytest.fixture(scope="module")
def hugging_face():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        datasets = pytest.importorskip("datasets")
    features = {
        "image": datasets.Image(decode=False),
        "others": datasets.List(datasets.Image(decode=False)),
        "label": datasets.ClassLabel(names=["zebra", "ant"]),
        "grid": datasets.Array2D((2, 2), "float32"),
        "objects": {"area": datasets.List(datasets.Value("int64"))},
    }
    rows = [
        {"image": image(n), "others": [image(0)] * (n % 3), "label": n % 2}
        | {"grid": [[n, 1], [2, 3]], "objects": {"area": [n]}}
        for n in range(5)
    ]
    return datasets, datasets.Dataset.from_list(rows, datasets.Features(features))


def as_datasets_reads(dataset):
    def plain(value):
        if isinstance(value, dict) and "bytes" in value:
            return value["bytes"]
        if isinstance(value, list) and all(not isinstance(each, dict) or "bytes" in each for each in value):
            return list(map(plain, value))
        is_nested = isinstance(value, dict | list)
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False) if is_nested else value

    return {name: [plain(row[name]) for row in dataset] for name in dataset.column_names}


def test_what_datasets_saves_is_served_as_it_reads_it(tmp_path, hugging_face):
    datasets, dataset = hugging_face
    datasets.DatasetDict(train=dataset.shuffle(0), test=dataset).save_to_disk(
        tmp_path, num_shards={"train": 2, "test": 1}
    )
    assert f"holds the splits train, test; name one, such as {tmp_path}/train" in refusal(tmp_path)
    saved = datasets.load_from_disk(tmp_path / "train")
    saved.filter(lambda label: label == 0, input_columns="label")
    assert list(tmp_path.glob("train/cache-*.arrow"))
    described, columns = stored(tmp_path / "train")
    assert (columns, described.classes) == (as_datasets_reads(saved), ["zebra", "ant"])
    (tmp_path / "train/data-00001-of-00002.arrow").unlink()
    assert "data-00001-of-00002.arrow is missing, though" in refusal(tmp_path / "train")


def test_its_parquet_is_packed_and_its_cache_is_served(tmp_path, hugging_face):
    datasets, dataset = hugging_face
    dataset.to_parquet(file := tmp_path / "a b.parquet")
    described, columns = stored(packed_as_told(file, tmp_path)[0])
    assert (columns, described.classes) == (as_datasets_reads(dataset), ["zebra", "ant"])
    cached = datasets.DatasetDict.from_parquet(
        {"train": str(file), "test": str(file)}, cache_dir=str(tmp_path)
    )
    folder = next(tmp_path.rglob("dataset_info.json")).parent
    assert f"holds the splits train, test; name one, as in '{folder}/*-train.arrow'" in refusal(folder)
    assert stored(folder / "*-train.arrow")[1] == as_datasets_reads(cached["train"])


@needs_shared_data
@pytest.mark.parametrize("name", ["image-text", "lists-of-images"])
def test_real_parquet_files_give_what_pyarrow_reads(tmp_path, name):
    table = pq.read_table(file := SHARED_DATA / "parquet" / f"{name}.parquet")

    class Rows(list):
        column_names = table.column_names

    assert stored(packed_as_told(file, tmp_path)[0])[1] == as_datasets_reads(Rows(table.to_pylist()))


def test_a_null_image_is_bad_only_for_streams_that_ask_for_it(tmp_path):
    table = pa.table({"img": [image(0), None, image(2)], "other": [image(3)] * 3})
    served = write_files(tmp_path, {"0.arrow": arrow(table)}) / "0.arrow"
    packed = cli("pack", "parquet", served, tmp_path / "out", "--workers", 1)
    assert "0.arrow, row 1: it has no image in 'img'" in packed.stderr
    with feedline.local({"served": served, "packed": tmp_path / "out"}, decoders=1) as feed:
        for name in ("served", "packed"):
            batch = feed.stream(name, batch_size=3, fields=["other"], layout="nhwc").peek()
            assert np.array_equal(batch["other"], [decoded(JPEGS[3])] * 3)
            with pytest.raises(BadRecordError, match="record 1"):
                feed.stream(name, batch_size=3).peek()
            assert set(feed.stream(name, batch_size=3, on_error="skip").peek().index.tolist()) == {0, 2}


def test_compressed_arrow_is_packed_with_the_usual_flags(tmp_path):
    table = PLAIN.append_column("pages", [[[image(n), image(0)] for n in range(5)]])
    path = write_files(tmp_path / "in", {"0.arrow": arrow(table, compression="zstd")})
    columns = stored(packed_as_told(path, tmp_path, "--shuffle", "--resize", 24)[0])[1]
    assert columns["label"] == columns["source_index"] != sorted(columns["label"]) == list(range(5))
    assert columns["img"] == [pages[0] for pages in columns["pages"]]
    assert decoded(columns["img"][0]).shape == (24, 32, 3)


def test_images_that_are_paths_are_packed_from_their_files(tmp_path):
    paths = [str(tmp_path / "0.jpg"), "1.jpg", "gone.jpg", None]
    table = pa.table({"image": pa.array([{"path": path} for path in paths], IMAGE)})
    write_files(tmp_path, {"0.arrow": arrow(table), "0.jpg": JPEGS[0], "1.jpg": JPEGS[1]})
    out, said = packed_as_told(tmp_path / "0.arrow", tmp_path, "--on-error", "skip")
    assert (
        stored(out)[1]["image"] == JPEGS[:2]
        and "gone.jpg): No such file" in said
        and "row 3: it has no" in said
    )


def test_files_whose_types_differ_a_little_are_one_table(tmp_path):
    files = {
        "0.parquet": parquet(pa.table({"n": pa.array([1], pa.int32()), "note": [None]})),
        "1.parquet": parquet(pa.table({"note": ["a"], "n": [2**40], "more": [0.5]})),
    }
    expected = {"n": [1, 2**40], "note": ["", "a"], "more": ["NaN", 0.5]}
    assert to_pack(read_tables([write_files(tmp_path, files)])) == expected


def with_classes(*names):
    features = {"label": {"_type": "ClassLabel", "names": names}}
    return arrow(PLAIN.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"0.arrow": arrow(PLAIN)[:-8]}, "0.arrow is cut off"),
        ({"0.arrow": arrow(PLAIN, opener="new_file")[:-99]}, "0.arrow is cut off"),
        ({"0.arrow": arrow(PLAIN)[:-99] + arrow(PLAIN)[-8:]}, "0.arrow is damaged"),
        ({"0.arrow": arrow(PLAIN) * 2}, "0.arrow is damaged"),
        (
            {"0.arrow": arrow(pa.table({"a": [{"b": {"zz": 1}}]})).replace(b"zz", b"\xffz")},
            "0.arrow is damaged",
        ),
        ({"0.arrow": b""}, "0.arrow is empty"),
        ({"0.arrow": b"version https://git-lfs"}, "0.arrow is a Git LFS pointer"),
        ({"0.arrow": arrow(PLAIN[:0])}, "0.arrow has no rows"),
        ({"0.arrow": arrow(PLAIN.rename_columns(["a", "a"]))}, "0.arrow has two columns named 'a'"),
        (
            {"0.arrow": arrow(PLAIN), "1.arrow": arrow(pa.table({"label": ["a"]}))},
            "1.arrow has other columns",
        ),
        (
            {"0.arrow": with_classes("a", "b"), "1.arrow": with_classes("b", "a")},
            "1.arrow has other class names",
        ),
        ({"a-00000-of-00002.arrow": arrow(PLAIN)}, "lacks a-00001-of-00002.arrow"),
        ({"0.arrow": arrow(PLAIN), "state.json": b"{"}, "state.json is not as `datasets` writes it"),
        (
            {"0.arrow": arrow(PLAIN), "state.json": b'{"_data_files": [{"filename": "../a"}]}'},
            "state.json is not",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_wrong_as_a_whole_is_named(tmp_path, files, message):
    assert message in refusal(write_files(tmp_path, files))
    with pytest.raises(DatasetError, match=message):
        read_tables([tmp_path])


def test_the_extra_is_named_where_pyarrow_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "needs pyarrow, the extra `arrow`" in refusal(write_files(tmp_path, {"0.arrow": arrow(PLAIN)}))


def test_a_long_file_is_scanned_in_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(table_scan, "_ROWS_AT_ONCE", 3)
    opened, (first,) = scan(write_files(tmp_path, {"0.arrow": arrow(PLAIN)}))
    rest = opened.records(0, first.resume_at)
    assert [each.columns["label"].tolist() for each in (first, rest)] == [[0, 1, 2, 3], [4]]


def test_a_pattern_takes_what_map_left_only_if_it_matches_nothing_else(tmp_path):
    files = {"data.arrow": pa.table({"n": [1]}), "cache-5f.arrow": pa.table({"n": [2]})}
    write_files(tmp_path, {name: arrow(table) for name, table in files.items()})
    assert [stored(tmp_path / pattern)[1]["n"] for pattern in ("*.arrow", "cache-*.arrow")] == [[1], [2]]


def test_cached_splits_with_dots_in_their_names_are_not_taken_as_one(tmp_path):
    splits = {"train.clean": {}, "train.other": {}}
    files = {f"speech-{split}.arrow": arrow(PLAIN) for split in splits}
    write_files(tmp_path, files | {"dataset_info.json": json.dumps({"splits": splits}).encode()})
    assert "holds the splits train.clean, train.other" in refusal(tmp_path)
