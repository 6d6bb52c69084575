"""A JPEG gets an index only if the slow way takes it too and gives the same picture. Real ones do get one."""

import itertools
import os
import struct
import subprocess
import sys

import numpy as np
import pytest

from feedline_daemon.imaging import kernel
from feedline_daemon.imaging.decode import BadImage, check_image
from fuzz.against_opencv import check, check_mutants, check_the_bound
from imaging.kernel.crafted import BASIS, gray_jpeg
from imaging.kernel.jpegs import ROOT, SAMPLINGS, encode, noise, picture


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize(("run", "times"), [(check_the_bound, 150), (check_mutants, 50)])
def test_crafted_and_mutated_files(rng, run, times):
    assert 0.2 < np.mean([run(rng) for _ in range(times)]) < 0.8


@pytest.mark.parametrize("variable", ["JSIMD_FORCENONE", "JSIMD_FORCESSE2"])
def test_libjpegs_other_transforms_agree_too(variable):
    program = (
        "from fuzz.against_opencv import *; [check_the_bound(np.random.default_rng(n)) for n in range(100)]"
    )
    environment = os.environ | {variable: "1"}
    subprocess.run([sys.executable, "-c", program], cwd=ROOT / "tests", env=environment, check=True)


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("filler", [0, 400])
def test_the_bound_is_exact_for_a_flat_block(rng, filler):
    """Eight in the DC is one level."""
    for dc, is_within in [(4091, True), (4092, False), (-4100, True), (-4101, False)]:
        blocks = rng.integers(-3, 4, (filler + 1, 64))
        blocks[filler // 2] = [dc] + [0] * 63
        assert check(gray_jpeg(rng, blocks, [1] * 64)) == is_within


def test_a_skimmed_block_cannot_hide_its_weight(rng):
    """One coefficient just outside the bound, in each slot, with a quantizer above all the others."""
    for slot in range(1, 64):
        blocks, quantizers = rng.integers(-1, 2, (160, 64)), np.ones(64, int)
        quantizers[slot] = rng.choice([1, 7, 255, 700, 5000])
        blocks[:, slot] = blocks[100] = 0
        assert check(gray_jpeg(rng, blocks, quantizers))
        blocks[100, slot] = rng.choice([-1, 1]) * np.ceil(514 / np.abs(BASIS[slot]).max() / quantizers[slot])
        assert not check(gray_jpeg(rng, blocks, quantizers))


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_the_hardest_real_pictures_are_within_it(rng, sampling):
    dots, colours = noise(rng, 64, 96, 1).repeat(3, axis=2) // 128 * 255, noise(rng, 64, 96) // 128 * 255
    stripes = np.indices((64, 96, 3))[1].astype(np.uint8) // 3 % 2 * 255
    for pixels, quality in itertools.product([dots, colours, stripes], [100, 95, 75, 30, 10]):
        assert check(encode(pixels, sampling, quality))


def test_tables_that_one_call_keeps_change_no_index(rng):
    files = [
        encode(picture(rng, 150, 200), rng.choice(list(SAMPLINGS)), 98, rng.random() < 0.4, restart)
        for restart in [0, 0, 0, 1, 13] * 6
    ]
    files[3:3] = [files[3][:-999] + files[3][-99:], b""]
    together = [built and built[0] for built in kernel.build_indexes(files, 150 * 200)]
    assert together == [kernel.build_index(file) for file in files] and together.count(None) == 2
    assert not any(kernel.build_indexes(files, 150 * 200 - 1))


def test_a_side_that_libjpeg_refuses_makes_a_bad_record(rng):
    jpeg = gray_jpeg(rng, np.zeros((8188, 64), int), [1] * 64)
    assert check_image(jpeg.replace(struct.pack(">HH", 8, 65504), struct.pack(">HH", 8, 65500)))
    with pytest.raises(BadImage):
        check_image(jpeg)
