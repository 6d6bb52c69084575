import struct

import pytest

from store.sources.source_files import MAGIC, Bad, assert_columns, recordio, refusal, scan, stored
from support import SHARED_DATA, decoded, needs_shared_data, photos, write_files

JPEGS = photos(4)
PLAIN = {n: (n + 5, jpeg) for n, jpeg in enumerate(JPEGS)}
# Its header comes after the images, and then the range of each identity.
FACES = {
    **{n + 1: ([n // 2, 1], jpeg) for n, jpeg in enumerate(JPEGS)},
    0: ([5, 7], b""),
    5: ([1, 3], b""),
    6: ([3, 5], b""),
}


def without_index(files):
    return {"train.rec": files["train.rec"]}


@pytest.mark.parametrize("files", [recordio(FACES), without_index(recordio(FACES))], ids=["idx", "no idx"])
def test_insightface_gives_its_images_alone(tmp_path, files):
    described, columns = stored(write_files(tmp_path, files))
    assert columns == {"image": JPEGS, "label": [0, 0, 1, 1]} and described.field("label").kind == "int"


def test_split_records_are_joined_and_bad_ones_stay_alone(tmp_path):
    split = JPEGS[0] + bytes(-len(JPEGS[0]) % 4) + MAGIC + b"more" + MAGIC + MAGIC + b"x"
    (magic_label,) = struct.unpack("<f", MAGIC)
    files = recordio(
        {7: (1, split), 3: (magic_label, JPEGS[1]), 4: (0.5, b""), 5: (2, JPEGS[2]), 6: (3, JPEGS[3])}
    )
    start = int(files["train.idx"].split()[7])
    files["train.rec"] = files["train.rec"][:start] + b"?" + files["train.rec"][start + 1 :]
    expected = {
        "image": [split, JPEGS[1], Bad("the key 4 has no image"), Bad("the key 5 is damaged"), JPEGS[3]],
        "label": [1, magic_label, 0.5, Bad("the key 5 is damaged"), 3],
    }
    assert_columns(stored(write_files(tmp_path, files) / "train.rec")[1], expected)


def test_several_labels_in_record_0_are_no_header(tmp_path):
    labels = [[4, 5, 0.5], [1, 2, 3, 4], 7]
    path = write_files(tmp_path, recordio({n: (label, JPEGS[n]) for n, label in enumerate(labels)}))
    assert stored(path)[1] == {"image": JPEGS[:3], "label": [[4, 5, 0.5], [1, 2, 3, 4], [7]]}


@needs_shared_data
def test_a_real_file_with_boxes():
    columns = stored(SHARED_DATA / "recordio" / "val.rec")[1]
    assert len(columns["image"]) == 4
    for image, label in zip(columns["image"], columns["label"], strict=True):
        assert (label[:2], len(label)) == ([4, 5], 19) and decoded(image).shape[1::-1] == tuple(label[2:4])


def test_the_index_gives_the_order_however_it_was_saved(tmp_path):
    files = recordio(PLAIN)
    lines = files["train.idx"].splitlines()
    files["train.idx"] = b"\xef\xbb\xbf" + b"\r\n".join([lines[2], b"", lines[0].replace(b"\t", b" ")])
    opened, (records,) = scan(write_files(tmp_path, files))
    assert records.columns["label"] == [7, 5] and "the rest is left out" in opened.notes[0]


WHOLE = recordio(PLAIN)
LAST = int(WHOLE["train.idx"].split()[-1])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (WHOLE | {"train.rec": WHOLE["train.rec"][:LAST]}, "train.rec is cut off at or before the key 3"),
        (WHOLE | {"train.rec": WHOLE["train.rec"][:-9]}, "train.rec is cut off at or before the key 3"),
        ({"train.rec": WHOLE["train.rec"][:-9]}, "train.rec is cut off at or before the key 3"),
        ({"train.rec": WHOLE["train.rec"][:LAST] + bytes(99)}, "train.rec is damaged at record 3"),
        (WHOLE | {"train.idx": b"0\t0\n1\n"}, "train.idx should have a key and an offset"),
        (WHOLE | {"train.idx": b"#" + WHOLE["train.idx"]}, "train.idx should have a key and an offset"),
        (WHOLE | {"train.idx": b""}, "train.idx should have a key and an offset"),
        (recordio({key: each for key, each in FACES.items() if key != 3}), "lacks the key 3"),
        ({"train.rec": b""}, "train.rec is empty"),
        ({"train.rec": b"<html>"}, "train.rec is a web page"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_wrong_as_a_whole_is_named(tmp_path, files, message):
    assert message in refusal(write_files(tmp_path, files))
