"""Runs every scenario on two ranks, and writes what each saw: `python two_ranks.py FOLDER [SCENARIO...]`.

Imports take most of the time, so the ranks are forked after them, with the variables that torchrun sets.
"""

import json
import logging
import multiprocessing
import os
import sys
import traceback
import warnings
from pathlib import Path

import on_accelerate
import on_lightning
import torch
from scenarios import SCENARIOS

from support import free_port

assert on_accelerate and on_lightning  # they register their scenarios


class Warnings(logging.Handler):
    def __init__(self):
        super().__init__(logging.WARNING)
        self.messages = []

    def emit(self, record):
        self.messages.append(record.getMessage())


def run_rank(rank, port, folder, names):
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "GROUP_RANK": 0}
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "TORCHELASTIC_RUN_ID": "test"}
    os.environ.update({name: str(value) for name, value in (place | meeting).items()})
    torch.distributed.init_process_group("gloo")
    for name in names:
        logging.getLogger("feedline").handlers = [handler := Warnings()]
        torch.manual_seed(rank)  # ranks must agree on an order although their seeds differ
        (work := folder / name).mkdir(exist_ok=True)
        try:
            seen = SCENARIOS[name](folder, work)
        except Exception:
            traceback.print_exc()
            os._exit(1)  # or the other rank would wait for this one
        (work / f"{rank}.json").write_text(json.dumps(seen | {"warnings": handler.messages}))
        torch.distributed.barrier()


def main(folder, names):
    port, context = free_port(), multiprocessing.get_context("fork")
    ranks = [context.Process(target=run_rank, args=(rank, port, folder, names)) for rank in range(2)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
    return max(abs(rank.exitcode) for rank in ranks)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:] or list(SCENARIOS)))
