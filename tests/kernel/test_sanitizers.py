"""Seeded mutations of files, indexes and jobs, on both paths, under ASan and UBSan."""

import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from feedline_daemon.imaging import kernel
from kernel.jpegs import ROOT, noise, random_job, random_jpeg

NATIVE = ROOT / "daemon" / "feedline_daemon" / "imaging" / "native"
FLAGS = ["-std=c11", "-O1", "-g1", "-Wall", "-Wextra", "-ffp-contract=off"]
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
SEEDS, MUTATIONS = 120, 8
INDEX_HEADER_BYTES = 16
NUMBERS = [name for name in kernel.JOB.names if kernel.JOB[name].kind == "i"]


def mutated(rng, data, start, end):
    changed = bytearray(data)
    for at in rng.integers(start, end, rng.choice([1, 1, 2, 10])):
        length = min(int(rng.choice([1, 1, 1, 2, 200])), end - at)
        value = rng.choice([0, 0xFF, 0xFE, rng.integers(256), changed[at] ^ 1 << rng.integers(8)])
        changed[at : at + length] = bytes([value]) * length
    return bytes(changed)


def mutated_job(rng, job):
    changed = job.copy()
    for name in rng.choice(NUMBERS, rng.integers(1, 3)):
        limits, value = np.iinfo(kernel.JOB[name]), int(job[name][0])
        choices = [0, 1, -1, value + 1, value - 1, 2 * value, 2**20, 2**20 + 1, limits.min, limits.max]
        changed[name] = choices[rng.integers(len(choices))]
    return changed


def variants(rng):
    """Triples of a job, its source, and whether to build a new index for that source."""
    jpeg = random_jpeg(rng, 140)
    job, data = random_job(rng, jpeg, 60)
    raw_job, pixels = random_job(rng, noise(rng, *rng.integers(1, 120, 2), rng.choice([1, 3])), 60)
    scan, index = jpeg.index(b"\xff\xda"), len(jpeg)
    # The sanitizer sees only the end of the buffer, so the index and the file take turns at being there.
    swapped_job = job.copy()
    swapped_job["offset"], swapped_job["index_offset"] = job["index_length"], 0
    yield job, data, False
    yield raw_job, pixels, False
    yield job, jpeg, True
    for _ in range(MUTATIONS):
        yield job, mutated(rng, jpeg, 0, scan + 14), True
        yield job, mutated(rng, jpeg, scan, index), True
        yield job, jpeg[: rng.integers(index)], True
        yield swapped_job, data[index:] + mutated(rng, jpeg, 0, scan + 14), False
        yield swapped_job, data[index:] + mutated(rng, jpeg, scan, index), False
        yield job, mutated(rng, data, index, index + INDEX_HEADER_BYTES), False
        yield job, mutated(rng, data, index + INDEX_HEADER_BYTES, len(data)), False
        yield mutated_job(rng, job), data, False
        yield mutated_job(rng, raw_job), pixels, False


def as_case(rng, job, source, rebuild_index):
    """The layout is that of `Case` in fuzz_target.c. The output is no larger than the job needs."""
    planar, color, sample = rng.integers(2), rng.integers(3), rng.integers(3)
    pixels = int(job["window_width"][0]) * int(job["window_height"][0])
    out_length = pixels * (3, 3, 1)[color] * (1, 4, 2)[sample] % 2**32
    return job.tobytes() + struct.pack("=4BI", planar, color, sample, rebuild_index, out_length) + source


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_no_input_breaks_memory_safety_or_parts_the_paths(rng, tmp_path):
    sources = [*Path(__file__).parent.glob("fuzz_*.c"), *set(NATIVE.glob("*.c")) - {NATIVE / "module.c"}]
    program = tmp_path / "replay"
    subprocess.run(["gcc", *FLAGS, *SANITIZE, "-I", NATIVE, *sorted(sources), "-o", program], check=True)

    cases = [as_case(rng, *variant) for _ in range(SEEDS) for variant in variants(rng)]
    stream = b"".join(struct.pack("=I", len(case)) + case for case in cases)
    result = subprocess.run([program], input=stream, capture_output=True, check=False)

    assert result.returncode == 0, result.stderr.decode()
    # Mutations that were all refused at the door would prove little.
    assert 0.2 * len(cases) < int(result.stdout) < 0.8 * len(cases)
