"""Write the kernel fuzzer's first cases into the folder named."""

import sys
from pathlib import Path

import numpy as np

from imaging.kernel.other_cases import other_variants
from imaging.kernel.test_sanitizers import as_case, variants

SEEDS = 24

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    cases = (
        as_case(rng, *variant) for _ in range(SEEDS) for variant in (*variants(rng), *other_variants(rng))
    )
    for number, case in enumerate(cases):
        Path(sys.argv[1], str(number)).write_bytes(case)
