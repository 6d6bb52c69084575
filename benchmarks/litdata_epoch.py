"""LitData with OpenCV, as a program: `write FOLDER RECORDS PHOTO...`, or `read URL CACHE WORKERS`."""

import json
import sys
import time
from pathlib import Path

import litdata
import numpy as np
import torch
from litdata.streaming import Cache, downloader

from . import streaming
from .contestants.loader import new_batch
from .contestants.loader_opencv import load_for
from .workloads import WORKLOADS

_CHUNK_BYTES = "64MB"  # as its docs advise


def write(folder: str, records: str, *photos: str) -> None:
    cache = Cache(folder, chunk_bytes=_CHUNK_BYTES)
    for record in range(int(records)):
        cache[record] = {"jpeg": Path(photos[record % len(photos)]).read_bytes(), "record": record}
    cache.done()
    cache.merge()


def read(url: str, cache: str, workers: str) -> None:
    """Prints the seconds to the first batch and to the last."""
    downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True  # it has no setting for a server without TLS
    load = load_for(WORKLOADS["train"])

    def collate(samples: list[dict]) -> tuple[torch.Tensor, np.ndarray]:
        images = new_batch((len(samples), *WORKLOADS["train"].batch_shape("nhwc")[1:]), torch.uint8)
        for place, sample in zip(images.numpy(), samples, strict=True):
            np.copyto(place, load(sample["jpeg"]))
        return images, np.array([sample["record"] for sample in samples])

    began, times, records = time.perf_counter(), [], []
    dataset = litdata.StreamingDataset(url, cache_dir=cache, shuffle=True, drop_last=False)
    for _, numbers in litdata.StreamingDataLoader(
        dataset,
        batch_size=streaming.BATCH_SIZE,
        num_workers=int(workers),
        collate_fn=collate,
        multiprocessing_context="fork",
    ):
        times.append(time.perf_counter() - began)
        records.append(numbers)
    streaming.check_epoch(np.concatenate(records), len(dataset))
    print(json.dumps([times[0], times[-1]]))


if __name__ == "__main__":
    {"write": write, "read": read}[sys.argv[1]](*sys.argv[2:])
