"""The user's functions, from wherever people define them."""

import functools
import importlib.util
import json
import os
import random
import subprocess
import sys
import threading

import numpy as np
import pytest

from feedline import UsageError, ops
from feedline_daemon import run_transform
from support import AUGMENT, digests, photos

NOTEBOOK = """
import random
import numpy as np
from random import uniform
from numpy.random import rand

rng = np.random.default_rng()

class Noise:
    def __init__(self):
        self.own = [random.Random(), np.random.RandomState(), np.random.Generator(np.random.Philox())]

    def __call__(self, image):
        from_globals = [random.random(), np.random.rand(), uniform(0, 1), rand(), rng.random()]
        return np.array(from_globals + [generator.random() for generator in self.own])
"""
SCRIPT = """
import hashlib, json, random, sys
import feedline
from feedline import ops

class Shift:
    def __init__(self):
        self.rng = random.Random()  # so that no two runs pickle the same bytes

    def __call__(self, image):
        name = random.choice(list({"a", "bb", "ccc", "dddd", "eeeee"}))
        return image.rotate(self.rng.uniform(0, 90) + len(name))

def tell(image):
    print("called")
    return image

with feedline.local({"data": sys.argv[1]}, decoders=2) as feed:
    transform = [ops.RandomResizedCrop(16), Shift(), tell]
    stream = feed.stream("data", batch_size=4, shuffle=True, transform=transform)
    for state in sys.argv[2:]:
        stream.load_state_dict(json.loads(state))
    print(json.dumps([(hashlib.sha256(b["image"]).hexdigest(), stream.state_dict()) for b in stream]))
"""


def images(feed, *transform, name="named"):
    with feed.stream(name, batch_size=8, transform=list(transform)) as stream:
        return np.concatenate([batch["image"] for batch in stream])


def in_notebook(source):
    exec(source, namespace := {"__name__": "__main__"})
    return namespace


def add(image, amount):
    return image.point(lambda level: (level + amount) % 256)


def test_a_lambda_a_partial_and_a_method_run_as_they_were_when_the_stream_was_opened(private):
    class Adder:
        amount = 3

        def apply(self, image):
            return add(image, self.amount)

    adder, expected = Adder(), images(private, *AUGMENT) + np.uint8(3)
    for step in (lambda image: add(image, 3), functools.partial(add, amount=3), adder.apply):
        assert (images(private, *AUGMENT, step) == expected).all()
    stream = private.stream("named", batch_size=21, transform=[*AUGMENT, adder.apply])
    adder.amount = 4
    assert (stream.peek()["image"] == expected).all()
    assert (images(private, *AUGMENT, adder.apply) == expected + np.uint8(1)).all()


def test_every_generator_is_seeded_by_the_samples_address_and_apart_from_the_others(private):
    noise = in_notebook(NOTEBOOK)["Noise"]()
    stream = private.stream("copies", batch_size=8, transform=[noise])
    epochs = np.array([np.concatenate([batch["image"] for batch in stream]) for _ in range(2)])
    assert len(np.unique(epochs)) == 2 * 24 * 8 and 0.4 < epochs.mean() < 0.6
    again = private.stream("copies", batch_size=5, shuffle=True, transform=[in_notebook(NOTEBOOK)["Noise"]()])
    assert all((batch["image"] == epochs[0][batch.index]).all() for batch in again)

    def states():
        return repr((random.getstate(), np.random.get_state(), noise.own[0].getstate()))

    before = states()
    assert (run_transform([noise], photos(1)[0], epoch=1, index=5)["image"] == epochs[1, 5]).all()
    assert states() == before


def test_a_state_from_a_main_script_resumes_in_another_process(paths, tmp_path):
    def run(*state):
        command = [sys.executable, tmp_path / "train.py", paths["named"], *map(json.dumps, state)]
        environment = os.environ | {"PYTHONUNBUFFERED": ""}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0 and "called" in done.stderr, done.stderr
        return json.loads(done.stdout)

    (tmp_path / "train.py").write_text(SCRIPT)
    unbroken = run()
    assert run(unbroken[1][1]) == unbroken[2:]


def test_a_module_runs_as_it_is_here_also_after_an_edit(paths, private, tmp_path, monkeypatch):
    def write(name, amount):
        file = tmp_path / f"{name}.py"
        file.write_text(
            f"import numpy as np\nAMOUNT = {amount}\nrng = np.random.default_rng()\n"
            "def step(image):\n    return AMOUNT + rng.random()\n"
        )
        return file

    def amounts(step):
        values = images(private, step)
        assert (values == images(private, step)).all()
        return set(values.astype(int).tolist())

    specification = importlib.util.spec_from_file_location("from_a_file", write("elsewhere", 7))
    monkeypatch.setitem(sys.modules, "from_a_file", loaded := importlib.util.module_from_spec(specification))
    specification.loader.exec_module(loaded)
    assert amounts(loaded.step) == amounts(lambda image: loaded.step(image)) == {7}

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    os.utime(write("users_steps", 1), (0, 0))
    module = importlib.import_module("users_steps")
    assert amounts(module.step) == {1}
    module.AMOUNT = 2
    assert amounts(module.step) == {2}
    write("users_steps", 30)
    importlib.reload(module)
    assert amounts(module.step) == amounts(lambda image: module.step(image)) == {30}


