import numpy as np
import pytest

from feedline_daemon import DatasetWriter
from plan.samplers.data import LABELS, SEQUENCE_LENGTHS, WEIGHTS, WORDS, captions_of
from support import ROOT, Daemon, photos


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samplers")
    names = {"classes": [f"c{label}" for label in range(10)], "vocabulary": WORDS}
    with DatasetWriter(folder / "people", ragged=["rows"], **names) as writer:
        for n, image in enumerate(photos(len(LABELS))):
            writer.write(
                {"image": image, "label": LABELS[n], "weight": WEIGHTS[n], "name": f"p{LABELS[n]}", "id": n},
                split="val" if n % 5 == 0 else "train",
                captions=[np.array(words, np.int32) for words in captions_of(n)],
                rows=np.full((n % 4 + 1, 2), n, np.float32),
            )
    with DatasetWriter(folder / "speech") as writer:
        for rows in np.split(np.arange(sum(SEQUENCE_LENGTHS)), np.cumsum(SEQUENCE_LENGTHS)[:-1]):
            writer.write_sequence(
                {"sound": np.stack([rows, -rows], 1).astype(np.float32), "phone": rows * 10}
            )
    with DatasetWriter(folder / "copies") as writer:
        for image in photos(1) * 4:
            writer.write(image=image)
    ops = "\n".join(
        f'{name} = "transform.fields.user_ops:{name}"'
        for name in ("invert", "shorten", "annotate", "waver", "explode", "crash")
    )
    config = f'python_path = ["{ROOT / "tests"}"]\n[ops]\n{ops}'
    paths = {name: folder / name for name in ("people", "speech", "copies")}
    with Daemon(
        paths, "--decoders", 3, "--readers", 2, "--endpoint", "tcp://127.0.0.1:*", config=config
    ) as daemon:
        daemon.paths = paths
        yield daemon


@pytest.fixture
def feed(served):
    with served.connect() as connected:
        yield connected
