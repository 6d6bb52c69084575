"""Scenarios under Lightning's Trainer and Fabric. As a program, it is one under a strategy that spawns."""

import json
import sys
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import BasePredictionWriter, ModelCheckpoint
from scenarios import CUTS, EPOCHS, STEPS, loader, noted, scenario, with_states


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.trained, self.validated = torch.nn.Parameter(torch.ones(1)), [], []

    def training_step(self, batch):
        self.trained.append(noted(batch))
        return self.weight.sum()

    def validation_step(self, batch):
        if not self.trainer.sanity_checking:
            self.validated.append(noted(batch))

    def predict_step(self, batch):
        return noted(batch)[0]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


class WithHooks(Model):
    def __init__(self, folder, source):
        super().__init__()
        self.folder, self.source = folder, source

    def train_dataloader(self):
        return loader(self.folder, self.source)

    def val_dataloader(self):
        return loader(self.folder, shuffle=False)

    def configure_optimizers(self):
        # Reading this makes Lightning set up its loaders before it has read the checkpoint.
        assert self.trainer.estimated_stepping_batches >= EPOCHS * STEPS
        return super().configure_optimizers()


def trainer(*callbacks, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    saves = any(isinstance(callback, ModelCheckpoint) for callback in callbacks)
    given = {"devices": 2, "strategy": "ddp", "max_epochs": EPOCHS} | quiet | options
    return lightning.Trainer(
        accelerator="cpu", callbacks=list(callbacks), enable_checkpointing=saves, **given
    )


@scenario(
    lightning_hooks={"hooks": True},
    lightning_hooks_path={"hooks": True, "source": "path"},
    lightning_fit={},
    lightning_fit_path={"source": "path"},
    lightning_own_sampler={"source": "distributed"},
    lightning_weighted={"source": "weighted"},
    lightning_stream={"source": "stream"},
    lightning_epoch_end={"saving": {"save_on_train_epoch_end": True}, "cuts": [STEPS]},
)
def under_lightning(folder, work, hooks=False, source="folder", saving=None, cuts=CUTS):
    def fit(*callbacks, resume=None):
        model = WithHooks(folder, source) if hooks else Model()
        loaders = () if hooks else (loader(folder, source), loader(folder, shuffle=False))
        (fitter := trainer(*callbacks)).fit(model, *loaders, ckpt_path=resume)
        return fitter, model

    fitter, model = fit(
        ModelCheckpoint(work, "{step}", save_top_k=-1, **saving or {"every_n_train_steps": 1})
    )
    resumed = {cut: fit(resume=work / f"step={cut}.ckpt")[1].trained for cut in cuts}
    seen = {"whole": model.trained, "resumed": resumed, "validated": model.validated}
    return seen | {"len": len(fitter.train_dataloader)}


@scenario(lightning_predict={})
def predicting(folder, _):
    class Writer(BasePredictionWriter):
        def write_on_batch_end(self, trainer, module, prediction, batch_indices, *_):
            written.append([prediction, batch_indices])

    written = []
    trainer(Writer()).predict(Model(), loader(folder, "path", shuffle=False, drop_last=True))
    return {"written": written}


@scenario(lightning_one_device={})
def on_one_device(folder, work):
    """Lightning adds no sampler here, so only the checkpoint has the seed."""
    work, alone = (
        work / str(torch.distributed.get_rank()),
        {"devices": 1, "strategy": "auto", "max_epochs": 2},
    )
    at_ends = ModelCheckpoint(work, "end{step}", save_top_k=-1, save_on_train_epoch_end=True)
    each_step = ModelCheckpoint(work, "{step}", save_top_k=-1, every_n_train_steps=1)
    trainer(at_ends, each_step, **alone).fit(whole := WithHooks(folder, "folder"))
    resumed = {}
    for cut, name in ((3, "step=3"), (8, "endstep=8"), (9, "step=9")):
        trainer(**alone).fit(model := WithHooks(folder, "folder"), ckpt_path=work / f"{name}.ckpt")
        resumed[cut] = model.trained
    return {"whole": whole.trained, "resumed": resumed}


def launched_fabric():
    fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy="ddp")
    fabric.launch()
    return fabric


@scenario(fabric={}, fabric_stream={"source": "stream"})
def under_fabric(folder, _, source="folder"):
    fabric = launched_fabric()
    return with_states(lambda: fabric.setup_dataloaders(loader(folder, source)))


@scenario(fabric_checkpoints={})
def fabric_checkpoints(folder, work):
    fabric, original = launched_fabric(), loader(folder)
    batches = iter(wrapped := fabric.setup_dataloaders(original))
    next(batches)
    fabric.save(work / "saved", {"loader": wrapped})
    fabric.load(work / "saved", {"loader": (after := fabric.setup_dataloaders(loader(folder)))})
    (before := loader(folder)).load_state_dict(wrapped.state_dict())
    original.state_dict()
    rests = batches, after, fabric.setup_dataloaders(before)
    return {"rests": [list(map(noted, rest)) for rest in rests]}


class Reporting(Model):
    def on_train_end(self):
        seen = {"whole": self.trained, "len": len(self.trainer.train_dataloader)}
        Path(self.trainer.default_root_dir, f"{self.global_rank}.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    folder, work = map(Path, sys.argv[1:])
    next(iter(used := loader(folder, "path")))  # so it has a daemon, which cannot go with it
    trainer(strategy="ddp_spawn", default_root_dir=work).fit(Reporting(), used)
