"""Learn features without labels, as DINO does. A dataset of your own needs only `image`."""

import argparse
import copy
from pathlib import Path

import numpy as np
import torch
import toy_data
from torch import Tensor, nn
from torchvision import transforms as T

import feedline

PROTOTYPES, STUDENT_TEMPERATURE, TEACHER_TEMPERATURE, MOMENTUM = 64, 0.1, 0.04, 0.9


def view(side: int, area: tuple[float, float], blurred: float, solarized: float = 0.0) -> T.Compose:
    """DINOv2's augmentation, in torchvision's own objects."""
    return T.Compose(
        [
            T.RandomResizedCrop(side, area, interpolation=T.InterpolationMode.BICUBIC),
            T.RandomHorizontalFlip(),
            T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            T.RandomGrayscale(0.2),
            T.RandomApply([T.GaussianBlur(9, (0.1, 2.0))], blurred),
            T.RandomSolarize(128, solarized),
            T.ToTensor(),
            T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(3, 16, 4, stride=2), nn.ReLU(), nn.Conv2d(16, 32, 3, stride=2), nn.ReLU()),
            *(nn.AdaptiveMaxPool2d(1), nn.Flatten()),
        )
        self.head = nn.Sequential(nn.Linear(32, 64), nn.BatchNorm1d(64), nn.GELU(), nn.Linear(64, 16))
        self.prototypes = nn.Parameter(torch.randn(PROTOTYPES, 16))

    def forward(self, views: Tensor) -> Tensor:
        """From [batch, views, 3, height, width] to [batch, views, prototypes]."""
        points = nn.functional.normalize(self.head(self.features(views.flatten(0, 1))))
        return (points @ nn.functional.normalize(self.prototypes).T).unflatten(0, views.shape[:2])


def run(feed: feedline.Feed, side: int, epochs: int) -> None:
    views = {
        "global": [view(side, (0.32, 1.0), 0.0), view(side, (0.32, 1.0), 0.9, solarized=0.2)],
        "local": [view(side * 96 // 224, (0.05, 0.32), 0.5)] * 8,
    }
    train = feed.stream("images", batch_size=32, shuffle=True, last="drop", fields=["image"], views=views)
    student = Network()
    teacher, centre = copy.deepcopy(student).requires_grad_(False), torch.zeros(PROTOTYPES)
    optimizer = torch.optim.AdamW(student.parameters(), 5e-3)
    other_views = ~torch.eye(2, 10, dtype=torch.bool)

    for epoch in range(epochs):
        losses = []
        for batch in map(feedline.Batch.torch, train):
            # From each view, the student predicts what the teacher makes of the other global ones.
            scores = teacher(batch["global"])
            targets = ((scores - centre) / TEACHER_TEMPERATURE).softmax(-1)
            guesses = torch.cat([student(batch["global"]), student(batch["local"])], 1) / STUDENT_TEMPERATURE
            loss = -(targets @ guesses.log_softmax(-1).mT)[:, other_views].mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            centre.lerp_(scores.mean((0, 1)), 1 - MOMENTUM)
            for slow, fast in zip(teacher.parameters(), student.parameters(), strict=True):
                slow.lerp_(fast.detach(), 1 - MOMENTUM)
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}")
    # The loss also falls if the teacher gives every image one answer.
    print(f"the teacher picks {len(targets.argmax(-1).unique())} different prototypes in the last batch")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", type=Path, help="by default, generated shapes")
    parser.add_argument("--side", type=int, default=32, help="of the global views; DINO's is 224")
    parser.add_argument("--epochs", type=int, default=7)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    with (
        toy_data.given_or_made(arguments.dataset, toy_data.shapes) as path,
        feedline.local({"images": path}, decoders=1) as feed,
    ):
        run(feed, arguments.side, arguments.epochs)
