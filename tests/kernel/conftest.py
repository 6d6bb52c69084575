import numpy as np
import pytest

from feedline_daemon.imaging import kernel


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["avx2", "portable"])
def each_path(request, monkeypatch):
    monkeypatch.setenv("FEEDLINE_PORTABLE", "1" if request.param == "portable" else "0")
    if request.param == "avx2" and kernel.vector_path() != "avx2":
        pytest.skip("this processor has no AVX2")
    assert kernel.vector_path() == request.param
