import json

import h5py
import numpy as np
import pytest

from feedline import FeedlineError
from feedline_daemon.common import raw_image
from feedline_daemon.pack.captions.reading import CaptionOptions, read_captions
from feedline_daemon.pack.captions.vocabulary import split_words
from feedline_daemon.store.opening import open_store
from feedline_daemon.store.records import each_record
from support import SHARED_DATA, cli, needs_shared_data, photos, picture, write_files

SPECIAL = ["<pad>", "<start>", "<end>", "<unk>"]
TEXTS = {30: ["A dog runs.", "A big dog, in a café!"], 10: ["A cat."], 20: ["A zebra runs"]}
PIXELS = np.stack([picture(number, 8, 12) for number in range(3)])


def coco():
    # In real files too, annotations are not in the order of the images.
    pairs = sorted(((text, number) for number, texts in TEXTS.items() for text in texts), reverse=True)
    return {
        "images": [{"id": number, "file_name": f"{number}.jpg"} for number in TEXTS],
        "annotations": [{"image_id": number, "caption": text} for text, number in pairs],
    }


def karpathy():
    images = [
        {
            "filepath": "val2014",
            "filename": f"{number}.jpg",
            "imgid": place,
            "cocoid": number,
            "split": split,
            "sentences": [{"raw": text, "tokens": split_words(text)} for text in texts],
        }
        for place, ((number, texts), split) in enumerate(
            zip(TEXTS.items(), ["train", "restval", "val"], strict=True)
        )
    ]
    return {"images": images}


@pytest.fixture
def save(tmp_path):
    for folder in ("", "val2014"):
        write_files(tmp_path / folder, dict(zip((f"{n}.jpg" for n in TEXTS), photos(3), strict=True)))

    def save(document, name="captions.json"):
        content = document if isinstance(document, bytes) else json.dumps(document).encode()
        return write_files(tmp_path, {name: content}) / name

    return save


@pytest.fixture
def prepare(tmp_path, save):
    def prepare(**changes):
        arrays = {
            "labels": np.array([[1, 2, 0], [1, 4, 2], [1, 3, 0], [5, 0, 0]], np.uint32),
            "label_start_ix": np.array([1, 3, 4], np.uint32),
            "label_end_ix": np.array([2, 3, 4], np.uint32),
            "images": PIXELS.transpose(0, 3, 1, 2),
        }
        with h5py.File(tmp_path / "talk.h5", "w") as file:
            file.update({name: array for name, array in (arrays | changes).items() if array is not None})
        images = [
            {"id": number, "file_path": f"{number}.jpg", "split": split}
            for number, split in zip(TEXTS, ["train", "train", "test"], strict=True)
        ]
        words = dict(enumerate(["a", "dog", "cat", "UNK", "zebra"], 1))
        return save({"images": images, "ix_to_word": words}), tmp_path / "talk.h5"

    return prepare


def spell(records, vocabulary):
    return [[" ".join(vocabulary[n] for n in ids) for ids in record["captions"]] for record in records]


def read(*files, **options):
    source = read_captions(files, CaptionOptions(**{"min_count": 1} | options))
    return source, [entry.values | entry.images for entry in source.entries(list(range(source.count)))]


def stored(path):
    store = open_store(path)
    records = each_record(store, store.manifest.fields, np.arange(store.manifest.records))
    return [record.values for record in records], store.manifest.vocabulary


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("A man’s T-shirt,red.\n", ["a", "mans", "tshirt", "red"]),
        ("«Cafe\u0301» किताब\0", ["café", "किताब"]),
        (" ... ", []),
    ],
)
def test_words_lose_case_and_punctuation(text, words):
    assert split_words(text) == words


def test_coco_captions_stay_with_their_image_when_shuffled(save, tmp_path):
    cli("pack", "captions", save(coco()), tmp_path / "out", "--min-count", 2, "--max-length", 3, "--shuffle")
    records, vocabulary = stored(tmp_path / "out")
    records.sort(key=lambda record: record["source_index"])
    assert vocabulary == [*SPECIAL, "a", "dog", "runs"]
    assert spell(records, vocabulary) == [["a dog runs", "a <unk> dog"], ["a <unk>"], ["a <unk> runs"]]
    assert {int(record["id"]): record["references"] for record in records} == TEXTS
    assert [record["image"] for record in records] == photos(3)
    assert [(r["path"], r["split"]) for r in records] == [(f"{n}.jpg", "train") for n in TEXTS]


def test_only_training_splits_build_the_vocabulary(save):
    source, records = read(save(karpathy()))
    assert spell(records, source.vocabulary)[1:] == [["a cat"], ["a <unk> runs"]]
    assert [(r["id"], r["path"]) for r in records] == [(n, f"val2014/{n}.jpg") for n in TEXTS]
    source, _ = read(save(karpathy()), vocabulary_splits="val")
    assert source.vocabulary == [*SPECIAL, "a", "runs", "zebra"]


def test_a_caption_cannot_spell_a_special_token(save):
    document = karpathy()
    document["images"][0]["sentences"] = [{"tokens": ["a", "<end>", "<pad>"]}]
    source, records = read(save(document))
    assert spell(records, source.vocabulary)[0] == ["a <unk> <unk>"]


