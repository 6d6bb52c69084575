"""DatasetWriter's roles, and what reads them back: Dataset, inspect, verify, joins and a second pack."""

import io
import json

import numpy as np
import pytest
from PIL import Image, ImageOps

import feedline
from feedline import FeedlineError, UsageError
from feedline_daemon import Dataset, DatasetWriter
from feedline_daemon.imaging import masks
from feedline_daemon.inspection.verification import check_each
from feedline_daemon.pack.images import ImageOptions
from feedline_daemon.pack.packing import PackOptions, pack
from feedline_daemon.pack.reencoding import Changes
from feedline_daemon.pack.repack import read_store
from feedline_daemon.store import manifest
from feedline_daemon.store.joined_manifest import join
from feedline_daemon.store.opening import open_store
from feedline_daemon.store.packed.writer import StoreWriter
from feedline_daemon.store.sources.options import SourceOptions
from support import ROOT, cli, picture

FROZEN = ROOT / "tests" / "frozen" / "dataset-2"
IMAGE = picture(0, 6, 8)
IDS = np.random.default_rng(0).integers(0, 4, (6, 8)).astype(np.uint8)
DEEP = IDS.astype(np.uint16) * 20_000


def saved(image, name="PNG", **options):
    image.save(file := io.BytesIO(), name, **options)
    return file.getvalue()


def with_palette(ids):
    image = Image.fromarray(ids)
    image.putpalette([200, 0, 0, 0, 90, 0, 9, 9, 9, 1, 2, 3])
    return image


def written(path, *records, **options):
    with DatasetWriter(path, **options) as writer:
        for record in records:
            writer.write({"image": IMAGE} | record)
    return Dataset(path)


MASKS = {
    "uint8": (IDS, IDS),
    "int64": (IDS.astype(np.int64), IDS),
    "whole floats": (IDS.astype(np.float32), IDS),
    "bool": (IDS > 1, (IDS > 1).astype(np.uint8)),
    "lists": (IDS.tolist(), IDS),
    "uint16": (DEEP, DEEP),
    "palette": (with_palette(IDS), IDS),
    "palette PNG of 2 bits": (saved(with_palette(IDS), bits=2), IDS),
    "gray PNG": (saved(Image.fromarray(IDS)), IDS),
    "gray as RGB": (saved(Image.fromarray(IDS).convert("RGB")), IDS),
    "16-bit PNG": (saved(Image.fromarray(DEEP)), DEEP),
    "16-bit TIFF": (saved(Image.fromarray(DEEP), "TIFF"), DEEP),
    "16-bit Pillow": (Image.open(io.BytesIO(saved(Image.fromarray(DEEP)))), DEEP),
    "instances": (np.stack([IDS, IDS * 0, IDS[::-1]]), np.stack([IDS, IDS * 0, IDS[::-1]])),
    "list of instances": ([with_palette(IDS), saved(Image.fromarray(IDS))], np.stack([IDS, IDS])),
    "no instances": ([], np.zeros((0, 6, 8), np.uint8)),
}


def test_every_form_of_mask_comes_back_as_its_ids(tmp_path):
    with_palette(IDS).save(tmp_path / "mask.png")
    cases = MASKS | {"path": (tmp_path / "mask.png", IDS), "path as text": (str(tmp_path / "mask.png"), IDS)}
    for name, (given, ids) in cases.items():
        (record,) = written(tmp_path / name, {name: given}, masks=[name])
        assert np.array_equal(record[name], ids) and record[name].dtype == ids.dtype, name


def test_runs_keep_long_and_noisy_rows_and_sample_as_indexing_does():
    random = np.random.default_rng(1)
    ids = random.integers(0, 3, (3, 9, 700)).astype(np.uint16)
    ids[0, 2:], ids[1, :, :600], ids[1, :3] = 300, 0, 0
    cell, rows, cols = masks.encode(ids), random.integers(0, 9, 20), random.integers(0, 700, 50)
    assert np.array_equal(masks.decode(cell), ids)
    assert np.array_equal(masks.sample(cell, rows, cols, planes=[2, 1]), ids[[2, 1]][:, rows[:, None], cols])


def objects(count, **changed):
    return {
        "boxes": [[0, 1, 2, 3.5]] * count,
        "points": np.ones((count, 2, 3)),
        "masks": [IDS] * count,
        "labels": np.array([5] * count),
        "clean": IMAGE.repeat(2, 0).repeat(2, 1),
    } | changed


