"""Re-identify with a proxy loss, training only one window's proxies at a time.

A dataset of your own needs `image`, `label` (identities from 0), `path` and `split` (train, gallery, query).
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import toy_data
from torch import Tensor, nn

import feedline
from feedline import ops, samplers

WIDTH = 32
SCALE = 8.0
PROXY_LEARNING_RATE = 1.0
CHECKPOINT_STEPS = 10
PREPARE = [ops.Resize((32, 16)), ops.Normalize((0.5, 0.5, 0.5), (0.25, 0.25, 0.25))]


class Proxies:
    """The whole table stays in host memory; only `rows` would have to fit on a GPU."""

    def __init__(self, identities: int) -> None:
        self.table = nn.functional.normalize(torch.randn(identities, WIDTH))
        self.identities = torch.zeros(0, dtype=torch.int64)
        self.rows = self.table[self.identities]

    def gather(self, identities: Tensor) -> None:
        self.write_back()
        self.identities = identities.clone()
        self.rows = self.table[identities].requires_grad_()

    def write_back(self) -> None:
        self.table[self.identities] = self.rows.detach()

    @torch.no_grad()
    def step(self) -> None:
        """Plain SGD, so that a row has no optimizer state to swap in and out with it."""
        self.rows -= PROXY_LEARNING_RATE * self.rows.grad
        self.rows.grad = None


def proxy_loss(embeddings: Tensor, proxies: Tensor, local_labels: Tensor) -> Tensor:
    similarity = SCALE * nn.functional.normalize(embeddings) @ nn.functional.normalize(proxies).T
    one_hot = nn.functional.one_hot(local_labels, len(proxies)).bool()
    complement = ~one_hot
    # A finite floor keeps the gradient defined in a window of one identity.
    others = similarity.masked_fill(~complement, -1e4).logsumexp(1)
    return nn.functional.softplus(others - similarity[one_hot]).mean()


def train(feed: feedline.Feed, model: nn.Module, epochs: int, checkpoint: Path | None) -> None:
    training = {"split": ["train"]}
    labels = feed.stream("people", batch_size=4096, fields=["label"], where=training)
    proxies = Proxies(1 + max(int(batch["label"].max()) for batch in labels))
    stream = feed.stream(
        "people",
        batch_size=32,
        shuffle=True,
        where=training,
        sampler=samplers.ProxyWindows("label", size=64, repeats=2),
        transform=[ops.RandomHorizontalFlip(), *PREPARE],
    )
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    parts = {"model": model, "optimizer": optimizer, "data": stream}

    def save(path: Path) -> None:
        proxies.write_back()
        state = {name: part.state_dict() for name, part in parts.items()} | {"proxies": proxies.table}
        unfinished = path.with_name(path.name + ".new")
        torch.save(state, unfinished)
        unfinished.replace(path)

    if checkpoint and checkpoint.exists():
        state = torch.load(checkpoint)
        proxies.table = state["proxies"]
        for name, part in parts.items():
            part.load_state_dict(state[name])

    for epoch in range(stream.epoch, epochs):
        losses, window = [], None
        for batch in map(feedline.Batch.torch, stream):
            if int(batch["window"]) != window:
                window = int(batch["window"])
                proxies.gather(batch["identities"])
            loss = proxy_loss(model(batch["image"]), proxies.rows, batch["local_label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            proxies.step()
            losses.append(loss.item())
            if checkpoint and ((batch.step + 1) % CHECKPOINT_STEPS == 0 or batch.step + 1 == len(stream)):
                save(checkpoint)
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}")


@torch.no_grad()
def evaluate(feed: feedline.Feed, model: nn.Module) -> None:
    def embed(batch: feedline.Batch) -> dict[str, np.ndarray]:
        embeddings = nn.functional.normalize(model(batch.torch()["image"]))
        return {"embedding": embeddings.numpy(), "label": batch["label"], "path": np.array(batch["path"])}

    (gallery, _), (query, _) = (
        feed.stream("people", batch_size=32, where={"split": [split]}, transform=PREPARE).collect(embed)
        for split in ("gallery", "query")
    )
    nearest = (query["embedding"] @ gallery["embedding"].T).argmax(1)
    rank_1 = np.mean(gallery["label"][nearest] == query["label"])
    print(f"rank-1 {rank_1:.2f} for {len(nearest)} queries in a gallery of {len(gallery['label'])}")
    print(f"nearest to {query['path'][0]} is {gallery['path'][nearest[0]]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", type=Path, help="by default, generated people")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--checkpoint", type=Path, help="save here, and resume from here if it exists")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 16, 4, stride=4), nn.ReLU(), nn.Flatten(), nn.Linear(512, WIDTH))
    with (
        toy_data.given_or_made(arguments.dataset, toy_data.people) as path,
        feedline.local({"people": path}, decoders=1) as feed,
    ):
        train(feed, model, arguments.epochs, arguments.checkpoint)
        evaluate(feed, model)
