"""Classify images on several machines. The dataset needs `image`, `label` and class names.

    feedline serve images=data/train &
    torchrun --nproc-per-node 2 examples/distributed.py --checkpoint run.pt

Run it again to resume, on any number of ranks. Every node must be able to read the checkpoint.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

import feedline
from feedline import ops

NORMALIZE = ops.Normalize((0.5, 0.5, 0.5), (0.25, 0.25, 0.25))


def save(parts: dict[str, Any], path: Path) -> None:
    """A kill at any moment leaves a whole checkpoint, in which model and stream agree."""
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("wb") as file:
        torch.save({name: part.state_dict() for name, part in parts.items()}, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


@torch.no_grad()
def evaluate(model: nn.Module, stream: feedline.Stream) -> tuple[int, int]:
    """The right guesses and the records, over all ranks. Filler rows count as neither."""
    totals = torch.zeros(2, dtype=torch.int64)
    for batch in map(feedline.Batch.torch, stream):
        right = model(batch["image"]).argmax(1) == batch["label"]
        totals += torch.stack([right[batch.valid].sum(), batch.valid.sum()])
    dist.all_reduce(totals)
    return int(totals[0]), int(totals[1])


def run(feed: feedline.Feed, arguments: argparse.Namespace) -> None:
    train = feed.stream(
        arguments.dataset,
        batch_size=arguments.batch_size,
        shuffle=True,
        transform=[ops.RandomResizedCrop(32, scale=(0.9, 1.0)), ops.RandomHorizontalFlip(), NORMALIZE],
    )
    classes = feed.dataset(arguments.dataset).classes
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 5, stride=2), nn.ReLU(), nn.Conv2d(16, 32, 5, stride=2), nn.ReLU()),
        *(nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, len(classes))),
    )
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    parts = {"model": model, "optimizer": optimizer, "data": train}
    if arguments.checkpoint.exists():
        for name, state in torch.load(arguments.checkpoint).items():
            parts[name].load_state_dict(state)
    parallel = nn.parallel.DistributedDataParallel(model)
    leads = dist.get_rank() == 0

    for epoch in range(train.epoch, arguments.epochs):
        for batch in map(feedline.Batch.torch, train):
            losses = nn.functional.cross_entropy(parallel(batch["image"]), batch["label"], reduction="none")
            # A rank with only a filler row still takes the step, since the others wait for its gradient.
            loss = losses[batch.valid].sum() / arguments.batch_size
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if leads and (batch.step + 1) % arguments.save_every == 0:
                save(parts, arguments.checkpoint)
        if leads:
            save(parts, arguments.checkpoint)
            print(f"epoch {epoch} is done", flush=True)

    evaluation = feed.stream(
        arguments.dataset,
        batch_size=arguments.batch_size,
        last="pad",
        transform=[ops.Resize(32), ops.CenterCrop(32), NORMALIZE],
    )
    right, count = evaluate(model, evaluation)
    if leads:
        print(f"accuracy {right / count:.2f} on {count} training images")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", nargs="?", default="images", help="its name in the daemon")
    parser.add_argument("--checkpoint", type=Path, required=True)
    parser.add_argument("--save-every", type=int, default=100, help="steps between checkpoints")
    parser.add_argument("--batch-size", type=int, default=32, help="for one rank")
    parser.add_argument("--epochs", type=int, default=10)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    dist.init_process_group("gloo")
    with feedline.connect() as feed:
        run(feed, arguments)
    dist.destroy_process_group()