ROLES = {"boxes": ["boxes"], "keypoints": ["points"], "masks": ["masks"], "targets": ["clean"]}


def test_fields_of_objects_are_told_or_found_from_all_records(tmp_path, caplog):
    records = [
        objects(n, told=np.ones((n, 2)), found=np.ones(n), tokens=np.ones(min(n, 2))) for n in (0, 2, 3)
    ]
    data = written(tmp_path / "a", *records, **ROLES, objects=["told"], ragged=["found", "tokens"])
    assert [name for name, role in data.roles.items() if role == "objects"] == ["labels", "told", "found"]
    assert [data[0][name].shape for name in ("boxes", "points", "masks")] == [(0, 4), (0, 2, 3), (0, 6, 8)]
    assert (data[2]["labels"].dtype, data[2]["boxes"].dtype) == (np.int64, np.float32)
    by_chance = written(tmp_path / "b", *[objects(2, size=np.array([6, 8]))] * 2, **ROLES)
    assert "size" not in by_chance.roles and "objects=['size']" in caplog.text


MISFITS = [
    ({"masks": [IDS[:5]] * 2}, "5 x 8 pixels and its image 6 x 8"),
    ({"masks": [IDS.T] * 2}, "8 x 6 pixels"),
    ({"masks": [IDS, IDS[1:]]}, "differ in size"),
    ({"masks": [IDS]}, "1 in 'masks'"),
    ({"masks": IDS}, r"first record was \[n, height, width\]"),
    ({"masks": [IDS - 0.5] * 2}, "fractions"),
    ({"masks": [IDS.astype(int) - 1] * 2}, "has -1"),
    ({"masks": [saved(Image.fromarray(IDS), "JPEG")] * 2}, "lossy"),
    ({"masks": [saved(Image.fromarray(IMAGE))] * 2}, "colours"),
    ({"masks": ["absent.png"] * 2}, "absent.png"),
    ({"labels": np.array([1, 2, 3])}, "3 in 'labels'"),
    ({"boxes": [[5, 1, 2, 3]] * 2}, "x, y, width, height"),
    ({"boxes": [0, 1, 2, 3]}, r"\[n, 4\]"),
    ({"boxes": [[0, 1, 2, np.nan]] * 2}, "NaN"),
    ({"boxes": None}, r"write \[\]"),
    ({"points": np.ones((2, 3, 3))}, r"\[n, 2, 3\]"),
    ({"clean": picture(0, 12, 8)}, "whole multiple"),
]


