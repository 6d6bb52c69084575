"""ImageFolder, torchvision's transforms and the DataLoader, as most training scripts have them."""

from dataclasses import asdict

from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from ..corpus import Corpus
from ..workloads import Workload
from . import Batches, Settings


def batches(workload: Workload, corpus: Corpus, settings: Settings) -> Batches:
    steps = [getattr(transforms, type(step).__name__)(**asdict(step)) for step in workload.steps]
    transform = transforms.Compose([*steps, transforms.PILToTensor()])
    dataset = datasets.ImageFolder(corpus.source("folder"), transform)
    dataset.samples = [(path, record) for record, (path, _) in enumerate(dataset.samples)]
    loader = DataLoader(
        dataset,
        workload.batch_size,
        shuffle=True,
        num_workers=settings.workers,
        multiprocessing_context="fork",
        persistent_workers=True,
    )
    while True:
        for images, labels in loader:
            yield images.numpy(), labels.numpy()
