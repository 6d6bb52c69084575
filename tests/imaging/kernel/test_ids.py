import numpy as np
import pytest
from numpy.testing import assert_array_equal

from feedline_daemon.imaging import kernel


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_runs_expand_as_numpy_repeats_them(rng, dtype):
    ids, lengths = rng.integers(0, np.iinfo(dtype).max, 40, dtype), rng.integers(0, 256, 40, np.uint8)
    total = int(lengths.sum())
    assert_array_equal(kernel.expand_runs(ids, lengths, (1, total)), ids.repeat(lengths)[None], strict=True)
    for wrong in [
        (ids, lengths, (1, total - 1)),
        (ids, lengths, (1, total + 1)),
        (ids[1:], lengths, (1, total)),
    ]:
        assert kernel.expand_runs(*wrong) is None


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_ids_are_looked_up_as_numpy_indexes_them(rng, dtype):
    for trial in range(60):
        height, width, top, left = rng.integers(0, 20, 4).tolist()
        plane = np.zeros((50, 50), dtype)
        ids = plane[top : top + height, left : left + width]
        ids[:] = rng.integers(0, np.iinfo(dtype).max, ids.shape) * rng.integers(0, 2, (height, 1))
        rows, cols = (rng.integers(-3, 50, rng.integers(1, 500)) for _ in range(2))
        rows = np.sort(rows) if trial % 2 else rows
        out = np.full((len(rows), len(cols)), 7, dtype)
        kernel.look_up_ids(ids, top, left, rows, cols, out)
        assert_array_equal(out, plane[rows[:, None], cols])
    with pytest.raises(ValueError, match="do not fit"):
        kernel.look_up_ids(ids, top, left, rows[1:], cols, out)
