"""All that a format can hand over comes back from the store, through a format that the tests make up."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from feedline import BadRecordError, DatasetError
from feedline_daemon.store.opening import open_store
from feedline_daemon.store.references import reopen
from feedline_daemon.store.schema import make_field
from feedline_daemon.store.sources import registry
from feedline_daemon.store.sources.records import ABSENT, Absent, Ranges, Records, Texts
from store.in_place.parts_format import DATA
from store.in_place.test_long_indexing import KILLER
from support import Daemon, cli, decoded, photos, write_files

IMAGES = photos(3)
REGISTER = """
from feedline_daemon.store.sources import registry
registry.FORMATS = {'parts': 'parts_format'} | registry.FORMATS
"""


@pytest.fixture(autouse=True)
def registered(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("parts_format.py"), tmp_path)
    (tmp_path / "sitecustomize.py").write_text(REGISTER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(registry, "FORMATS", {"parts": "store.in_place.parts_format"} | registry.FORMATS)


def part(runs, data=b""):
    for following, records in enumerate(runs[:-1], 1):
        records.resume_at = following
    return pickle.dumps(runs).ljust(DATA) + data


def image_part(file, images=IMAGES):
    """Its second record has no image."""
    lengths = [len(images[0]), ABSENT, len(images[1])]
    columns = {
        "image": Ranges(file, [DATA, 0, DATA + lengths[0]], lengths),
        "label": np.arange(3) + 3 * file,
        "key": [f"{file}{letter}" for letter in "abc"],
    }
    return part([Records(3, columns, file=file)], images[0] + images[1])


def image_parts(folder, count):
    return write_files(folder, {f"{n:02}.part": image_part(n) for n in range(count)})


def random_source(folder, rng):
    """With what each field should give. An Absent stands for a bad record."""
    expected = {name: [] for name in ("image", "views", "wave", "number", "text", "boxes", "row")}
    files = {}
    for file in range(7):
        data, runs = bytearray(), []

        def place(value, data=data):
            data += rng.bytes(rng.integers(3)) + value
            return DATA + len(data) - len(value), len(value)

        def ranges(values, file=file, **more):
            places = [(0, ABSENT) if isinstance(each, Absent) else place(bytes(each)) for each in values]
            return Ranges(file, *np.reshape(places, (-1, 2)).T, **more)

        for count in rng.integers(0, 6, 3):
            made = {
                "image": [rng.bytes(rng.integers(9)) for _ in range(count)],
                "views": [[rng.bytes(rng.integers(9)) for _ in range(rng.integers(3))] for _ in range(count)],
                "wave": [rng.integers(9, size=rng.integers(4)).astype("<i2") for _ in range(count)],
                "number": [[int(rng.integers(9)), 0.5][int(rng.random() < 0.1)] for _ in range(count)],
                "text": ["é\udcff" * rng.integers(3) for _ in range(count)],
                "boxes": [rng.random((rng.integers(1, 4), 2)) for _ in range(count)],
                "row": list(rng.random((count, 600))[:, :3]),
            }
            for name in list(made)[:-1]:
                made[name] = [Absent("") if rng.random() < 0.15 else value for value in made[name]]
            is_parsed, views = rng.random(count) < 0.3, made["views"]
            stored = [v[::-1] if p else v for v, p in zip(made["image"], is_parsed, strict=True)]
            columns = made | {
                "image": ranges([Absent("") if each == ("",) else each for each in stored], parsed=is_parsed),
                "views": ranges(
                    [item for each in views if not isinstance(each, Absent) for item in each],
                    counts=[ABSENT if isinstance(each, Absent) else len(each) for each in views],
                ),
                "wave": ranges(made["wave"], holds=make_field("", "array", dtype="<i2", shape=(None,))),
                "row": np.reshape(made["row"], (count, 3)),
            }
            if left_out := rng.choice(["", "", *made]):
                del columns[left_out]
                made[left_out] = [Absent("")] * count
            runs.append(Records(int(count), columns, file=file))
            for name, values in made.items():
                expected[name] += values
        files[f"{file}.part"] = part(runs, data)
    return write_files(folder, files), expected


@pytest.mark.parametrize("seed", range(3))
def test_every_kind_of_column_comes_back_as_it_was_given(tmp_path, seed):
    folder, expected = random_source(tmp_path / "parts", rng := np.random.default_rng(seed))
    store = reopen(open_store(folder).reference())
    order = rng.permutation(store.manifest.records)
    assert {field.name for field in store.manifest.fields} == set(expected)
    for field in store.manifest.fields:
        wanted = [expected[field.name][index] for index in order]
        values, faults = store.read([field], order)
        assert faults == {
            n: f"it has no {field.name!r}" for n, v in enumerate(wanted) if isinstance(v, Absent)
        }
        for row in set(range(len(order))) - set(faults):
            np.testing.assert_equal(values[field.name][row], wanted[row])
    longest = {n: max(len(v) for v in expected[n] if not isinstance(v, Absent)) for n in ("wave", "boxes")}
    assert (store.manifest.longest, store.manifest.classes) == (longest, ["a", "b"])


def test_a_missing_image_is_bad_only_where_it_is_asked_for_and_a_changed_file_is_named(tmp_path):
    folder = image_parts(tmp_path / "parts", 3)
    with Daemon({"data": folder / "{00..02}.part"}, "--decoders", 1) as daemon, daemon.connect() as feed:
        assert feed.stream("data", batch_size=9, fields=["label"]).peek()["label"].tolist() == list(range(9))
        with pytest.raises(BadRecordError, match=r"key '0b', file '00.part'.*it has no 'image'"):
            feed.stream("data", batch_size=3).peek()
        batch = feed.stream("data", batch_size=3, layout="nhwc", on_error="skip").peek()
        assert np.array_equal(batch["image"][[0, -1]], list(map(decoded, IMAGES[:2])))
        os.truncate(folder / "01.part", 9)
        with pytest.raises(DatasetError, match="01.part was truncated to 9 of"):
            feed.stream("data", batch_size=6, on_error="skip").peek()


def test_any_number_of_values_may_be_absent_but_not_of_records_bad(tmp_path):
    columns = {"image": Ranges(0, 0, ABSENT), "key": Texts(b"x", np.minimum(np.arange(1202), 1))}
    write_files(tmp_path, {"a.part": part([Records(1201, columns)])})
    store = open_store(tmp_path / "a.part")
    assert len(store.absent(store.manifest.fields[0], np.arange(1201))) == 1201
    write_files(tmp_path, {"b.part": part([Records(1201, columns, 0, dict.fromkeys(range(1001), "torn"))])})
    with pytest.raises(DatasetError, match="1,001 of its first 1,001 .* such as 'x' in b.part: torn"):
        open_store(tmp_path / "b.part")


def test_the_fingerprint_follows_the_content_and_not_the_place(tmp_path):
    first, second = (image_parts(tmp_path / name, 2) for name in ("first", "second[1]"))
    os.utime(second / "00.part", (1, 1))
    store = open_store(first)
    assert open_store(second / "*.part").manifest.fingerprint == store.manifest.fingerprint
    assert store.shards_holding(np.array([0]), np.array([1])) == ["00.part", "01.part"]
    (first / "01.part").write_bytes(image_part(1, [IMAGES[0][::-1], IMAGES[1]]))
    assert open_store(first).manifest.fingerprint != store.manifest.fingerprint
    with pytest.raises(DatasetError, match="01.part was changed"):
        store.check_files()


def test_killed_indexings_of_many_files_add_up_to_the_same_index(tmp_path):
    folder = image_parts(tmp_path / "parts", 12)
    (tmp_path / "sitecustomize.py").write_text(REGISTER + KILLER)
    assert "from record 21" in cli("shards", folder, "--nodes", 1).stderr
    (tmp_path / "sitecustomize.py").write_text(REGISTER)
    resumed = open_store(folder)
    shutil.rmtree(resumed.cache_folder)
    assert resumed.manifest == open_store(folder).manifest
