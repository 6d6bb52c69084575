import numpy as np
import pytest

from feedline_daemon.imaging import kernel


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["simd", "portable"])
def each_path(request, monkeypatch):
    monkeypatch.setenv("FEEDLINE_PORTABLE", "1" if request.param == "portable" else "0")
    if request.param == "portable":
        assert kernel.vector_path() == "portable"
    elif kernel.vector_path() == "portable":
        pytest.skip("this processor has neither AVX2 nor NEON")
