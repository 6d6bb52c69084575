import numpy as np
import pytest

from feedline_daemon.imaging import kernel

PATHS = {"portable": ("1", "0"), "basic": ("0", "1"), "avx512": ("0", "0")}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def use_path(monkeypatch):
    """Says whether the processor has that path."""

    def use_path(path):
        for name, value in zip(("FEEDLINE_PORTABLE", "FEEDLINE_NO_AVX512"), PATHS[path], strict=True):
            monkeypatch.setenv(name, value)
        running = {"avx2": "basic", "neon": "basic"}.get(kernel.vector_path(), kernel.vector_path())
        assert list(PATHS).index(running) <= list(PATHS).index(path)
        return running == path

    return use_path


@pytest.fixture
def all_paths(use_path):
    """Each step of its result switches to another of this processor's paths, the portable one first."""
    return lambda: filter(use_path, PATHS)


@pytest.fixture(params=PATHS)
def each_path(request, use_path):
    if not use_path(request.param):
        pytest.skip(f"this processor has no {request.param} vector code")
