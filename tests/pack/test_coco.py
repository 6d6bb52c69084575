"""feedline pack coco, against pycocotools."""

import io
import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as reference

from feedline import DatasetError
from feedline_daemon import Dataset
from feedline_daemon.imaging import masks
from feedline_daemon.imaging.description import Header
from feedline_daemon.pack.coco.categories import keypoint_pairs
from feedline_daemon.pack.coco.document import Category
from feedline_daemon.pack.coco.objects import Objects
from feedline_daemon.pack.coco.reading import read_coco
from feedline_daemon.store import manifest
from support import cli, encoded, picture, write_files

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

HEIGHT, WIDTH = 24, 32


def drawn(segmentation, height=HEIGHT, width=WIDTH):
    if isinstance(segmentation, list):
        return reference.decode(reference.merge(reference.frPyObjects(segmentation, height, width)))
    is_listed = isinstance(segmentation["counts"], list)
    return reference.decode(reference.frPyObjects(segmentation, height, width) if is_listed else segmentation)


def segmentations(random, height, width):
    """Polygons cross themselves, leave the image, repeat points and lie on the ties of rounding."""
    for step in (1, 0.5, 0.1, 0.01):
        shapes = [random.uniform(-0.3, 1.3, (random.integers(3, 9), 2)) for _ in range(random.integers(1, 4))]
        shapes = [
            (shape * (width, height) // step * step).repeat(random.integers(1, 3), 0) for shape in shapes
        ]
        yield [shape.ravel().tolist() for shape in shapes]
    edges = np.sort(random.integers(0, height * width + 1, random.integers(0, 30)))
    yield (runs := {"size": [height, width], "counts": np.diff([0, *edges, height * width]).tolist()})
    yield runs | {"counts": reference.encode(drawn(runs, height, width))["counts"].decode()}


def annotation(number, image, **changed):
    usual = {"id": number, "image_id": image, "category_id": 3, "bbox": [1, 2, 3.5, 4]}
    return usual | {"segmentation": [[1, 2, 20, 3, 9, 15]]} | changed


def test_masks_are_exactly_those_of_pycocotools():
    random = np.random.default_rng(0)
    for height, width in [(1, 1), (480, 640), *random.integers(1, 90, (300, 2)).tolist()]:
        shapes = list(segmentations(random, height, width))
        texts = {n: json.dumps(annotation(n, 1, segmentation=each)).encode() for n, each in enumerate(shapes)}
        values, _ = Objects(texts, None, True, 0)(Header("JPEG", height, width))
        assert np.array_equal(masks.decode(values["masks"]), [drawn(each, height, width) for each in shapes])


def coco_file(folder, annotations, images=(30, 10, 20)):
    write_files(folder, {f"{number}.jpg": encoded(picture(number, HEIGHT, WIDTH)) for number in images})
    document = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "height": HEIGHT, "width": WIDTH} for n in images],
        "annotations": annotations,
        "categories": [
            {"id": 3, "name": "é", "keypoints": ["left_eye", "nose", "right_eye"]},
            {"id": 1, "name": "b"},
            {"id": 2, "name": None},
        ],
    }
    (folder / "coco.json").write_text(json.dumps(document), "utf-8-sig")
    return folder / "coco.json"


def test_a_file_is_packed_in_its_own_order(tmp_path):
    crowd = {"size": [HEIGHT, WIDTH], "counts": [100, 50, 618]}
    annotations = [
        annotation(9, 20, keypoints=[1, 2, 2, 0, 0, 0, 5, 6, 1], area=float("nan")),
        annotation(8, 30, iscrowd=1, segmentation=crowd, category_id=1),
        annotation(7, "20", segmentation=[], category_id=1.0, iscrowd=0.0),
        annotation(6, 99),
        annotation(5, 40, bbox=[1, 2, -3, 4]),
        annotation(4, 50),
    ]
    file = coco_file(tmp_path / "in", annotations, (30, 10, 20, 40, 50, 60))
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(picture(0, HEIGHT, WIDTH)).save(turned := io.BytesIO(), "JPEG", exif=exif)
    write_files(tmp_path / "in", {"50.jpg": turned.getvalue(), "60.jpg": encoded(picture(0, 12, 16))})
    done = cli("pack", "coco", file, tmp_path / "out", "--on-error", "skip", "--workers", 1, "--quality", 90)
    for text in (
        "annotations[3] (id 6)",
        "annotations[4] (id 5): its bbox",
        "60.jpg): the JSON says 24 x 32",
    ):
        assert text in done.stderr

    data = Dataset(tmp_path / "out")
    assert (data.classes, manifest.load(data.path).keypoint_pairs) == (["", "b", "", "é"], [(0, 2)])
    assert [(r["image_id"], r["labels"].tolist(), r["iscrowd"].tolist()) for r in data] == [
        (30, [1], [1]), (10, [], []), (20, [3, 1], [0, 0]), (50, [3], [0]),
    ]  # fmt: skip
    triangle = drawn(annotations[0]["segmentation"])
    assert np.array_equal(data[0]["masks"], [drawn(crowd)]) and data[1]["masks"].shape == (0, HEIGHT, WIDTH)
    assert np.array_equal(data[2]["masks"], [triangle, triangle * 0])
    assert data[2]["boxes"].tolist() == [[1, 2, 4.5, 6]] * 2
    assert data[2]["keypoints"].tolist() == [[[1, 2, 2], [0, 0, 0], [5, 6, 1]], [[0, 0, 0]] * 3]
    assert data[3]["image"].shape == (WIDTH, HEIGHT, 3) and data[3]["boxes"].tolist() == [[18, 1, 22, 4.5]]
    assert np.array_equal(data[3]["masks"][0], np.rot90(triangle, -1))


