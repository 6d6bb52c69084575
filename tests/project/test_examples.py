import os
import re
import subprocess
import sys

import pytest

from support import ROOT, SHARED_DATA, cli, needs_shared_data


def run(example, *arguments):
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / f"{example}.py", *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=170,
        # Beside other tests, PyTorch's threads would mostly wait for each other.
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    assert done.returncode == 0, done.stderr
    print(done.stdout)
    return done.stdout


def losses(output):
    return [float(loss) for loss in re.findall(r"^epoch \d+: loss (\S+)$", output, re.MULTILINE)]


def assert_loss_falls(output):
    first, *_, last = losses(output)
    assert last < 0.7 * first


SCORES = {
    "classification": r"accuracy (\S+) on 96 held-out images",
    "proxy_reid": r"rank-1 (\S+) for 20 queries in a gallery of 60",
    "siamese": r"accuracy (\S+) on 512 new pairs",
}


@pytest.mark.parametrize("example", [*SCORES, "captioning", "frame_windows"])
def test_each_example_learns_from_its_own_data(example):
    output = run(example)
    assert_loss_falls(output)
    if example in SCORES:
        assert float(re.search(SCORES[example], output)[1]) > 0.7


def test_deit_runs_timms_objects_natively_and_learns(tmp_path):
    output = run("deit", "--preview", tmp_path / "batch.png")
    assert "native: CutMix" in output and "Python:" not in output
    # Mixed and smoothed labels keep the loss high. One guess in 12 is right by chance.
    assert float(re.search(SCORES["classification"], output)[1]) > 0.25
    assert (tmp_path / "batch.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("example", "score"), [("detection", "found"), ("segmentation", "overlap")])
def test_the_dense_examples_learn_where_objects_lie(example, score, tmp_path):
    output = run(example, "--preview", tmp_path / "batch.png")
    assert_loss_falls(output)
    # A loss falls even if annotations miss their objects, and this score does not rise.
    assert float(re.search(rf"^{score} (\S+)", output, re.MULTILINE)[1]) > 0.5
    assert (tmp_path / "batch.png").read_bytes().startswith(b"\x89PNG")


def test_dino_learns_without_collapsing():
    output = run("dino")
    assert_loss_falls(output)
    assert int(re.search(r"picks (\d+) different prototypes", output)[1]) > 3


def test_the_proxy_trainer_resumes_as_if_it_had_never_stopped(tmp_path):
    checkpoint = ("--checkpoint", tmp_path / "state.pt")
    before, after = (run("proxy_reid", "--epochs", epochs, *checkpoint) for epochs in (1, 3))
    assert losses(before + after) == losses(run("proxy_reid", "--epochs", 3))


@needs_shared_data
def test_captioning_learns_from_coco(tmp_path):
    cli("pack", "captions", SHARED_DATA / "coco" / "captions.json", tmp_path / "coco", "--min-count", 1)
    assert_loss_falls(run("captioning", tmp_path / "coco", "--epochs", 25))


@needs_shared_data
def test_frame_windows_learn_from_real_frames(tmp_path):
    cli("pack", "frames", SHARED_DATA / "frames", tmp_path / "frames", "--resize", 64)
    assert_loss_falls(run("frame_windows", tmp_path / "frames"))
