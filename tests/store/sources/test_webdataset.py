import bz2
import gzip
import json
import lzma
import pickle
import re
import subprocess

import numpy as np
import pytest

import feedline
from feedline import BadRecordError, DatasetError
from feedline_daemon.pack.webdataset import read_webdataset
from feedline_daemon.store.sources.webdataset import format as tar_format
from store.sources.source_files import (
    Bad,
    assert_columns,
    npy,
    packed_as_told,
    refusal,
    scan,
    stored,
    tar,
    to_pack,
)
from support import SHARED_DATA, cli, decoded, encoded, needs_shared_data, photos, picture, write_files

JPEGS, PNG = photos(4), encoded(picture(9), ".png")
PLAIN = {f"{n}.{kind}": data for n in range(4) for kind, data in (("jpg", JPEGS[n]), ("cls", b"%d" % n))}


def as_webdataset_reads(files):
    webdataset = pytest.importorskip("webdataset")
    samples = list(webdataset.WebDataset(list(map(str, files)), shardshuffle=False))
    readers = {
        "jpg": ("image", bytes),
        "png": ("image", bytes),
        "cls": ("label", int),
        "txt": ("text", bytes.decode),
        "json": ("json", bytes.decode),
        "npy": ("npy", lambda data: webdataset.autodecode.npy_loads(data).tolist()),
        "__key__": ("key", str),
    }
    return {
        name: [read(each[kind]) for each in samples]
        for kind, (name, read) in readers.items()
        if kind in samples[0]
    }


@pytest.mark.parametrize("format", ["USTAR_FORMAT", "GNU_FORMAT", "PAX_FORMAT"])
def test_what_webdataset_writes_is_served_and_packed_as_it_reads_it(tmp_path, format):
    webdataset = pytest.importorskip("webdataset")
    with webdataset.ShardWriter(f"{tmp_path}/%03d.tar", maxcount=2, verbose=0, format=format) as writer:
        for n, key in enumerate(["a", "v1.2/é", "long/" * 25 + "name", "./d"]):
            writer.write(
                {"__key__": key, "jpg": JPEGS[n], "cls": n, "txt": f"café {n}\n", "json": {"n": [n, None]}}
                | {"npy": np.full((2, 3), n, np.float32)}
            )
    expected = as_webdataset_reads(sorted(tmp_path.iterdir()))
    assert stored(tmp_path / "{000..001}.tar")[1] == to_pack(read_webdataset([tmp_path])) == expected


@needs_shared_data
@pytest.mark.parametrize("name", ["keys-repeat", "gzip-named-tar", "png-cls"])
def test_real_archives_give_what_webdataset_reads(tmp_path, name):
    folder = SHARED_DATA / "webdataset" / name
    path = folder if name == "keys-repeat" else packed_as_told(folder, tmp_path)[0]
    assert stored(path)[1] == as_webdataset_reads(sorted(folder.iterdir()))


def test_odd_and_absent_members_are_ordinary(tmp_path):
    matrix, code = np.arange(6, dtype="<i2").reshape(2, 3), pickle.dumps(print)
    members = {
        "README": b"x",
        "__meta__/a.txt": b"x",
        "d/._a.jpg": b"x",
        "d/a.JPG": JPEGS[0],
        "d/._a.cls": b"x",
        "d/a.cls": b"\xef\xbb\xbf3\r\n",
        "d/a.seg.png": PNG,
        "d/a.txt": b"one",
        "d/a.npy": npy(matrix),
        "d/a.pyd": code,
        "d/a.key": b"k",
        "d/a.score.npy": npy(np.float32(0.5)),
        "d/a.json.gz": gzip.compress(b"{}"),
        "b.png": PNG,
        "b.cls": b"-1",
        "b.npy": npy(np.asfortranarray(matrix)),
        "b.score.npy": npy(np.float32(2)),
        "c.jpeg": JPEGS[1],
        "c.cls": b"0",
        "c.npy": npy(matrix[:1].astype(">i2")),
        "c.score.npy": npy(np.float32(3)),
    }
    path = write_files(tmp_path, {"0.tar": tar(members)}) / "0.tar"
    expected = {
        "image": [JPEGS[0], PNG, JPEGS[1]],
        "label": [3, -1, 0],
        "seg.png": [PNG, Bad("it has no"), Bad("it has no")],
        "text": ["one", "", ""],
        "npy": [matrix.tolist(), matrix.tolist(), matrix[:1].tolist()],
        "pyd": [list(code), [], []],
        "source_key": [list(b"k"), [], []],
        "score.npy": [0.5, 2, 3],
        "json.gz": ["{}", "", ""],
        "key": ["d/a", "b", "c"],
    }
    assert_columns(stored(path)[1], expected)
    assert_columns(to_pack(read_webdataset([path])), expected)


