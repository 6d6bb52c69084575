"""Seeded mutations of files, indexes and jobs, on all paths, under ASan and UBSan."""

import struct
import subprocess
from itertools import product

import numpy as np
import pytest

from feedline_daemon.imaging import kernel
from imaging.kernel.compiling import REPLAY_SOURCES, build_sanitized
from imaging.kernel.crafted import around_the_bound
from imaging.kernel.jpegs import SAMPLINGS, encode, make_job, noise, random_job, random_jpeg
from imaging.kernel.mutants import mutants, mutated
from imaging.kernel.other_cases import other_variants

SEEDS, MUTATIONS = 120, 8
INDEX_HEADER_BYTES = 16
NUMBERS = [name for name in kernel.JOB.names if kernel.JOB[name].kind == "i"]


def mutated_job(rng, job):
    changed = job.copy()
    for name in rng.choice(NUMBERS, rng.integers(1, 3)):
        limits, value = np.iinfo(kernel.JOB[name]), int(job[name][0])
        choices = [0, 1, -1, value + 1, value - 1, 2 * value, 2**20, 2**20 + 1, limits.min, limits.max]
        changed[name] = choices[rng.integers(len(choices))]
    if rng.random() < 0.2:
        changed["filter"] = rng.choice([1, 2, 3, len(kernel.FILTERS), 255])
    return changed


def draft_job(rng, jpeg):
    """It shrinks its box by about 2, 4 or 8, or by more."""
    job, data = random_job(rng, jpeg, 60)
    reduction = rng.choice([2, 4, 8, 11])
    for side in ("width", "height"):
        job[f"resized_{side}"] = np.maximum(job[f"box_{side}"] // reduction, 1)
    job["window_x"], job["window_y"] = rng.integers(-2, 2, 2)
    job["draft"] = 1
    return job, data


def variants(rng):
    """Triples of a job, its source, and whether to build a new index for that source."""
    jpeg = random_jpeg(rng, 140)
    job, data = draft_job(rng, jpeg) if rng.random() < 0.35 else random_job(rng, jpeg, 60)
    raw_job, pixels = random_job(rng, noise(rng, *rng.integers(1, 120, 2), rng.choice([1, 3])), 60)
    raw_job["draft"] = job["draft"]
    scan, index = jpeg.index(b"\xff\xda"), len(jpeg)
    # The sanitizer sees only the end of the buffer, so the index and the file take turns at being there.
    swapped_job = job.copy()
    swapped_job["offset"], swapped_job["index_offset"] = job["index_length"], 0
    yield job, data, False
    yield raw_job, pixels, False
    yield job, jpeg, True
    yield from ((job, mutant, True) for mutant in mutants(rng, 4))
    yield from ((job, around_the_bound(rng, filler)[0], True) for filler in (0, 30))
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


def cases_at_the_last_pixel(rng):
    """Sources that fill their planes, of each width modulo a vector, at scales that choose each loop."""
    cases = []
    for width, sampling in product(range(64, 97), [*SAMPLINGS, "raw"]):
        pixels = noise(rng, 16, width)
        source = pixels if sampling == "raw" else encode(pixels, sampling)
        for x, reduction, height in product([0, 15], [0.5, 1, 1.5, 2.5, 4, 4.9, 8], [7, 16]):
            box, size = (x, 0, width - x, 16), (round((width - x) / reduction), height)
            for number in [0, rng.integers(1, len(kernel.FILTERS))] if rng.random() < 0.15 else [0]:
                job = make_job(source, box, size, flip_x=rng.integers(2), filter=number)
                cases.append(as_case(rng, *job, False))
    return cases


def as_stream(cases):
    return b"".join(struct.pack("=I", len(case)) + case for case in cases)


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    """Runs cases, and says how many got as far as pixels."""
    program = build_sanitized(REPLAY_SOURCES, tmp_path_factory.mktemp("replay"))

    def run(cases):
        result = subprocess.run([program], input=as_stream(cases), capture_output=True, check=False)
        assert result.returncode == 0, result.stderr.decode()
        return int(result.stdout)

    return run


def test_no_input_breaks_memory_safety_or_parts_the_paths(rng, replay):
    cases = [as_case(rng, *variant) for _ in range(SEEDS) for variant in variants(rng)]
    # Mutations that were all refused at the door would prove little.
    assert 0.2 * len(cases) < replay(cases) < 0.8 * len(cases)


def test_no_progressive_jpeg_or_png_breaks_memory_safety_or_parts_the_paths(rng, replay):
    cases = [as_case(rng, *variant) for _ in range(40) for variant in other_variants(rng)]
    assert 0.2 * len(cases) < replay(cases) < 0.8 * len(cases)


def test_vector_loops_stay_in_their_pieces_at_the_last_pixel(rng, replay):
    cases = cases_at_the_last_pixel(rng)
    assert replay(cases) == len(cases)


def test_drafts_stay_in_their_pieces_at_the_last_pixel(rng, replay):
    """Drafts of each width modulo a vector, whose boxes start and end inside a pixel, or on its edge."""
    cases = []
    for reduction, width, sampling in product([2, 4, 8], range(32, 65), SAMPLINGS):
        x, short = rng.integers(reduction, size=2) * rng.integers(2, size=2)
        source = encode(noise(rng, 17, reduction * width - short), sampling)
        box = (x, 1, reduction * width - short - x, 16)
        size, number = (box[2] // reduction, 16 // reduction), rng.integers(5) * rng.integers(2)
        cases.append(as_case(rng, *make_job(source, box, size, filter=number, draft=1), False))
    assert replay(cases) == len(cases)


def test_no_filter_overflows_at_the_longest_side(rng, replay):
    cases, longest = [], 2**20
    scales = [
        *product(kernel.FILTERS, [1, longest - 1], [longest]),
        ("lanczos", longest, 1),
        ("box", longest, 1),
    ]
    for name, side, resized in scales:
        white, last_pixel = np.full((1, side, 1), 255, np.uint8), (resized - 1, 0, 1, 1)
        job = make_job(white, None, (resized, 1), last_pixel, filter=kernel.FILTERS.index(name))
        cases.append(as_case(rng, *job, False))
    assert replay(cases) == len(cases)
