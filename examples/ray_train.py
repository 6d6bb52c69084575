"""Classify images with Ray Train, fed by a pool of daemons. Every node needs the dataset at the same path."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import ray.train.torch
import torch
import toy_data
from torch import nn

import ray
from feedline import ops
from feedline_daemon.ray import start_pool

# Ray cannot pickle a function that names `torch` and also `ops` or `classes`, so `train` names neither.
TRANSFORM = [ops.RandomResizedCrop(32, scale=(0.9, 1.0)), ops.Normalize((0.5,) * 3, (0.25,) * 3)]


def train(config: dict[str, Any]) -> None:
    torch.manual_seed(0)
    device = ray.train.torch.get_device()
    with config["pool"].connect() as feed:
        # The ranks come from the process group. With a pool, it does not matter which node a rank is on.
        stream = feed.stream(
            "images",
            batch_size=16,
            shuffle=True,
            nodes=1,
            fields=["image", "label"],
            transform=TRANSFORM,
        )
        model = ray.train.torch.prepare_model(
            nn.Sequential(
                *(nn.Conv2d(3, 16, 5, stride=2), nn.ReLU(), nn.Conv2d(16, 32, 5, stride=2), nn.ReLU()),
                *(nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, config["classes"])),
            )
        )
        optimizer = torch.optim.Adam(model.parameters(), 5e-3)
        for epoch in range(config["epochs"]):
            totals = torch.zeros(2, device=device)
            for batch in (each.torch(device) for each in stream):
                losses = nn.functional.cross_entropy(model(batch["image"]), batch["label"], reduction="none")
                loss, count = (losses * batch.valid).sum(), batch.valid.sum()
                optimizer.zero_grad()
                (loss / count.clamp(min=1)).backward()
                optimizer.step()
                totals += torch.stack([loss.detach(), count])
            torch.distributed.all_reduce(totals)
            if ray.train.get_context().get_world_rank() == 0:
                print(f"epoch {epoch}: loss {totals[0] / totals[1]:.4f} over {totals[1]:.0f} images")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", type=Path, help="by default, generated shapes")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--daemons", type=int, default=2)
    parser.add_argument("--address", help="of a Ray cluster; by default, one is started on this machine")
    arguments = parser.parse_args()
    if arguments.address:
        ray.init(arguments.address)
    else:
        ray.init("local", num_cpus=arguments.workers + arguments.daemons, include_dashboard=False)
    with (
        toy_data.given_or_made(arguments.dataset, toy_data.shapes) as path,
        start_pool({"images": path}, daemons=arguments.daemons, decoders=1) as pool,
        tempfile.TemporaryDirectory(prefix="feedline-example-") as results,
    ):
        with pool.connect() as feed:
            classes = len(feed.dataset("images").classes)
        ray.train.torch.TorchTrainer(
            train,
            train_loop_config={"pool": pool, "classes": classes, "epochs": arguments.epochs},
            scaling_config=ray.train.ScalingConfig(num_workers=arguments.workers),
            run_config=ray.train.RunConfig(storage_path=results),
        ).fit()