@pytest.mark.parametrize(
    ("samples", "fields"),
    [
        (["jpg png", "jpg png", "png"], "image:image png:image"),
        (["rgb.png cls"], "image:image label:int"),
        (["left.png right.png"], "left.png:image right.png:image"),
        (["jpg \udcff"], "image:image \\xff:image"),
        (["image label"], "image:image label:int"),
        (
            ["jpg image cls label txt text"],
            "image:image source_image:image label:int source_label:int text:text source_text:text",
        ),
        (["txt objects.npy"], "text:text objects.npy:uint8[*]"),
    ],
)
def test_fields_are_named_for_the_whole_dataset(tmp_path, samples, fields):
    contents = {"cls": b"1", "label": b"1", "txt": b"", "text": b"", "objects.npy": npy(np.array([print]))}
    members = {
        f"{n}.{kind}": contents.get(kind, PNG) for n, kinds in enumerate(samples) for kind in kinds.split()
    }
    opened, _ = scan(write_files(tmp_path, {"0.tar": tar(members)}))
    assert [f"{field.name}:{field.describe()}" for field in opened.fields] == [*fields.split(), "key:text"]


def test_one_samples_fault_is_named_and_can_be_skipped(tmp_path):
    members = [
        *PLAIN.items(),
        *[("no-image.cls", b"1"), ("no-label.jpg", JPEGS[0]), ("word.jpg", JPEGS[0]), ("word.cls", b"cat")],
        *[("twice.jpg", JPEGS[0]), ("twice.jpg", JPEGS[1]), ("twice.cls", b"1")],
    ]
    path = write_files(tmp_path / "tars", {"0.tar": tar(members)})
    with feedline.local({"data": path}, decoders=1) as feed:

        def keys(**options):
            stream = feed.stream("data", batch_size=1, **options)
            return [batch["key"][0] for batch in stream if batch.valid[0]]

        with pytest.raises(BadRecordError, match=r"(?=.*0\.tar)(?=.*'no-image').*no 'image'"):
            keys()
        batch = feed.stream("data", batch_size=8, on_error="skip", layout="nhwc").peek()
        assert np.array_equal(batch["image"][:4], list(map(decoded, JPEGS)))
        assert set(batch["key"]) == set("0123")
        assert set(keys(fields=["key", "label"], on_error="skip")) == {*"0123", "no-image"}
    stopped = cli("pack", "webdataset", path, tmp_path / "out", "--workers", 1, code=1)
    assert "0.tar, key 'no-image': it has no image" in stopped.stderr
    skipped = cli("pack", "webdataset", path, tmp_path / "out", "--workers", 1, "--on-error", "skip").stderr
    assert re.findall(r"skipped .* key '(.*?)'", skipped) == ["no-image", "no-label", "word", "twice"]
    assert stored(tmp_path / "out")[1]["label"] == [0, 1, 2, 3]


def test_a_sample_without_a_label_is_packed_with_minus_one_and_a_note(tmp_path):
    path = write_files(tmp_path, {"0.tar": tar(PLAIN | {"4.jpg": JPEGS[0]})}) / "0.tar"
    *_, last = read_webdataset([path]).entries(list(range(5)))
    assert (last.values["label"], last.gaps) == (-1, ("it has no 'label', which is given as -1",))


