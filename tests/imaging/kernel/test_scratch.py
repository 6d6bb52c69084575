"""ASan sees a step outside a piece of scratch memory, though all the pieces are in one allocation."""

import subprocess
from pathlib import Path

import pytest

from imaging.kernel.compiling import NATIVE, build_sanitized


@pytest.fixture(scope="module")
def copy_into_piece(tmp_path_factory):
    sources = [Path(__file__).with_name("overrun.c"), NATIVE / "scratch.c", NATIVE / "planes.c"]
    program = build_sanitized(sources, tmp_path_factory.mktemp("overrun"))

    def run(size, offset, width):
        command = [program, str(size), str(offset), str(width)]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run


# Without a guard, a piece of 128 bytes would touch its neighbour; one of 101 has slack after it.
@pytest.mark.parametrize("size", [128, 101])
def test_a_piece_is_usable_to_its_last_byte_and_no_further(copy_into_piece, size):
    assert copy_into_piece(size, 0, size).returncode == 0
    for offset, width in [(0, size + 1), (size, 1), (size + 100, 1), (-1, 1)]:
        result = copy_into_piece(size, offset, width)
        assert result.returncode != 0
        assert "AddressSanitizer" in result.stderr
        assert "WRITE of size" in result.stderr
