"""Ranks from the environment. The variables are those that Slurm 22.05 and Open MPI 4.1 set."""

import os
import pty
import subprocess
import sys

import pytest
import torch.distributed

from feedline import UsageError
from feedline._stream import node_share
from feedline._stream.ranks import resolve

TORCHRUN = {"RANK": 5, "WORLD_SIZE": 8, "LOCAL_WORLD_SIZE": 4}
DEEPSPEED = {"RANK": 9, "WORLD_SIZE": 32, "LOCAL_RANK": 1, "LOCAL_SIZE": 8, "CROSS_SIZE": 4}
LIGHTNING = {"LOCAL_RANK": 1, "NODE_RANK": 1, "WORLD_SIZE": 32, "MASTER_PORT": 29500}
SBATCH = {"SLURM_PROCID": 0, "SLURM_NTASKS": 6, "SLURM_NNODES": 3}
SRUN = SBATCH | {"SLURM_PROCID": 4, "SLURM_STEP_ID": 0}
OPEN_MPI = {"OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_SIZE": 4, "OMPI_COMM_WORLD_LOCAL_SIZE": 1}
HYDRA = {"PMI_RANK": 9, "PMI_SIZE": 32, "MPI_LOCALNRANKS": 8}
DETECTED = (None, None, None)


def srun(rank, tasks, nodes, placement, node=0):
    names = ("PROCID", "STEP_NUM_TASKS", "STEP_NUM_NODES", "STEP_TASKS_PER_NODE", "NODEID", "STEP_ID")
    values = (rank, tasks, nodes, placement, node, 0)
    return {f"SLURM_{name}": value for name, value in zip(names, values, strict=True)}


def mpirun(rank, size, nodes):
    names = ("COMM_WORLD_RANK", "COMM_WORLD_SIZE", "MCA_orte_num_nodes", "COMM_WORLD_LOCAL_SIZE")
    values = (rank, size, nodes, size // nodes)
    return {f"OMPI_{name}": value for name, value in zip(names, values, strict=True)}


@pytest.fixture
def launch(monkeypatch):
    return lambda variables: [monkeypatch.setenv(name, str(value)) for name, value in variables.items()]


@pytest.mark.parametrize(
    ("variables", "arguments", "expected"),
    [
        ({}, DETECTED, (0, 1, 1)),
        (TORCHRUN | SRUN, DETECTED, (5, 8, 2)),
        (TORCHRUN, (None, None, 1), (5, 8, 1)),
        (TORCHRUN, (1, 2, None), (1, 2, 1)),
        (TORCHRUN, (None, 1, None), (0, 1, 1)),
        (SBATCH, DETECTED, (0, 1, 1)),
        (SBATCH | {"SLURM_STEP_ID": 4294967290}, DETECTED, (0, 1, 1)),
        (SRUN | {"RANK": 0}, DETECTED, (4, 6, 3)),
        (SRUN | {"RANK": 4, "WORLD_SIZE": 6}, DETECTED, (4, 6, 3)),
        (SRUN | {"PMI_RANK": 4, "PMI_SIZE": 6}, DETECTED, (4, 6, 3)),
        (SBATCH | OPEN_MPI, DETECTED, (1, 4, 4)),
        (srun(1, 2, 2, "1(x2)", 1) | mpirun(5, 6, 3), DETECTED, (5, 6, 3)),
        (srun(1, 4, 4, "1(x4)", 1) | HYDRA, DETECTED, (9, 32, 1)),
        (SRUN | {"HOROVOD_RANK": 5, "HOROVOD_SIZE": 8}, DETECTED, (5, 8, 1)),
        (srun(0, 4, 2, "2(x2)") | {"SLURM_PTY_PORT": 4000}, DETECTED, (0, 1, 1)),
        (srun(1, 4, 2, "2(x2)") | {"SLURM_PTY_PORT": 4000}, DETECTED, (1, 4, 2)),
        (srun(3, 4, 2, "3,1", 1), DETECTED, (3, 4, 1)),
        (srun(3, 7, 4, "2(x3),1", 1), DETECTED, (3, 7, 1)),
        (
            srun(1, 2, 2, "1(x2)", 1) | {"RANK": 0, "WORLD_SIZE": 2, "GROUP_WORLD_SIZE": 2},
            DETECTED,
            (0, 2, 2),
        ),
        (DEEPSPEED, DETECTED, (9, 32, 4)),
        (DEEPSPEED | {"CROSS_SIZE": 5}, DETECTED, (9, 32, 1)),
    ],
)
def test_ranks_come_from_the_innermost_whole_source(launch, variables, arguments, expected):
    launch(variables)
    assert resolve(*arguments) == expected


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (TORCHRUN | {"LOCAL_WORLD_SIZE": 3}, "nodes=1"),
        (TORCHRUN | {"LOCAL_WORLD_SIZE": 2, "NODE_RANK": 1}, "nodes=1"),  # of 4, 2 and 2 ranks
        (SRUN | {"RANK": 0, "WORLD_SIZE": 6}, "RANK is 0, but SLURM_PROCID is 4"),
        (SRUN | {"RANK": 0, "WORLD_SIZE": 6, "LOCAL_WORLD_SIZE": 2}, "RANK is 0, but SLURM_PROCID is 4"),
    ],
)
def test_ranks_that_cannot_be_right_are_refused(launch, variables, message):
    launch(variables)
    with pytest.raises(UsageError, match=message):
        resolve(*DETECTED)


