"""A few seeded mutations of each source file. `scripts/fuzz sources` tries many more."""

import random

import pytest

from fuzz.source_cases import SEEDS, SOURCES, run_case, with_sound_checksums


def mutated(seed, rng):
    case = bytearray(seed)
    used = [place for place in range(1, len(case)) if any(case[max(1, place - 4) : place + 1])]
    for place in rng.sample(used, rng.randint(1, 3)):
        case[place] = rng.choice([0, 1, 0x7F, 0xFF, ord("7"), case[place] ^ 1 << rng.randrange(8)])
    return with_sound_checksums(case[: rng.randrange(1, len(case))] if rng.random() < 0.1 else case)


@pytest.mark.parametrize("number", range(len(SEEDS)), ids=[name for name, _ in SOURCES])
def test_a_damaged_file_gives_records_or_a_dataset_error(number):
    assert run_case(SEEDS[number])
    rng = random.Random(number)
    for _ in range(30):
        run_case(mutated(SEEDS[number], rng))