def test_an_archive_is_refused_wherever_it_is_cut(tmp_path):
    whole = tar({"a.txt": b"x" * 600, "b.txt": b"y"})
    end = whole.rindex(b"y") + 512
    for length in [*range(0, end + 1, 512), 100, 1600, end - 1, end + 100]:
        message = refusal(write_files(tmp_path, {"0.tar": whole[:length]}))
        assert "0.tar is cut off" in message and ("'b.txt'" in message) == (length >= end - 512)
    with pytest.raises(DatasetError, match="0.tar is cut off"):
        read_webdataset([write_files(tmp_path, {"0.tar": gzip.compress(whole)[:-9]})])


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            flipped(tar({"a.txt": b"x", "b.txt": b"x"}, mtime=0), 1024),
            "damaged at or after 'a.txt': bad checksum",
        ),
        (tar(PLAIN) * 2, "the file goes on"),
        (tar(PLAIN)[:3072].ljust(5 << 20, b"\0"), "unfinished download"),
        (tar({"a" * 70_000 + ".txt": b""}), "limit of 64 KiB"),
        (tar({f"photo.{n}.jpg": b"" for n in range(300)}), "is no WebDataset"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\x28\xb5\x2f\xfd", "zstd -d"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_wrong_as_a_whole_is_named(tmp_path, content, message):
    assert re.search(rf"0\.tar .*{message}", refusal(write_files(tmp_path, {"0.tar": content})))


def test_wrong_paths_are_named(tmp_path):
    write_files(
        tmp_path / "tars", {"train-0.tar": tar(PLAIN), "train-2.tar": tar(PLAIN), "val-0.tar": tar(PLAIN)}
    )
    assert "train-1.tar does not exist" in refusal(tmp_path / "tars/train-{0..2}.tar")
    assert "named like different splits" in scan(tmp_path / "tars")[0].notes[0]
    for path, message in {
        "tars/train-{0..2}.tar": "train-1.tar does not",
        "x": "x does not",
        "": "such as .*tars",
    }.items():
        with pytest.raises(DatasetError, match=message):
            read_webdataset([tmp_path / path])


def test_compressed_archives_are_packed_by_the_command_that_their_refusal_gives(tmp_path):
    whole = tar(PLAIN)
    files = {
        "0.tar": gzip.compress(whole),
        "1.tar": bz2.compress(whole),
        "2.tar": lzma.compress(whole),
        "3.tar": whole,
    }
    folder = write_files(tmp_path / "it's $a b", files)
    out, _ = packed_as_told(folder / "{0..3}.tar", tmp_path, "--shuffle")
    columns = stored(out)[1]
    places = columns["source_index"]
    assert sorted(places) == list(range(16)) != places
    assert (columns["image"], columns["label"]) == ([JPEGS[n % 4] for n in places], [n % 4 for n in places])
    assert json.loads((out / "manifest.json").read_text())["indexed_images"] == 16


def test_plain_archives_are_read_in_any_order(tmp_path):
    source = read_webdataset(
        [write_files(tmp_path, {"0.tar": tar(PLAIN), "1.tar": tar({}), "2.tar": tar(PLAIN)})]
    )
    order = [7, 2, 3, 4, 5, 0, 6, 1]
    assert [entry.images["image"] for entry in source.entries(order)] == [JPEGS[n % 4] for n in order]


def test_a_long_archive_is_scanned_in_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(tar_format, "_SAMPLES_AT_ONCE", 3)
    opened, (first,) = scan(write_files(tmp_path, {"0.tar": tar(PLAIN)}))
    rest = opened.records(0, first.resume_at)
    assert (first.columns["label"], rest.columns["label"], rest.resume_at) == ([0, 1, 2], [3], None)


def test_an_archive_with_a_samples_members_apart_is_refused_and_a_key_may_come_again(tmp_path):
    images, texts = ([(f"{n}.{kind}", JPEGS[0]) for n in range(3)] for kind in ("jpg", "txt"))
    write_files(tmp_path, {"apart.tar": tar(images + texts), "again.tar": tar(images * 2)})
    for read in (stored, lambda path: read_webdataset([path])):
        with pytest.raises(DatasetError, match="apart.tar has '0.jpg' and '0.txt' apart.*--sort=name"):
            read(tmp_path / "apart.tar")
    assert stored(tmp_path / "again.tar")[1]["key"] == list("012012")


def test_numbered_archives_with_a_gap_are_refused_and_leftovers_get_a_note(tmp_path):
    folder = write_files(tmp_path / "tars", {f"a-0000{n}-of-00003.tar": tar(PLAIN) for n in (0, 2)})
    for read in (scan, lambda path: read_webdataset([path])):
        with pytest.raises(DatasetError, match="lacks a-00001-of-00003.tar"):
            read(folder)
    assert not scan(folder / "*.tar")[0].notes
    write_files(folder, {"a-00001-of-00003.tar": tar(PLAIN), "a-00000-of-00001.tar": tar(PLAIN)})
    assert "so records may come twice; a pattern such as '*-of-00001*'" in scan(folder)[0].notes[0]


def test_a_link_makes_its_sample_bad_and_the_advice_mends_that(tmp_path):
    folder = write_files(tmp_path / "d", {"0.jpg": JPEGS[0], "0.txt": b"a", "1.jpg": JPEGS[1], "2.txt": b"b"})
    (folder / "1.txt").hardlink_to(folder / "0.txt")
    (folder / "2.jpg").symlink_to("0.jpg")
    for name, flags in {"links.tar": [], "files.tar": ["-h", "--hard-dereference"]}.items():
        subprocess.run(["tar", "--sort=name", *flags, "-cf", name, "d"], cwd=tmp_path, check=True)
    expected = {"text": ["a", Bad("'d/1.txt' is a link"), Bad("'d/2.jpg' is a link")]}
    for columns in (stored(tmp_path / "links.tar")[1], to_pack(read_webdataset([tmp_path / "links.tar"]))):
        assert_columns({"text": columns["text"]}, expected)
    assert stored(tmp_path / "files.tar")[1]["text"] == ["a", "a", "b"]
