"""Each way of sharding a loader, on two processes. One pair runs all the scenarios of this folder."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from support import TESTS_ON_PATH, photos, write_files

RECORDS, STEPS, EPOCHS = 29, 4, 3
EVERY = list(range(RECORDS))
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "GLOO_SOCKET_IFNAME": "lo"}
# The rows of an epoch over both ranks: a DistributedSampler evens out the ranks, and accelerate the batches.
ROWS = dict.fromkeys(
    [
        "torchrun",
        "lightning_hooks",
        "lightning_hooks_path",
        "lightning_fit",
        "lightning_fit_path",
        "lightning_own_sampler",
        "lightning_weighted",
        "lightning_epoch_end",
        "fabric",
    ],
    30,
) | dict.fromkeys(
    [
        "lightning_stream",
        "fabric_stream",
        "accelerate",
        "accelerate_path",
        "accelerate_own_sampler",
        "accelerate_weighted",
        "accelerate_stream",
        "accelerate_split",
        "accelerate_dispatch",
        "accelerate_skip",
        "accelerate_skip_stream",
        "accelerate_stateful",
        "trainer",
        "trainer_stream",
        "trainer_accumulating",
    ],
    32,
)

pytestmark = pytest.mark.timeout(400)


def run(program, *arguments):
    environment = os.environ | TESTS_ON_PATH | OFFLINE | {"OMP_NUM_THREADS": "1"}
    command = [sys.executable, Path(__file__).with_name(program), *arguments]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=environment, start_new_session=True, **options) as process:
        try:
            output = process.communicate(timeout=350)[0]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0, output[-8000:]


def read(folder):
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


def write_photos(folder):
    write_files(folder, {f"photos/{number:02}/a.jpg": photo for number, photo in enumerate(photos(RECORDS))})
    return folder


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    run("two_ranks.py", folder := write_photos(tmp_path_factory.mktemp("frameworks")))
    return lambda name: read(folder / name)


def labels(*runs):
    return [label for batches in runs for batch, _ in batches for label in batch]


def check_epochs(ranks, rows, key="whole"):
    """Returns each epoch's order."""
    assert [len(rank[key]) for rank in ranks] == [EPOCHS * STEPS] * 2
    epochs = [labels(*(rank[key][n * STEPS : (n + 1) * STEPS] for rank in ranks)) for n in range(EPOCHS)]
    for order in epochs:
        assert (sorted(set(order)), len(order)) == (EVERY, rows)
        assert max(Counter(order).values()) == 2
    return set(map(tuple, epochs))


def test_each_way_shards_once_and_resumes_exactly(seen, subtests):
    """This is one test, so that the scenarios run once however tests are spread over workers."""
    for name, rows in ROWS.items():
        with subtests.test(name):
            check_training(seen(name), rows)
    for check in CHECKS:
        with subtests.test(check.__name__):
            check(seen)


def check_training(ranks, rows):
    assert len(check_epochs(ranks, rows)) == EPOCHS
    for rank in ranks:
        assert (rank["len"], rank["warnings"]) == (STEPS, [])
        check_resumes(rank)
        assert sorted(rank.get("gathered", EVERY)) == EVERY
        assert rank.get("evaluated", [EVERY] * EPOCHS) == [EVERY] * EPOCHS
    if "validated" in ranks[0]:
        assert len(check_epochs(ranks, 30, "validated")) == 1


def check_resumes(rank):
    assert rank["resumed"]
    for cut, batches in rank["resumed"].items():
        assert batches == rank["whole"][int(cut) :], f"after step {cut}"


def prediction_has_each_record_once_and_its_index(seen):
    for number, rank in enumerate(seen("lightning_predict")):
        assert all(predicted == indices for predicted, indices in rank["written"])
        assert labels(rank["written"]) == EVERY[number::2]


def one_device_gets_all_records_and_resumes(seen):
    for rank in seen("lightning_one_device"):
        first, second = labels(rank["whole"][:8]), labels(rank["whole"][8:])
        assert sorted(first) == sorted(second) == EVERY and first != second
        check_resumes(rank)


def fabric_saves_and_loads_a_loader(seen):
    for rank in seen("fabric_checkpoints"):
        unbroken, *resumed = rank["rests"]
        assert len(unbroken) == STEPS - 1 and resumed == [unbroken] * 2
        assert any("runs a copy of this loader" in warning for warning in rank["warnings"])


def accelerate_gives_the_batches_that_it_gives_with_torchs_loader(seen):
    for rank in seen("accelerate_as_torch"):
        assert rank["ours"] == rank["torchs"]


def a_look_on_one_rank_shifts_no_epoch_and_the_original_stays_whole(seen):
    ranks = seen("accelerate_epochs")
    assert sorted(set(labels(*(rank["first"] for rank in ranks)))) == EVERY
    for rank in ranks:
        assert rank["first"] != rank["second"] == rank["again"]
        assert sorted(rank["unprepared"]) == EVERY


def a_prepared_loader_resumes_after_a_last_batch_and_its_dataset_takes_edits(seen):
    for rank in seen("accelerate_habits"):
        assert rank["resumed"] == rank["unbroken"]
        assert set(labels(rank["edited"])) == {-1}


def what_would_be_wrong_is_refused_or_warned_of(seen):
    for rank in seen("misuse"):
        assert "divides the IterableDataset around it again" in rank["wrapped"]
        assert "accelerator.prepare() first" in rank["skipped"]
        expected = ["a resume may replay", "cannot drop this loader's filler", "every rank all records"]
        assert all(part in warning for part, warning in zip(expected, rank["warnings"], strict=True))


def the_documented_trainer_trains_and_predicts_in_order(seen):
    ranks = seen("trainer_as_documented")
    assert len(check_epochs(ranks, 32)) == EPOCHS
    assert [rank["predicted"] for rank in ranks] == [EVERY] * 2


CHECKS = [
    the_documented_trainer_trains_and_predicts_in_order,
    prediction_has_each_record_once_and_its_index,
    one_device_gets_all_records_and_resumes,
    fabric_saves_and_loads_a_loader,
    accelerate_gives_the_batches_that_it_gives_with_torchs_loader,
    a_look_on_one_rank_shifts_no_epoch_and_the_original_stays_whole,
    a_prepared_loader_resumes_after_a_last_batch_and_its_dataset_takes_edits,
    what_would_be_wrong_is_refused_or_warned_of,
]


def test_a_loader_goes_to_spawned_ranks(tmp_path):
    run("on_lightning.py", write_photos(tmp_path), tmp_path)
    ranks = read(tmp_path)
    assert len(check_epochs(ranks, 30)) == EPOCHS and [rank["len"] for rank in ranks] == [STEPS] * 2