def test_a_misfit_names_its_record_and_loses_nothing(tmp_path):
    with DatasetWriter(tmp_path / "out", **ROLES) as writer:
        writer.write(objects(1), image=IMAGE)
        for changed, message in MISFITS:
            with pytest.raises(FeedlineError, match=f"record 1.*{message}"):
                writer.write(objects(2, **changed), image=IMAGE)
            rows = [objects(2), objects(2, **changed)]
            with pytest.raises(FeedlineError, match=f"record 2.*{message}"):
                writer.write_many({name: [row[name] for row in rows] for name in rows[0]}, image=[IMAGE] * 2)
        writer.write_many({name: [value] * 2 for name, value in objects(3).items()}, image=[IMAGE] * 2)
    assert list(map(len, Dataset(tmp_path / "out")[:]["masks"])) == [1, 3, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"masks": ["mask"]}, "masks= names 'mask'"),
        ({"masks": ["masks"], "targets": ["masks"]}, "one role"),
        ({"targets": ["image", "clean"], "masks": ["masks"]}, "follow an image"),
        ({"objects": ["labels"]}, "beside boxes"),
        ({"keypoint_pairs": [(0, 1)]}, "is for keypoints"),
        (ROLES | {"keypoint_pairs": [(0, 2)]}, "the point 2"),
        (ROLES | {"keypoint_pairs": [0, 1]}, "must list the points"),
    ],
)
def test_roles_that_cannot_hold_are_refused(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        written(tmp_path / "out", objects(1), **options)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_annotations_of_the_stored_pixels_turn_with_the_image(tmp_path, orientation):
    pixels, exif = np.zeros((6, 8), np.uint8), Image.Exif()
    pixels[1:3, 2:7], pixels[1, 2], exif[0x0112] = 1, 2, orientation
    file = saved(Image.fromarray(pixels), exif=exif)
    record = {"image": file, "mask": pixels, "boxes": [[2, 1, 7, 3]], "points": [[[2.5, 1.5, 2], [0, 0, 0]]]}
    written(tmp_path / "out", record, masks=["mask"], boxes=["boxes"], keypoints=["points"])
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    for exif, wanted in [(True, upright), (False, pixels)]:
        (got,) = Dataset(tmp_path / "out", exif=exif, fields=["mask", "boxes", "points"])
        assert np.array_equal(got["mask"], wanted)
        assert tuple(got["boxes"][0]) == Image.fromarray(wanted).getbbox()
        assert got["points"][0].tolist() == [[*(np.argwhere(wanted == 2)[0, ::-1] + 0.5), 2], [0, 0, 0]]


def test_a_second_pack_keeps_roles_or_refuses(tmp_path):
    def repack(**changes):
        options = PackOptions(ImageOptions(10**6, Changes(**changes)), workers=1, shuffle_seed=1)
        source = read_store(FROZEN, SourceOptions())
        return pack(source, tmp_path / "out", options, on_entry=lambda: None, on_skip=print)

    for changes in ({"resize": 4}, {"pad": True}, {"quality": 90}):
        with pytest.raises(UsageError, match="pack without"):
            repack(**changes)
    packed = repack(raw=True)
    assert (packed.format, packed.wide_masks, packed.keypoint_pairs) == (2, ["deep"], [(0, 1)])
    for record in Dataset(tmp_path / "out"):
        original = Dataset(FROZEN)[record["source_index"]]
        assert all(np.array_equal(record[name], value) for name, value in original.items())


def test_inspect_describes_roles():
    summary = json.loads(cli("inspect", FROZEN, "--json", "--stats").stdout)
    assert summary["roles"] == Dataset(FROZEN).roles and "mask" not in summary["stats"]
    found = summary["annotations"]
    assert found["objects"] == {"mean": 1, "max": 2, "without": 1}
    assert (found["mask_ids"]["mask"], found["target_scales"]) == (list(range(24)), {"target": [2]})


def test_verify_names_annotations_that_do_not_fit(tmp_path):
    sound = Dataset(FROZEN, decode=False)[1]
    with StoreWriter(tmp_path / "out") as writer:
        writer.declare(manifest.load(FROZEN).fields)
        for changed in ({}, {"mask": masks.encode(IDS)}, {"labels": []}, {"deep": sound["deep"][:-1]}):
            writer.append(sound | changed)
        writer.finish()
    fine, *faults = check_each(open_store(tmp_path / "out"), workers=1, max_pixels=10**6)
    assert fine is None
    assert all(text in fault for text, fault in zip(["6 x 8", "0 in 'labels'", "runs"], faults, strict=True))


def test_a_join_needs_equal_roles_pairs_and_classes(tmp_path):
    def member(name, mask=IDS, **options):
        record = {"mask": saved(Image.fromarray(mask)), "points": np.ones((1, 2, 3)), "labels": [0]}
        record |= {"image_id": 7, "iscrowd": [0]}
        usual = {"masks": ["mask"], "keypoints": ["points"], "keypoint_pairs": [(0, 1)], "classes": ["a"]}
        return manifest.load(written(tmp_path / name, record, **usual | options).path)

    first = member("first")
    joined = join("ab", [first, member("deep", DEEP)])
    assert not joined.conflicts
    assert (joined.manifest.wide_masks, joined.manifest.keypoint_pairs) == (["mask"], [(0, 1)])
    for name, options in {
        "mask": {"masks": []},
        "points": {"keypoint_pairs": []},
        "labels": {"classes": ["b"]},
    }.items():
        assert list(join("ab", [first, member(name, **options)]).conflicts) == [name]


def test_a_join_cannot_turn_the_boxes_of_only_some_datasets(tmp_path):
    boxes = {"boxes": [[0, 1, 2, 3]]}
    upright = written(tmp_path / "a", boxes | {"mask": IDS}, boxes=["boxes"], masks=["mask"])
    delivered = written(tmp_path / "b", boxes, boxes=["boxes"])
    with feedline.local({"a": upright.path, "b": delivered.path}, decoders=1, readers=1) as feed:
        (batch,) = feed.stream(["a", "b"], batch_size=2, fields=["image", "boxes"])
        assert [each.tolist() for each in batch["boxes"]] == [boxes["boxes"]] * 2
        with pytest.raises(UsageError, match="cannot be joined with exif=False"):
            feed.stream(["a", "b"], batch_size=2, fields=["image", "boxes"], exif=False)
