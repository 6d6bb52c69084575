import lmdb
import numpy as np
import pytest

from client.combining.data import CLASSES, SIZES, class_of, image_of
from feedline_daemon import DatasetWriter
from support import Daemon, flip_a_bit, write_files


@pytest.fixture(scope="session")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("combining")
    for name, classes in CLASSES.items():
        with DatasetWriter(folder / name, classes=classes) as writer:
            for n in range(SIZES[name]):
                label = classes.index(class_of(name, n))
                writer.write(image=image_of(name, n), label=label, path=f"{name}/{n}.jpg", id=n)
    flip_a_bit(folder / "damaged", image_of("damaged", 4))
    with (
        lmdb.open(str(folder / "database"), map_size=1 << 24) as database,
        database.begin(write=True) as into,
    ):
        for n in range(SIZES["database"]):
            into.put(b"%04d" % n, image_of("database", n))
    in_folder = range(SIZES["folder"])
    write_files(
        folder / "folder", {f"{class_of('folder', n)}/{n}.jpg": image_of("folder", n) for n in in_folder}
    )
    others = {
        "unnamed": ({}, [{"label": n % 2, "id": n} for n in range(4)]),
        "odd": ({"classes": ["x"]}, [{"label": 0, "id": "text", "source": 7}]),
        "tags": ({"classes": ["u", "v", "u"]}, [{"label": [0, 2]}, {"label": [1]}]),
        "tags2": ({"classes": ["v", "w", "u"]}, [{"label": [0, 1, 2]}, {"label": [-1]}]),
        "sorted": ({}, [{"label": n // 60} for n in range(600)]),
        "unsorted": ({}, [{"label": n % 10} for n in range(600)]),
    }
    for name, (options, records) in others.items():
        with DatasetWriter(folder / name, **options) as writer:
            for record in records:
                writer.write(record)
    for name, lengths in {"speech": [6, 2, 4], "long": [1_100_000]}.items():
        with DatasetWriter(folder / name) as writer:
            for rows in np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1]):
                writer.write_sequence({"id": rows})
    return {path.name: path for path in folder.iterdir()}


@pytest.fixture(scope="session")
def served(paths):
    with Daemon(paths, "--decoders", 2, "--readers", 2, "--endpoint", "tcp://127.0.0.1:*") as daemon:
        yield daemon


@pytest.fixture
def feed(served):
    with served.connect() as connected:
        yield connected