def test_coco_files_are_split_by_their_names_or_by_the_flag(save, tmp_path):
    files = [save(coco(), f"annotations/captions_{name}.json") for name in ("train2014", "val2014")]
    assert [record["split"] for record in read(*files)[1]] == ["train"] * 3 + ["val"] * 3
    assert [record["split"] for record in read(*files, splits=("test", "train"))[1]][::3] == ["test", "train"]
    (tmp_path / "30.jpg").unlink()
    assert read(files[1], splits=("train",))[1][0]["path"] == "val2014/30.jpg"


def test_another_datasets_vocabulary_is_reused(save, tmp_path):
    cli("pack", "captions", save(karpathy()), tmp_path / "train", "--min-count", 2)
    source, records = read(save(coco(), "val.json"), vocabulary_from=tmp_path / "train", min_count=None)
    assert source.vocabulary == stored(tmp_path / "train")[1] == [*SPECIAL, "a", "dog"]
    assert spell(records, source.vocabulary)[2] == ["a <unk> <unk>"]


def test_an_image_with_no_caption_stops_the_pack_or_is_skipped_by_name(save, tmp_path):
    document = coco()
    document["annotations"] = [each for each in document["annotations"] if each["image_id"] != 10]
    command = ("pack", "captions", save(document), tmp_path / "out", "--min-count", 1)
    message = "images[1] (10.jpg): it has no caption"
    assert message in cli(*command, code=1).stderr
    assert not (tmp_path / "out").exists()
    assert message in cli(*command, "--on-error", "skip").stderr
    assert [record["id"] for record in stored(tmp_path / "out")[0]] == [30, 20]


def test_the_prepared_form_counts_from_one_and_includes_the_end(prepare, tmp_path):
    listing, arrays = prepare()
    cli("pack", "captions", listing, tmp_path / "out", "--labels", arrays, "--images", arrays)
    records, vocabulary = stored(tmp_path / "out")
    assert vocabulary == [*SPECIAL, "a", "dog", "cat"]
    assert spell(records, vocabulary) == [["a dog", "a <unk> dog"], ["a cat"], ["<unk>"]]
    assert records[2]["references"] == ["zebra"]
    assert np.array_equal([raw_image.decode(record["image"]) for record in records], PIXELS)


def test_the_prepared_form_without_pixels_reads_image_files(prepare, tmp_path):
    listing, arrays = prepare(images=None)
    assert read(listing, labels=arrays)[1][0]["image"] == str(tmp_path / "30.jpg")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"label_start_ix": [0, 2, 3]}, r"label_start_ix\[0\] .* from 1"),
        ({"label_end_ix": [2, 3, 5]}, r"label_end_ix\[2\] are 4 and 5"),
        ({"label_end_ix": [2, 3]}, "has 2 rows, and the JSON lists 3"),
        ({"labels": [[1], [1], [9], [1]]}, r"labels\[2\] holds the word id 9"),
        ({"labels": None}, "no array 'labels'"),
        ({"images": PIXELS[:2]}, "has 2 rows"),
        ({"images": PIXELS / 255}, "'images' is float64"),
    ],
)
def test_prepared_files_that_disagree_are_refused(prepare, changes, message):
    listing, arrays = prepare(**changes)
    with pytest.raises(FeedlineError, match=message):
        read(listing, labels=arrays)


@pytest.mark.parametrize(
    ("document", "options", "message"),
    [
        (b'{"images":\n [,]}', {}, "line 2, column 3"),
        (b'{\n"caf\xe9": 1}', {}, "line 2: this is not UTF-8"),
        ([], {}, "is no caption file"),
        (coco() | {"images": []}, {}, "lists no images"),
        (coco() | {"annotations": [{"image_id": 10}]}, {}, r"`caption` - at `\$.annotations\[0\]`"),
        (coco() | {"images": [{"id": 2**63, "file_name": "a"}]}, {}, r"images\[0\].id"),
        (coco() | {"images": coco()["images"] * 2}, {}, r"images\[0\] and images\[3\] both have the id 30"),
        (coco(), {"splits": ("val",)}, "--vocabulary-from"),
        (coco(), {"min_count": 99}, "lower --min-count"),
        (karpathy(), {"vocabulary_splits": "trian"}, "did you mean 'train'"),
        (karpathy(), {"splits": ("val",)}, "--split is for COCO"),
        ({"images": [{"split": "train"}], "ix_to_word": {}}, {}, "--labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(save, document, options, message):
    with pytest.raises(FeedlineError, match=message):
        read(save(document), **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"filename": "gone.jpg"}, "gone.jpg does not exist"),
        ({"sentences": [{"raw": "..."}]}, "no caption with a word"),
        ({"sentences": [{"raw": "a \ud83d"}]}, "half of a character"),
    ],
)
def test_a_bad_image_is_known_before_packing_begins(save, change, message):
    document = karpathy()
    document["images"][1] |= change
    entry = read(save(document))[0].first_fault
    assert "images[1]" in entry.origin and message in entry.fault


@needs_shared_data
def test_real_coco():
    source, records = read(SHARED_DATA / "coco" / "captions.json")
    assert source.first_fault is None
    assert [len(record["references"]) for record in records] == [5] * 14
    assert all(record["path"] == f"train2017/{record['id']:012}.jpg" for record in records)


@needs_shared_data
def test_real_karpathy_splits(tmp_path):
    file = SHARED_DATA / "lists" / "karpathy.json"
    images = json.loads(file.read_text())["images"]
    write_files(tmp_path, {image["filename"]: photos(1)[0] for image in images})
    source, records = read(file, root=tmp_path)
    assert spell(records, source.vocabulary) == [
        [" ".join(sentence["tokens"]) for sentence in image["sentences"]] for image in images
    ]