def test_a_process_group_wins_over_the_launcher(launch):
    launch(TORCHRUN)
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        assert resolve(*DETECTED) == (0, 1, 1)
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize(("job_control", "expected"), [("-m", "rank 0 of 1"), ("+m", "rank 0 of 4")])
def test_only_what_is_typed_into_the_shell_of_srun_pty_is_alone(launch, job_control, expected):
    launch(srun(0, 4, 1, "4") | {"SLURM_PTY_PORT": 4000})
    program = "from feedline._stream import ranks; print(ranks.detect())"
    script = f'set {job_control}; SLURM_TASK_PID=$$ "$0" -c "$1"; true'
    terminal = pty.openpty()
    try:
        command = ["bash", "-c", script, sys.executable, program]
        done = subprocess.run(command, stdin=terminal[1], capture_output=True, text=True, timeout=60)
    finally:
        list(map(os.close, terminal))
    assert done.stdout.strip() == expected


@pytest.mark.parametrize(("step", "expected"), [("batch", "rank 0 of 1"), ("0", "rank 0 of 4")])
def test_a_job_submitted_from_a_step_is_not_that_step(launch, step, expected):
    launch(srun(0, 4, 2, "3,1"))
    program = "import os; os.environ['SLURM_TASK_PID'] = str(os.getpid())\n"
    program += "from feedline._stream import ranks; print(ranks.detect())"
    command = [f"slurmstepd: [12.{step}]", "-c", '"$0" -c "$1"; true', sys.executable, program]
    assert subprocess.check_output(command, executable="sh", text=True, timeout=60).strip() == expected


def test_ranks_from_the_environment_alone_are_logged(launch, feed, caplog):
    launch(TORCHRUN)
    feed.stream("n101", batch_size=2, rank=0, world_size=2)
    next(iter(feed.stream("n101", batch_size=2)))
    (line,) = caplog.messages
    assert "rank 5 of 8 on 2 nodes, going by $RANK" in line


@pytest.mark.parametrize(
    ("variables", "message"),
    [(LIGHTNING, "gets every record"), (OPEN_MPI | {"RANK": 0, "WORLD_SIZE": 1}, "counts 4 ranks")],
)
def test_a_loop_in_a_job_whose_rank_is_unknown_warns(launch, feed, caplog, variables, message):
    launch(variables)
    next(iter(feed.stream("n101", batch_size=2)))
    assert message in caplog.text


SRUN_32 = srun(9, 32, 4, "8(x4)", 1)