SETTINGS = {
    "dict": ("CFG = {0: 1}", "CFG[0]"),
    "list": ("CFG = [1]", "CFG[0]"),
    "namespace": ("import argparse\nCFG = argparse.Namespace(size=1)", "CFG.size"),
    "mapping": ("class Node(dict): pass\nCFG = Node(size=1)", "CFG['size']"),
    "class": ("class CFG:\n    size = 1", "CFG.size"),
}


@pytest.mark.parametrize("use", ["own", "from", "import"])
@pytest.mark.parametrize("kind", SETTINGS)
def test_an_edit_to_a_modules_settings_reaches_the_decoders(private, tmp_path, monkeypatch, kind, use):
    (written, place), name = SETTINGS[kind], f"settings_{kind}_{use}"
    start = {"own": written, "from": f"from {name} import CFG", "import": f"import {name}"}[use]
    place = f"{name}.{place}" if use == "import" else place
    for stem, source in {
        name: written,
        f"uses_{name}": f"{start}\ndef step(image):\n    return {place}",
    }.items():
        (tmp_path / f"{stem}.py").write_text(source)
        os.utime(tmp_path / f"{stem}.py", (0, 0))
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module(f"uses_{name}")
    assert set(images(private, module.step).tolist()) == {1}
    exec(f"{place} = 2", vars(module))
    assert set(images(private, module.step).tolist()) == {2}


def test_an_import_within_the_first_call_changes_no_draw(private, tmp_path, monkeypatch):
    (tmp_path / "seeds_itself.py").write_text("import random\nrandom.seed(0)")
    monkeypatch.syspath_prepend(tmp_path)
    drawn = images(private, lambda image: __import__("seeds_itself") and random.random())
    assert (drawn == images(private, lambda image: random.random())).all()


def test_custom_takes_a_function_with_any_parameters(private):
    def relabel(sample, rng, table, offset=0):
        return sample | {"label": table[sample["label"]] + offset, "draws": [rng.random(), random.random()]}

    transform = [ops.Custom(relabel, table=np.arange(7)[::-1], offset=10), *AUGMENT]
    batch = private.stream("named", batch_size=7, transform=transform).peek()
    assert batch["label"].tolist() == list(range(16, 9, -1)) and len(np.unique(batch["draws"])) == 14
    assert digests(private.stream("named", batch_size=7, transform=transform, prefetch=1)) == digests(
        private.stream("named", batch_size=7, transform=transform)
    )


def test_a_step_may_return_one_buffer_again_and_again(private):
    buffer = np.empty((32, 32, 3), np.uint8)

    def into_buffer(image):
        buffer[...] = image
        return buffer

    crop = ops.CenterCrop(16)
    assert (images(private, *AUGMENT, into_buffer, crop) == images(private, *AUGMENT, crop)).all()


@pytest.mark.parametrize(
    "later", [[], [ops.Normalize(0.5, 0.5)], [lambda image: np.uint8(image.mode == "L")]]
)
def test_one_channel_stays_one_after_custom(private, later):
    gray, same = [*AUGMENT, ops.Grayscale()], ops.Custom(lambda sample, _: sample)
    assert np.array_equal(images(private, *gray, same, same, *later), images(private, *gray, *later))


class Unloadable:
    def __call__(self, image):
        return image

    def __reduce__(self):
        return int, ("no number",)


def by_record(first, later):
    """Steps that give `later` from record 12 on. The first part of a stream ends before that."""
    mark = ops.Custom(
        lambda sample, _: sample | {"image": np.full((8, 8, 3), sample["weights"][0] * 32, "u1")}
    )
    return [mark, lambda image: (first if image.getpixel((0, 0))[0] < 12 else later)(image)]


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ([lambda image: 1 / 0], r"(?s)<lambda> raised.*test_callables.py.*ZeroDivisionError.*At record \d"),
        ([lambda image: sys.exit(3)], "(?s)<lambda> raised.*SystemExit"),
        ([lambda image: None], "returned a NoneType"),
        ([lambda image: None, *AUGMENT], "returned a NoneType.*make it the last step"),
        ([functools.partial(add, amount=threading.Lock())], "add cannot be copied.*lock.*first called"),
        ([Unloadable()], "(?s)Unloadable cannot be loaded in a decoder.*no number"),
        ([ops.Custom(lambda sample: sample)], "(?s)raised.*takes 1 positional argument"),
        ([ops.Resize], "call it"),
        (["flip"], "not 'flip'"),
        ([lambda image: image.resize((random.randint(1, 9), 9))], "unequal size"),
        (by_record(lambda image: np.zeros(2), lambda image: np.zeros(3)), r"(?s)unequal size|same fields"),
        (by_record(lambda image: 1, lambda image: 1.5), "(?s)same fields.*int64.*float64"),
        (
            by_record(lambda image: np.zeros((3, 8, 8)), lambda image: image),
            "(?s)same fields.*float64.*uint8",
        ),
        (by_record(lambda image: image, lambda image: [image]), "(?s)same fields.*image.0"),
    ],
)
def test_a_fault_names_the_step_or_the_records(private, transform, message):
    with pytest.raises(UsageError, match=message):
        private.stream("named", batch_size=21, transform=transform, prefetch=1).peek()
