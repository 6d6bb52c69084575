"""Cases for fuzz_target.c that are not baseline JPEGs. Each is what `as_case` takes after its generator."""

import numpy as np

from feedline_daemon.imaging import kernel
from imaging.kernel.jpegs import random_box, random_job
from imaging.kernel.mutants import mutated
from imaging.kernel.pngs import deflated, filtered, random_pixels, stream_mutant
from imaging.kernel.scans import planned, progressive, scan_mutants

RENDER, INDEX, PNG = range(3)  # as in fuzz_target.c
_HEADERS_BYTES = 9 + 16


def scan_variants(rng):
    jpeg = progressive(rng, 80)
    job, data = random_job(rng, jpeg, 40)
    yield job, data, RENDER
    yield job, mutated(rng, data, len(jpeg), len(jpeg) + _HEADERS_BYTES), RENDER
    yield job, mutated(rng, data, len(jpeg), len(data)), RENDER
    for file in [jpeg, jpeg[: rng.integers(len(jpeg))], planned(rng, 30), *scan_mutants(rng, 12)]:
        yield job, file, INDEX


def png_variants(rng):
    pixels, job = random_pixels(rng, 70), np.zeros(1, kernel.JOB)
    job["height"], job["width"], job["channels"] = pixels.shape
    job["box_x"], job["box_y"], job["box_width"], job["box_height"] = random_box(rng, *pixels.shape[:2])
    rows = filtered(rng, pixels)
    for stream in [deflated(rng, rows), *(stream_mutant(rng, rows) for _ in range(12))]:
        yield job, stream, PNG


def other_variants(rng):
    return [*scan_variants(rng), *png_variants(rng)]
