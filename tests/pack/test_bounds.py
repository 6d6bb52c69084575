import os
import resource
import tracemalloc

from feedline_daemon import Dataset
from feedline_daemon.common import parallel
from support import cli, photos, write_files


def test_memory_follows_bytes_even_where_large_results_follow_small_ones(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    sizes = [10] * 100 + [5 << 20] * 50 + [10] * 100
    tracemalloc.start()
    try:
        results = parallel.in_order(bytes, sizes, argument=int, name=str, workers=1)
        assert [(size, len(result)) for size, result in results] == [(size, size) for size in sizes]
        assert tracemalloc.get_traced_memory()[1] < 60 << 20
    finally:
        tracemalloc.stop()


def test_many_workers_and_shards_fit_few_descriptors(tmp_path):
    source = write_files(tmp_path / "source", {f"{n}.jpg": image for n, image in enumerate(photos(2) * 40)})
    flags = "--workers", 64, "--shard-size", 1
    cli(
        "pack",
        "folder",
        source,
        tmp_path / "out",
        *flags,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48)),
    )
    assert len(Dataset(tmp_path / "out")) == 80