@pytest.mark.parametrize(
    ("changed", "note"),
    [
        ({"segmentation": [[]]}, "an empty mask"),
        ({"segmentation": [[1, 2, 9, 9]]}, "an empty mask"),
        ({"bbox": [0.5, 0.5, 0.2, 0.3]}, "fractions"),
        ({"bbox": [20, 2, 30, 9]}, "far beyond"),
    ],
)
def test_a_doubtful_annotation_gets_a_note(tmp_path, changed, note):
    annotations = [annotation(1, 30, bbox=[0, 0, WIDTH + 1, HEIGHT]), annotation(77, 10, **changed)]
    (said,) = read_coco(coco_file(tmp_path, annotations), None).notes
    assert note in said and said.endswith(": 1, from annotations[1] (id 77)")


@pytest.mark.parametrize("nothing", [[], [[]], None])
def test_a_file_of_boxes_has_no_masks_or_keypoints(tmp_path, nothing):
    source = read_coco(coco_file(tmp_path, [annotation(1, 10, segmentation=nothing)]), None)
    assert [field.name for field in source.fields] == ["image", "image_id", "boxes", "labels", "iscrowd"]
    assert not source.notes


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"bbox": [1, 2, 3]}, "length 4"),
        ({"bbox": [1, 2, 3, float("nan")]}, "NaN or Infinity - at `$.bbox[3]`"),
        ({"iscrowd": 2}, "iscrowd"),
        ({"category_id": "cat"}, "category_id"),
        ({"keypoints": [1, 2, 2, 1]}, "not triples"),
        ({"keypoints": [1, 2, 2]}, "its category names 3"),
        ({"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, "not pairs"),
        ({"segmentation": [[1, 2, 3, 4, 5, 1e12]]}, "far outside"),
        ({"segmentation": {"size": [WIDTH, HEIGHT], "counts": [768]}}, "are for [32, 24]"),
        ({"segmentation": {"size": [HEIGHT, WIDTH], "counts": [700]}}, "cover 700"),
        ({"segmentation": {"size": [HEIGHT, WIDTH], "counts": "b'é"}}, "compressed"),
    ],
)
def test_a_bad_annotation_is_named(tmp_path, changed, message):
    source = read_coco(coco_file(tmp_path, [annotation(1, 30), annotation(77, 10, **changed)]), None)
    (entry,) = source.entries([1])
    try:
        fault = entry.fault or entry.annotate(Header("JPEG", HEIGHT, WIDTH))
    except masks.BadImage as error:
        fault = str(error)
    assert "coco.json, image 10" in entry.origin and "annotations[1] (id 77)" in fault and message in fault


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"images": [\n{"id": 1},]}', "line 2: this is not valid JSON"),
        ("[]", "is not COCO JSON"),
        ('{"images": [{"id": 1}, {"id": 1}]}', "both have the id 1"),
        ('{"images": [{"id": 1}], "annotations": [{"id": 4}]}', r"annotations\[0\] \(id 4\).*image_id"),
        ('{"images": [{"id": 1}], "annotations": [{"image_id": 1, "caption": "a"}]}', "pack captions"),
        ('{"images": [{"id": 1}], "annotations": [{"image_id": 1, "segments_info": []}]}', "panoptic"),
    ],
)
def test_another_kind_of_file_is_refused(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(DatasetError, match=rf"a\.json.*{message}"):
        read_coco(tmp_path / "a.json", None)


@pytest.mark.parametrize(
    ("names", "pairs"),
    [
        ("nose left_eye right_eye", [(1, 2)]),
        ("RAnkle LHip RHip LAnkle", [(0, 3), (1, 2)]),
        ("paw-l tail paw-r", [(0, 2)]),
        ("lefteye righteye", [(0, 1)]),
        ("left_eye right_eye left_ear", None),
        ("1 2 3", None),
    ],
)
def test_flip_pairs_come_from_names(names, pairs):
    assert keypoint_pairs([Category(1, "a", names.split())]) == pairs
