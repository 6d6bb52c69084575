"""Callables, views, mixing and repeated samples are as exact as a plain stream."""

import os
import random
import signal

import numpy as np
import psutil
import pytest

import feedline
from faults.rigs import flawed_workers
from feedline import DaemonError, ops, samplers
from support import AUGMENT, Daemon, digest, digests, photos, through_json

EITHER = ops.RandomChoice([ops.MixUp(num_classes=7), ops.CutMix(num_classes=7)])
# The images are mixed by then, and the labels are not.
DIES_HALF_WAY = """
from feedline_daemon.transform.ops import mixing
mix_labels = mixing._mix_labels
def flawed(*arguments):
    if os.path.exists({order!r}):
        os.path.isdir({order!r}) or os.remove({order!r})
        os.kill(os.getpid(), signal.SIGKILL)
    mix_labels(*arguments)
mixing._mix_labels = flawed
"""


def streams():
    """Made anew for each use, with other generators, as another run of a script would."""
    own = np.random.default_rng()

    def turn(image):
        return image.rotate(20 * (random.random() + np.random.rand() + own.random()))

    def tag(sample, rng, scale):
        return sample | {"tag": scale * rng.random() + random.random()}

    small = [ops.RandomResizedCrop(8), ops.RandomApply([turn])]
    filtered = [
        [ops.RandomResizedCrop(24, interpolation=name)] for name in ("bicubic", "lanczos", "box", "hamming")
    ]
    policies = [ops.TimmAugment("rand-m9-mstd0.5-inc1"), ops.AutoAugment(), ops.AugMix(), ops.ThreeAugment()]
    tones = [ops.RandomInvert(), ops.RandomEqualize(), ops.RandomPosterize(3), ops.RandomAutocontrast()]
    tones += [ops.RandomAdjustSharpness(2), ops.PillowBlur(), ops.RandomApply([ops.Grayscale(3)])]
    floats = [ops.Normalize(0.5, 0.25), ops.TimmErasing(0.5, mode="pixel")]
    return {
        "policies": {"transform": [*filtered[0], ops.RandomChoice(policies), *floats, EITHER]},
        "filters": {"views": {"plain": filtered, "toned": [filtered[1] + tones] * 2}},
        "callable": {"transform": [*AUGMENT, turn, ops.Normalize(0.5, 0.25)]},
        "results": {"transform": [*AUGMENT, lambda image: [turn(image), random.random()]]},
        "custom": {"transform": [ops.Custom(tag, scale=2), *AUGMENT]},
        "choice": {"transform": [*AUGMENT, ops.RandomChoice([ops.RandomVerticalFlip(), turn], [1, 2])]},
        "views": {"transform": [turn], "views": {"large": [AUGMENT] * 2, "small": [small, small[:1]]}},
        "mixing": {"transform": [*AUGMENT, ops.Normalize(0.5, 0.25, dtype="float16"), EITHER], "last": "pad"},
        "tiny mixing": {"transform": [ops.RandomCrop(4), EITHER], "batch_size": 3, "prefetch": 16},
        "repeated": {"transform": [*AUGMENT, turn, EITHER], "sampler": samplers.Repeated(3)},
    }


def open_stream(feed, name, **more):
    options = {"batch_size": 20, "shuffle": True, "on_error": "skip", "prefetch": 2}
    return feed.stream("data", **options | streams()[name] | more)


@pytest.fixture(scope="module")
def damaged(source, tmp_path_factory):
    path = source.write(tmp_path_factory.mktemp("same") / "data", images := photos(90))
    source.spoil(path, images[40])
    return {"data": path}


@pytest.fixture(scope="module")
def expected(damaged):
    with feedline.local(damaged, decoders=1) as feed:
        return {name: digests(open_stream(feed, name, prefetch=1)) for name in streams()}


@pytest.fixture(scope="module")
def private(damaged):
    with feedline.local(damaged, decoders=3) as feed:
        yield feed


@pytest.mark.parametrize("name", streams())
def test_on_other_workers_and_after_a_resume(private, expected, name):
    stream = open_stream(private, name)
    seen = [(digest(batch), through_json(stream.state_dict())) for batch in stream]
    assert [each for each, _ in seen] == expected[name]
    resumed = open_stream(private, name)
    resumed.load_state_dict(seen[1][1])
    assert digests(resumed) == expected[name][2:]


@pytest.mark.parametrize("victims", ["workers", "daemon"])
def test_after_a_kill(private, expected, victims):
    loops = {name: iter(open_stream(private, name)) for name in expected}
    seen = {name: [digest(next(loop))] for name, loop in loops.items()}
    pids = [worker["pid"] for worker in private.status()["workers"]]
    for pid in pids if victims == "workers" else [psutil.Process(pids[0]).ppid()]:
        os.kill(pid, signal.SIGKILL)
    assert {name: seen[name] + list(map(digest, loop)) for name, loop in loops.items()} == expected


def test_after_a_kill_in_the_middle_of_mixing_unless_that_never_ends(damaged, expected, tmp_path):
    environment = flawed_workers(
        tmp_path, "decoder", DIES_HALF_WAY.format(order=str(order := tmp_path / "die"))
    )
    with (
        Daemon(damaged, "--decoders", 1, env=environment) as daemon,
        daemon.left_as_found(),
        daemon.connect() as feed,
    ):
        for name in ("mixing", "tiny mixing"):
            with open_stream(feed, name) as stream:
                first = digest(next(loop := iter(stream)))
                order.touch()
                assert [first, *map(digest, loop)] == expected[name] and not order.exists()
        order.mkdir()
        with pytest.raises(DaemonError, match="mixing one batch ended 5 decoders"):
            open_stream(feed, "mixing", prefetch=1).peek()
        order.rmdir()
