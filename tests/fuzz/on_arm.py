"""Replays seeded cases here and on an emulated aarch64, and requires the same results. See scripts/arm.

Each replay also compares its vector path with its portable one.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from feedline_daemon.imaging import kernel
from imaging.kernel.compiling import FLAGS, REPLAY_SOURCES, SANITIZE
from imaging.kernel.crafted import around_the_bound
from imaging.kernel.jpegs import SAMPLINGS, encode, make_job, picture, random_box
from imaging.kernel.test_sanitizers import as_case, as_stream, cases_at_the_last_pixel, variants

SEEDS, EXTREME_BLOCKS = 40, 600
DEADLINE_SECONDS = 1200
CROSS_COMPILER = "aarch64-linux-gnu-gcc"
# The first version of the instruction set is also the quickest to emulate.
EMULATOR = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", "/usr/aarch64-linux-gnu"]
# A float outside an integer's range converts differently on the two processors.
CHECKS = [*SANITIZE, "-fsanitize=float-cast-overflow", "-fno-sanitize-recover=all"]
BUILDS = {
    "this machine": (["gcc", "-O3"], []),
    "aarch64": ([CROSS_COMPILER, "-O3"], EMULATOR),
    "aarch64 with ASan and UBSan": ([CROSS_COMPILER, *CHECKS], EMULATOR),
}


def all_cases(rng):
    for _ in range(SEEDS):
        yield from (as_case(rng, *variant) for variant in variants(rng))
    yield from cases_at_the_last_pixel(rng)
    for sampling, number in product(SAMPLINGS, range(len(kernel.FILTERS))):
        jpeg, box = encode(picture(rng, 375, 500), sampling), random_box(rng, 375, 500)
        yield as_case(rng, *make_job(jpeg, box, (224, 224), filter=number), False)
    for _ in range(EXTREME_BLOCKS):
        yield as_case(rng, np.zeros(1, kernel.JOB), around_the_bound(rng, 0)[0], True)


def replay(compiler, runner, stream):
    """How many cases got as far as pixels, and a digest of all results."""
    with tempfile.TemporaryDirectory(prefix="feedline-arm.") as folder:
        program, results = Path(folder, "program"), Path(folder, "results")
        build = [compiler[0], *FLAGS, *compiler[1:], *sorted(REPLAY_SOURCES), "-o", program]
        subprocess.run(build, check=True, timeout=DEADLINE_SECONDS)
        rendered = subprocess.check_output(
            [*runner, program, results],
            input=stream,
            env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"},  # which needs ptrace, and qemu has none
            timeout=DEADLINE_SECONDS,
        )
        return int(rendered), hashlib.sha256(results.read_bytes()).hexdigest()[:16]


if __name__ == "__main__":
    cases = list(all_cases(np.random.default_rng(int(sys.argv[1]) if sys.argv[1:] else 0)))
    outcomes = set()
    for name, (compiler, runner) in BUILDS.items():
        rendered, digest = replay(compiler, runner, as_stream(cases))
        print(f"{digest}  {rendered} of {len(cases)} cases rendered on {name}", flush=True)
        outcomes.add((rendered, digest))
    sys.exit("the results differ" if len(outcomes) > 1 else 0)
