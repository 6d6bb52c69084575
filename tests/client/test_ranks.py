import pytest
import torch.distributed

from feedline import UsageError
from feedline._ranks import resolve

TORCHRUN = {"RANK": 5, "WORLD_SIZE": 8, "LOCAL_WORLD_SIZE": 4}
SBATCH = {"SLURM_PROCID": 0, "SLURM_NTASKS": 6, "SLURM_NNODES": 3}
SRUN = SBATCH | {"SLURM_PROCID": 4, "SLURM_STEP_ID": 0}
OPEN_MPI = {"OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_SIZE": 4, "OMPI_COMM_WORLD_LOCAL_SIZE": 1}


@pytest.fixture
def launch(monkeypatch):
    return lambda variables: [monkeypatch.setenv(name, str(value)) for name, value in variables.items()]


@pytest.mark.parametrize(
    ("variables", "arguments", "expected"),
    [
        ({}, (None, None, None), (0, 1, 1)),
        (TORCHRUN | SRUN, (None, None, None), (5, 8, 2)),
        (TORCHRUN, (None, None, 1), (5, 8, 1)),
        (TORCHRUN, (1, 2, None), (1, 2, 1)),
        (TORCHRUN, (None, 1, None), (0, 1, 1)),
        (SBATCH, (None, None, None), (0, 1, 1)),
        (SBATCH | {"SLURM_STEP_ID": 4294967290}, (None, None, None), (0, 1, 1)),
        (SRUN | OPEN_MPI | {"RANK": 0}, (None, None, None), (4, 6, 3)),
        (SBATCH | OPEN_MPI, (None, None, None), (1, 4, 4)),
    ],
)
def test_ranks_come_from_the_first_whole_source(launch, variables, arguments, expected):
    launch(variables)
    assert resolve(*arguments) == expected


def test_unequal_nodes_are_refused(launch):
    launch(TORCHRUN | {"LOCAL_WORLD_SIZE": 3})
    with pytest.raises(UsageError, match="nodes=1"):
        resolve(None, None, None)


def test_a_process_group_wins_over_the_launcher(launch):
    launch(TORCHRUN)
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        assert resolve(None, None, None) == (0, 1, 1)
    finally:
        torch.distributed.destroy_process_group()
