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


def test_stats_match_numpy(tmp_path):
    random = np.random.default_rng(0)
    columns = {
        "image": random.integers(0, 256, (4200, 2, 4, 3), np.uint8),
        "far": 1e9 + random.normal(size=(4200, 2, 5)),
        "weight": np.where(np.arange(4200) % 9, random.normal(size=4200), np.nan),
        "points": [random.normal(size=(n % 3 + 1, 2)) for n in range(4200)],
        "wave": [random.normal(size=n % 3 + 1) for n in range(4200)],
    }
    with DatasetWriter(tmp_path / "out", ragged=["points", "wave"]) as writer:
        writer.write_sequence(columns)
    file = tmp_path / "stats.npz"
    summary = json.loads(cli("inspect", tmp_path / "out", "--json", "--stats-file", file).stdout)
    points, image, far = np.concatenate(columns["points"]), columns["image"], columns["far"]
    samples = {
        "image": image.ravel(),
        "image_channel": image.reshape(-1, 3),
        "image_pixel": image,
        "far": far.ravel(),
        "far_channel": far.reshape(-1, 5),
        "far_pixel": far,
        "weight": columns["weight"],
        "points": points.ravel(),
        "points_channel": points,
        "wave": np.concatenate(columns["wave"]),
    }
    with np.load(file) as saved:
        assert len(saved) == 2 * len(samples)
        for name, values in samples.items():
            np.testing.assert_allclose(saved[f"{name}_mean"], np.nanmean(values, 0), rtol=1e-9)
            np.testing.assert_allclose(saved[f"{name}_std"], np.nanstd(values, 0), rtol=1e-6)
        assert summary["stats"]["image"]["channel_std"] == saved["image_channel_std"].tolist()
    assert summary["sequences"] == {"count": 1, "length": {"min": 4200, "median": 4200, "max": 4200}}
    assert "already exists" in cli("inspect", tmp_path / "out", "--stats-file", file, code=1).stderr
