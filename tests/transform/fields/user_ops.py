import os

import numpy as np


def invert(sample, rng):
    return {
        "image": 255 - np.asarray(sample["image"]),
        "label": sample["label"] + 100,
        "draw": rng.random(),
        "note": "done",
    }


def shorten(sample, rng):
    return {"name": sample["name"][0], "tokens": np.arange(np.max(sample["id"]) % 3 + 1)}


def annotate(sample, rng):
    return {**sample, "note": "late"} if sample["id"] >= 6 else sample


def waver(sample, rng):
    return {"rows": sample["rows"].astype(int) if sample["id"] % 2 else sample["rows"]}


def explode(sample, rng):
    return {**sample, "ratio": 1 / (sample["id"] - 7)}


def crash(sample, rng):
    return os._exit(1) if sample["id"] == 3 else sample
