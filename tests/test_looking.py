import json

import numpy as np

from feedline_daemon import DatasetWriter
from support import cli, decoded, encoded, flip_a_bit, photos, picture, write_files, write_images


def test_inspect_counts_and_draws(tmp_path):
    files = {
        f"{name}/{n}.jpg": photos(1)[0] for name, count in (("cat", 6), ("d\x1bog", 3)) for n in range(count)
    }
    source = write_files(tmp_path / "source", files | {"cat/x.png": encoded(picture(1, 10, 90), ".png")})
    cli("pack", "folder", source, tmp_path / "out")
    summary = json.loads(
        cli("inspect", tmp_path / "out", "--json", "--preview", tmp_path / "sheet.png").stdout
    )
    assert (summary["layout"], summary["records"], list(summary["fields"])) == (
        "packed",
        10,
        ["image", "label", "path"],
    )
    assert (summary["labels"]["counts"], summary["labels"]["clumping"]) == ({"cat": 7, "d\x1bog": 3}, 1)
    images = summary["images"]
    assert (images["formats"], images["fast_path_share"], images["width"]["max"]) == (
        {"JPEG": 9, "PNG": 1},
        0.9,
        90,
    )
    assert decoded((tmp_path / "sheet.png").read_bytes()).std() > 30
    assert "stored class by class" in cli("inspect", tmp_path / "out").stdout


def test_a_random_order_is_not_clumped(tmp_path):
    with DatasetWriter(tmp_path / "out") as writer:
        for label in np.random.default_rng(0).integers(0, 10, 2000):
            writer.write(label=label)
    assert json.loads(cli("inspect", tmp_path / "out", "--json").stdout)["labels"]["clumping"] < 0.05


def test_verify_names_each_bad_record(tmp_path):
    images = photos(20)
    assert "all 20 records are sound" in cli("verify", write_images(tmp_path / "sound", images)).stdout
    images[4] = images[4][:-300]
    flip_a_bit(write_images(tmp_path / "data", images, unchecked=[4]), images[17])
    assert cli("verify", tmp_path / "data", code=1).stdout.splitlines() == [
        "bad record 4 (path '4.jpg'): the JPEG is truncated",
        "bad record 17 (path '17.jpg'): it fails its checksum",
    ]
