"""Builds C programs from the kernel's sources, for its tests."""

import shutil
import subprocess
from pathlib import Path

import pytest

from imaging.kernel.jpegs import ROOT

NATIVE = ROOT / "daemon" / "feedline_daemon" / "imaging" / "native"
REPLAY_SOURCES = [*Path(__file__).parent.glob("fuzz_*.c"), *set(NATIVE.glob("*.c")) - {NATIVE / "module.c"}]
FLAGS = ["-std=c11", "-O1", "-g1", "-Wall", "-Wextra", "-ffp-contract=off", "-I", NATIVE]
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def gcc(*arguments):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    return subprocess.run(["gcc", *FLAGS, *arguments], capture_output=True, text=True, check=False)


def build_sanitized(sources, folder):
    result = gcc(*SANITIZE, *sorted(sources), "-o", folder / "program")
    assert result.returncode == 0, result.stderr
    return folder / "program"
