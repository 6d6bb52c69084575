"""examples/distributed.py under torchrun, on two nodes that are network namespaces.

The test runs this file as a program, inside namespaces that end with it.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import ROOT, TESTS_ON_PATH, Daemon, cli, encoded, needs_namespaces, picture, write_files

RECORDS, BATCH_SIZE, SAVE_EVERY, KILLED_AT = 203, 4, 5, 7
NODES = {"node0": "192.0.2.1", "node1": "192.0.2.2"}

# Runs the example unchanged, and notes each batch that it takes.
WATCHED_RANK = """
import json, os, runpy, signal, sys
import feedline

notes, killed_at, *sys.argv = sys.argv[1:]
rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
as_tensors = feedline.Batch.torch

def watched(batch):
    import torch
    if (rank, batch.step) == (world_size - 1, int(killed_at)):
        os.kill(os.getpid(), signal.SIGKILL)
    with open(f"{notes}-{rank}.jsonl", "a") as file:
        note = [torch.is_grad_enabled(), batch.epoch, batch.step, batch.index[batch.valid].tolist()]
        print(json.dumps(note), file=file)
    return as_tensors(batch)

feedline.Batch.torch = watched
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def on(node):
    return ["ip", "netns", "exec", node]


def join_nodes():
    commands = [
        "mount -t tmpfs tmpfs /run",  # where `ip` keeps the names of namespaces
        *(f"ip netns add {node}" for node in NODES),
        "ip link add wire netns node0 type veth peer name wire netns node1",
    ]
    for node, address in NODES.items():
        commands += [f"ip -n {node} address add {address}/24 dev wire"]
        commands += [f"ip -n {node} link set {device} up" for device in ("lo", "wire")]
    for command in commands:
        subprocess.run(command.split(), check=True, timeout=30)


def run_job(folder, name, *, ranks_each, port, killed_at=-1):
    """The exit status of each node's torchrun."""
    launchers = []
    for number, (node, address) in enumerate(NODES.items()):
        command = [
            *(*on(node), sys.executable, "-m", "torch.distributed.run"),
            *("--nnodes", len(NODES), "--node-rank", number, "--nproc-per-node", ranks_each),
            *("--master-addr", NODES["node0"], "--master-port", port),
            *("--no-python", sys.executable, "-c", WATCHED_RANK, folder / name, killed_at),
            *(ROOT / "examples" / "distributed.py", "--checkpoint", folder / "run.pt", "--epochs", 2),
            *("--batch-size", BATCH_SIZE, "--save-every", SAVE_EVERY),
        ]
        environment = os.environ | {
            "FEEDLINE_ENDPOINT": f"tcp://{address}:7455",
            "FEEDLINE_KEY": f"{folder}/trainer.key_secret",
            "FEEDLINE_SERVER_KEY": f"{folder}/{node}.key",
            "GLOO_SOCKET_IFNAME": "wire",
            "OMP_NUM_THREADS": "1",
        }
        launchers.append(subprocess.Popen(list(map(str, command)), env=environment))
    return [launcher.wait(120) for launcher in launchers]


def train_kill_and_resume(folder):
    join_nodes()
    with ExitStack() as daemons:
        for node, address in NODES.items():
            keys = f'secret_key = "{folder}/{node}.key_secret"\nallowed_keys = ["{folder}/trainer.key"]'
            options = ("--decoders", 1, "--endpoint", f"tcp://{address}:7455")
            daemons.enter_context(Daemon({"images": folder / "data"}, *options, prefix=on(node), config=keys))
        assert all(run_job(folder, "killed", ranks_each=2, port=29500, killed_at=KILLED_AT))
        assert not any(run_job(folder, "resumed", ranks_each=1, port=29501))


def batches(folder, job, *, training=True, epoch=0):
    """For each rank, the valid records of each step."""
    ranks = []
    for path in sorted(folder.glob(f"{job}-*.jsonl")):
        notes = map(json.loads, path.read_text().splitlines())
        ranks.append({step: records for *kind, step, records in notes if kind == [training, epoch]})
    return ranks


def records_of(ranks):
    return sorted(record for rank in ranks for records in rank.values() for record in records)


@needs_namespaces
@pytest.mark.skipif(not shutil.which("ip"), reason="iproute2 is not installed")
@pytest.mark.timeout(330)
def test_a_killed_job_resumes_on_fewer_ranks_and_sees_each_record_once(tmp_path):
    files = {f"class{number % 3}/{number}.jpg": encoded(picture(number)) for number in range(RECORDS)}
    cli("pack", "folder", write_files(tmp_path / "photos", files), tmp_path / "data", "--workers", 1)
    for name in ("trainer", *NODES):
        cli("keygen", tmp_path / name)

    isolated = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    done = subprocess.run(
        [*isolated, sys.executable, __file__, tmp_path],
        env=os.environ | TESTS_ON_PATH,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr

    killed, resumed = batches(tmp_path, "killed"), batches(tmp_path, "resumed")
    assert (len(killed), len(resumed)) == (4, 2)
    assert all(SAVE_EVERY < len(rank) <= KILLED_AT + 1 for rank in killed)
    assert list(resumed[0]) == list(resumed[1])
    assert min(resumed[0]) == SAVE_EVERY
    # The steps after the checkpoint were lost with the model that took them.
    saved = [{step: rank[step] for step in range(SAVE_EVERY)} for rank in killed]
    everything = list(range(RECORDS))
    assert records_of(saved + resumed) == everything
    assert records_of(batches(tmp_path, "resumed", epoch=1)) == everything
    assert records_of(batches(tmp_path, "resumed", training=False)) == everything
    assert re.findall(r"on (\d+) training images", done.stdout) == [str(RECORDS)]


if __name__ == "__main__":
    train_kill_and_resume(Path(sys.argv[1]))
