"""Scenarios under accelerate and Hugging Face's Trainer."""

import torch
import transformers
from accelerate import Accelerator, DataLoaderConfiguration, skip_first_batches
from scenarios import (
    BATCH_SIZE,
    CUTS,
    EPOCHS,
    FIELDS,
    STEPS,
    loader,
    noted,
    photos,
    refusal,
    scenario,
    stream,
    with_states,
)
from transformers import Trainer

import feedline.torch
from support import ROOT


def accelerator(**options):
    return Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**options))


def gathered(running, prepared):
    return [label for _, labels in prepared for label in running.gather_for_metrics(labels).tolist()]


@scenario(
    accelerate={},
    accelerate_path={"source": "path"},
    accelerate_own_sampler={"source": "distributed"},
    accelerate_weighted={"source": "weighted"},
    accelerate_stream={"source": "stream"},
    accelerate_split={"split_batches": True},
    accelerate_dispatch={"dispatch_batches": True},
)
def under_accelerate(folder, _, source="folder", **options):
    running, size = accelerator(**options), BATCH_SIZE * (2 if "split_batches" in options else 1)
    seen = with_states(lambda: running.prepare(loader(folder, source, size)))
    return seen | {"gathered": gathered(running, running.prepare(loader(folder, source, size)))}


@scenario(
    accelerate_skip={},
    accelerate_skip_stream={"source": "stream"},
    accelerate_stateful={"use_stateful_dataloader": True},
)
def skipping(folder, work, source="folder", **options):
    """As accelerate's examples resume. No run has another's seed, and none is told its epoch."""

    def with_a_draw(batch):
        labels, pixels = noted(batch)
        return [labels, [pixels, torch.rand(()).item()]]  # as dropout would make

    running, whole = accelerator(**options), []
    prepared = running.prepare(loader(folder, source))
    for _ in range(EPOCHS):
        for batch in prepared:
            whole.append(with_a_draw(batch))
            running.save_state(work / str(len(whole)))
    running.wait_for_everyone()
    resumed = {cut: [] for cut in CUTS}
    for cut, seen in resumed.items():
        prepared = (running := accelerator(**options)).prepare(loader(folder, source))
        running.load_state(work / str(cut))
        seen += map(with_a_draw, prepared if options else skip_first_batches(prepared, cut % STEPS))
        for _ in range(cut // STEPS + 1, EPOCHS):
            seen += map(with_a_draw, prepared)
    return {"len": len(prepared), "whole": whole, "resumed": resumed}


@scenario(accelerate_as_torch={})
def beside_torchs_loader(folder, _):
    """Unshuffled, the labels of each batch must be the very same. Shuffled, their number."""

    def seen(kind, records, shuffle, drop_last, **options):
        dataset = torch.utils.data.Subset(photos(folder), range(records))
        prepared = (running := accelerator(**options)).prepare(kind(dataset, 4, shuffle, drop_last=drop_last))
        batches = [
            [len(labels) if shuffle else labels.tolist(), running.gradient_state.end_of_dataloader]
            for _, labels in prepared
        ]
        every = gathered(running, prepared) if "even_batches" not in options else []
        return [len(prepared), prepared.total_batch_size, batches, len(set(every)) if shuffle else every]

    cases = [
        (records, shuffle, drop_last, options)
        for records in (16, 19, 23)
        for shuffle in (False, True)
        for drop_last, options in (
            (False, {}),
            (True, {}),
            (False, {"even_batches": False}),
            (False, {"split_batches": True}),
        )
    ]
    kinds = {"ours": feedline.torch.DataLoader, "torchs": torch.utils.data.DataLoader}
    return {name: [seen(kind, *case, **options) for *case, options in cases] for name, kind in kinds.items()}


@scenario(accelerate_epochs={})
def epochs(folder, _):
    prepared = accelerator().prepare(original := loader(folder))
    if torch.distributed.get_rank() == 0:
        next(iter(prepared))
    first, second = ([noted(batch) for batch in prepared] for _ in range(2))
    prepared.set_epoch(1)
    again = list(map(noted, prepared))
    unprepared = [label for _, labels in original for label in labels.tolist()]
    return {"first": first, "second": second, "again": again, "unprepared": unprepared}


@scenario(accelerate_habits={})
def habits(folder, work):
    prepared = (running := accelerator()).prepare(loader(folder))
    for _ in prepared:
        running.save_state(work)
    running.wait_for_everyone()
    unbroken = list(map(noted, prepared))
    running.load_state(work)
    resumed = list(map(noted, [*skip_first_batches(prepared, STEPS), *prepared]))
    prepared.dataset.target_transform = lambda _: -1
    return {"unbroken": unbroken, "resumed": resumed, "edited": list(map(noted, prepared))}


class Wrapped(torch.utils.data.IterableDataset):
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        return (label for batch in self.batches for label in batch["label"])


@scenario(misuse={})
def misuse(folder, work):
    def wrapped(**options):
        inner = torch.utils.data.DataLoader(Wrapped(stream(folder, **options)), BATCH_SIZE)
        return list(accelerator(dispatch_batches=False).prepare(inner))

    class Unprepared(Trainer):
        def get_train_dataloader(self):
            return loader(folder, fields=FIELDS)

    wrapped(world_size=1)
    accelerator().prepare(feedline.torch.DataLoader(stream(folder)))
    Unprepared(Model(), arguments(work, max_steps=1)).train()
    return {"wrapped": refusal(wrapped), "skipped": refusal(lambda: skip_first_batches(loader(folder), 1))}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.trained = torch.nn.Parameter(torch.ones(1)), []

    def forward(self, pixel_values, labels):
        if self.training:
            self.trained.append(noted([pixel_values, labels]))
        return {"loss": self.weight.sum(), "logits": labels.float()}


def arguments(work, **options):
    quiet = {"report_to": [], "disable_tqdm": True, "logging_strategy": "no", "save_strategy": "no"}
    return transformers.TrainingArguments(
        work, use_cpu=True, ddp_backend="gloo", per_device_train_batch_size=BATCH_SIZE, **quiet | options
    )


@scenario(trainer_as_documented={})
def as_documented(folder, work):
    page = (ROOT / "docs" / "launchers.md").read_text()
    start = page.index("class FeedlineTrainer")
    names = {"transformers": transformers, "DataLoader": feedline.torch.DataLoader}
    exec(page[start : page.index("\nFeedlineTrainer(", start)], names)
    given = arguments(work, num_train_epochs=EPOCHS)
    trainer = names["FeedlineTrainer"](
        model := Model(), given, train_dataset=photos(folder), eval_dataset=photos(folder)
    )
    trainer.train()
    trainer.evaluate()
    trainer.eval_dataset = {"named": photos(folder)}
    trainer.evaluate()
    return {"whole": model.trained, "predicted": trainer.predict(photos(folder)).predictions.tolist()}


@scenario(trainer={}, trainer_stream={"source": "stream"}, trainer_accumulating={"accumulation": 2})
def under_trainer(folder, work, source="folder", accumulation=1):
    class Hooked(Trainer):
        def get_train_dataloader(self):
            return self.accelerator.prepare(loader(folder, source, fields=FIELDS))

        def get_eval_dataloader(self, eval_dataset=None):
            return self.accelerator.prepare(loader(folder, "path", shuffle=False, fields=FIELDS))

    def measure(predicted):
        evaluated.append(predicted.predictions.tolist())
        return {}

    def train(resume=None, **options):
        given = arguments(work, num_train_epochs=EPOCHS, gradient_accumulation_steps=accumulation, **options)
        trainer = Hooked(model := Model(), given, eval_dataset="photos", compute_metrics=measure)
        trainer.train(resume)
        return trainer, model.trained

    evaluated = []
    trainer, whole = train(save_strategy="steps", save_steps=1, eval_strategy="epoch")
    cuts = CUTS if accumulation == 1 else (2, 6)
    resumed = {cut: train(str(work / f"checkpoint-{cut // accumulation}"))[1] for cut in cuts}
    return {
        "len": len(trainer.get_train_dataloader()),
        "whole": whole,
        "resumed": resumed,
        "evaluated": evaluated,
    }
