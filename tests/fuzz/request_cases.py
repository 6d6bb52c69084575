"""The request fuzzer's cases. As a program, it writes the first ones into the folder named.

A case is one byte that picks the dataset, then requests with a separator between them.
"""

import random
import sys
from pathlib import Path

import msgpack

from feedline import ops, samplers
from feedline.ops import wire
from feedline.ops.calls import Call
from feedline.protocol.encoding import PROTOCOL
from feedline.protocol.selection import sampler_to_wire

SEPARATOR = b"\xc1" * 4  # msgpack gives this byte no meaning
# Records, and the mean bytes of one.
DATASETS = [(1, 10), (7, 3000), (1000, 110_000), (1_281_167, 110_000), (2**33 + 1, 1), (5000, 2**31)]

_TRANSFORMS = [
    [],
    [ops.RandomResizedCrop(224), ops.Normalize(0.5, 0.25, dtype="float16"), ops.RandomHorizontalFlip()],
    [ops.Resize(256), ops.CenterCrop(224), ops.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.4))],
    [ops.RandomCrop((32, 9), padding=4), ops.Resize(20, max_size=50), ops.RandomVerticalFlip()],
    [ops.Resize((1, 900)), ops.Resize(None, max_size=300), ops.Resize(7)],
    [ops.Custom("mine", scale=[1, {"a": 2}]), ops.RandomChoice([ops.Resize(9), ops.CenterCrop(3)], p=[1, 2])],
    [Call("step", "0" * 64), ops.RandomApply([ops.RandomChoice([ops.MixUp(0.8, 50), ops.CutMix(1, 50)])])],
]
_SAMPLERS = [
    *(
        samplers.PK(k=1),
        samplers.Pairs(),
        samplers.Balanced(),
        samplers.Weighted("label"),
        samplers.ByGroup(),
        samplers.Repeated(2),
    ),
    *(samplers.ProxyWindows("label", 90), samplers.Groups(2), samplers.Windows(3, 2, {"label": 1})),
]
_VALUES = [
    *(2**bits + step for bits in (0, 1, 2, 3, 8, 14, 16, 20, 31, 32, 40, 62, 63) for step in (-1, 0, 1)),
    *(-1, -(2**63), 2**64 - 1, 0.5, -0.0, 1e-320, 1e308, float("inf"), float("nan")),
    *(None, True, False, "", "\0", b"", [], {}, [[]], [1, 1], {"op": "Resize"}, msgpack.ExtType(1, b"x")),
    *("short", "pad", "drop", "gray", "pinned", "nhwc", "reflect", "nearest", *ops.__all__),
]


def _request(kind, **fields):
    return msgpack.packb({"type": kind, "protocol": PROTOCOL, **fields})


def _choices(records):
    split = {"cut": "split", "sizes": [records - records // 3, records // 3], "part": 0, "seed": 1}
    run = {"cut": "run", "given": records, "first": records - 1, "taken": records // 2, "step": -2}
    listed = {"cut": "listed", "given": 7, "packed": bytes([6, 0, 0, 0, 2, 0, 0, 0] * 40)}
    part, other = (
        {"name": "train", "cuts": [split | {"stratify": "label"}]},
        {"name": "other", "cuts": [listed]},
    )
    return [
        part,
        {"name": "train", "cuts": [split | {"stratify": None}]},
        {"members": ["train"], "cuts": [run]},
        {"members": [part, other]},
        {"members": ["train", "other", "train"], "weights": [0.7, 0.3, 0]},
        {"members": [other, part], "weights": [1, 9]},
    ]


def seeds():
    rng = random.Random(0)
    yield b"\0" + SEPARATOR.join([_request("status"), _request("describe", dataset="train")])
    yield b"\0" + SEPARATOR.join([_request("cancel", slot=1), _request("ping", waited=0.5)])
    for number in range(360):
        world_size, nodes = rng.choice([(1, 1), (4, 2), (6, 3)])
        spec = {
            "batch_size": rng.choice([1, 3, 64]),
            "shuffle": rng.random() < 0.7,
            "seed": number,
            "transform": wire.to_wire(rng.choice(_TRANSFORMS)),
            "fields": rng.choice([None, ["image"], ["image", "label"]]),
            "last": rng.choice(["short", "pad", "drop"]),
            "color": rng.choice(["rgb", "bgr", "gray"]),
            "partition": rng.choice(["rotate", "pinned"]),
            "chunk_bytes": rng.choice([None, 1 << 20]),
            "shuffle_window": rng.choice([None, 100]),
            "rank": rng.randrange(world_size),
            "world_size": world_size,
            "nodes": nodes,
        }
        if number % 7 == 0:
            views = {"a": [wire.to_wire(_TRANSFORMS[1])] * 2, "b": [[], wire.to_wire(_TRANSFORMS[3])]}
            spec |= {"transform": wire.to_wire(rng.choice(_TRANSFORMS[3:])), "views": views, "fields": None}
        if 120 <= number < 300:
            spec |= {"sampler": sampler_to_wire(_SAMPLERS[number % len(_SAMPLERS)]), "partition": "rotate"}
            spec |= {"where": rng.choice([None, {"label": [0, 1, 2, 3]}]), "steps": rng.choice([None, 5])}
            spec |= {"replacement": rng.random() < 0.2}
        dataset = "train" if number < 240 else rng.choice(_choices(DATASETS[number // 4 % len(DATASETS)][0]))
        history = [[2 * nodes, nodes, 2, 1]] * rng.randrange(3)
        requests = [
            _request("open", stream_id=bytes(16), dataset=dataset, spec=spec)
            if number % 4
            else _request("measure", dataset=dataset, spec=spec, history=history),
            _request("fetch", slot=0, epoch=rng.randrange(3), step=len(history), history=history),
        ]
        yield bytes([number // 4]) + SEPARATOR.join(requests)


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def with_another_value(case, rng):
    """Changes to bytes mostly break the msgpack, and then reach none of the later checks."""
    requests = case[1:].split(SEPARATOR)
    chosen = rng.randrange(len(requests))
    try:
        message = msgpack.unpackb(requests[chosen])
        container, key = rng.choice(list(_places(message)))
        if (action := rng.random()) < 0.1:
            del container[key]
        elif action < 0.3 and isinstance(container, list):
            container.append(container[key])
        else:
            container[key] = rng.choice(_VALUES)
        requests[chosen] = msgpack.packb(message)
    except (ValueError, TypeError, IndexError, RecursionError):
        return None
    return case[:1] + SEPARATOR.join(requests)


if __name__ == "__main__":
    for number, case in enumerate(seeds()):
        Path(sys.argv[1], str(number)).write_bytes(case)