@pytest.mark.parametrize(
    ("variables", "group", "own", "parent", "expected"),
    [
        ({}, None, 12, 96, (1, 12)),
        (TORCHRUN, None, 48, 48, (4, 12)),
        (SRUN_32 | {"SLURM_CPUS_PER_TASK": 12}, None, 12, 12, (8, 12)),
        (SRUN_32 | {"SLURM_CPUS_PER_TASK": 6}, None, 96, 96, (8, 6)),
        (SRUN_32 | {"SLURM_CPUS_ON_NODE": 48}, None, 48, 96, (8, 6)),
        (SRUN_32 | {"RANK": 9, "WORLD_SIZE": 32}, None, 96, 96, (8, 12)),
        (srun(0, 4, 2, "3,1"), None, 96, 96, (3, 32)),
        (srun(3, 4, 2, "3,1", 1), None, 96, 96, (1, 96)),
        (srun(1, 4, 4, "1(x4)", 1) | {"SLURM_CPUS_PER_TASK": 96}, (9, 32), 96, 96, (8, 12)),
        (srun(1, 3, 3, "1(x3)", 1) | mpirun(17, 32, 4), None, 48, 96, (8, 12)),
        (HYDRA, None, 12, 96, (8, 12)),
        (DEEPSPEED, None, 96, 96, (8, 12)),
        (LIGHTNING, (9, 32), 96, 96, (8, 12)),
    ],
)
def test_a_rank_gets_its_part_of_the_node(launch, monkeypatch, variables, group, own, parent, expected):
    launch(variables)
    monkeypatch.setattr(node_share, "process_group", lambda: group)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(parent if pid else own)))
    sharing = node_share.ranks_on_node()
    assert (sharing, node_share.cores_of_rank(sharing)) == expected


def test_the_first_rank_of_lightning_counts_those_that_it_started(launch):
    launch(LIGHTNING | {"LOCAL_RANK": 0, "NODE_RANK": 0})
    others = [
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=os.environ | {"LOCAL_RANK": str(rank)})
        for rank in range(1, 8)
    ]
    try:
        assert node_share.ranks_on_node() == 8
    finally:
        for other in others:
            other.communicate(timeout=30)


COUNT = """
import multiprocessing, sys
from feedline._stream import node_share
node_share.process_group = lambda: (0, 32)

def rank(number, barrier):
    barrier.wait(60)
    if number == 0:
        print(node_share.ranks_on_node())
    barrier.wait(60)

if __name__ == "__main__" and sys.argv[1] == "spawn":
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(2)
    ranks = [context.Process(target=rank, args=(number, barrier)) for number in range(2)]
    [each.start() for each in ranks], [each.join(60) for each in ranks]
elif __name__ == "__main__":
    print(node_share.ranks_on_node())
"""


@pytest.mark.parametrize("how", ["spawn", "variables"])
def test_ranks_that_no_launcher_counts_are_counted_on_the_node(tmp_path, how):
    (tmp_path / "count.py").write_text(COUNT)
    job = os.environ | {"WORLD_SIZE": "32", "MASTER_PORT": str(os.getpid())}
    own = job | {"RANK": "0"} if how == "variables" else os.environ
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=job | {"RANK": "1"}):
        assert (
            subprocess.check_output([sys.executable, tmp_path / "count.py", how], env=own, timeout=90)
            == b"2\n"
        )


def test_a_wrapper_is_not_taken_for_the_launcher():
    program = f"""
import os
os.sched_getaffinity = lambda pid: set(range(96 if pid == {os.getpid()} else 12))
from feedline._stream import node_share
print(node_share.cores_of_rank(node_share.ranks_on_node()))
"""
    environment = os.environ | {name: str(value) for name, value in mpirun(9, 32, 4).items()}
    command = ["sh", "-c", '"$0" -c "$1"; true', sys.executable, program]
    assert subprocess.check_output(command, env=environment, timeout=60) == b"12\n"
