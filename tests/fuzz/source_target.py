"""The fuzzer of source files, for atheris. Its limits find hangs and large allocations."""

import sys

import atheris

with atheris.instrument_imports(include=["feedline_daemon.store.sources"]):
    from fuzz.source_cases import SEEDS, run_case, with_sound_checksums


def mutate(case, max_size, seed):
    """Mostly in place, since these formats rest on offsets."""
    if seed % 8 == 0 or len(case) < 2:
        return atheris.Mutate(case, max_size)
    start = 1 + seed // 8 % (len(case) - 1)
    piece = case[start : start + 16]
    return with_sound_checksums(
        case[:start] + atheris.Mutate(piece, len(piece)).ljust(len(piece), b"\0") + case[start + 16 :]
    )


if __name__ == "__main__":
    for seed in SEEDS:  # formats are imported on use
        with atheris.instrument_imports(include=["feedline_daemon.store.sources"]):
            run_case(seed)
    atheris.Setup(sys.argv, run_case, custom_mutator=mutate)
    atheris.Fuzz()
