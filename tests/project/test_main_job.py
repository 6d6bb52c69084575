"""Pack, serve, stream and resume, against Pillow. scripts/floors runs this, so it must not need torch."""

import io

import numpy as np
from PIL import Image

import feedline
from feedline import ops
from support import Daemon, cli, digests, photos, through_json, write_files

TRAINING = [
    ops.RandomResizedCrop(32),
    ops.RandomHorizontalFlip(),
    ops.RandAugment(),
    ops.ColorJitter(0.4, 0.4, 0.4, 0.1),
    ops.GaussianBlur(3),
    ops.GaussianNoise(),
    ops.RandomAffine(10, interpolation="bilinear"),
    ops.Normalize(0.5, 0.25),
    ops.RandomErasing(),
]


def test_the_main_job(tmp_path):
    files = {f"class{number // 8}/{number:02}.jpg": photo for number, photo in enumerate(photos(24))}
    cli("pack", "folder", write_files(tmp_path / "photos", files), tmp_path / "data")
    cli("verify", tmp_path / "data")
    assert "JPEG" in cli("inspect", tmp_path / "data").stdout
    resized = [Image.open(io.BytesIO(file)).resize((32, 24), Image.BILINEAR) for file in files.values()]
    training = {"batch_size": 8, "shuffle": True, "transform": TRAINING}

    with Daemon({"data": tmp_path / "data"}, "--decoders", 1) as daemon, daemon.connect() as feed:
        seen = []
        for batch in feed.stream("data", batch_size=8, shuffle=True, transform=[ops.Resize((24, 32))]):
            expected = np.stack([resized[index] for index in batch.index]).transpose(0, 3, 1, 2)
            assert np.abs(batch["image"].astype(int) - expected).max() <= 2
            assert batch["label"].tolist() == (batch.index // 8).tolist()
            seen += batch.index.tolist()
        assert sorted(seen) == list(range(24)) != seen

        whole, stopped = digests(feed.stream("data", **training)), feed.stream("data", **training)
        next(iter(stopped))
        state = through_json(stopped.state_dict())
        assert "data" in cli("status", "--endpoint", daemon.endpoint).stdout

    with feedline.local({"data": tmp_path / "data"}, decoders=1) as feed:
        resumed = feed.stream("data", **training)
        resumed.load_state_dict(state)
        assert digests(resumed) == whole[1:]
