"""Streams as the data loaders of a Lightning trainer."""

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from support import AUGMENT

EPOCHS, STEPS = 3, 4

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


@pytest.fixture(autouse=True)
def one_thread():
    """Beside other tests, PyTorch's threads would mostly wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


class Model(lightning.LightningModule):
    """Notes every batch that it is given."""

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 7)
        torch.nn.init.zeros_(self.layer.weight)
        torch.nn.init.zeros_(self.layer.bias)
        self.trained, self.validated = [], []

    def loss(self, batch):
        scores = self.layer(batch["image"].to(self.dtype).mean((2, 3)) / 255)
        return torch.nn.functional.cross_entropy(scores[batch.valid], batch["label"][batch.valid])

    def training_step(self, batch):
        self.trained.append(noted(batch))
        return self.loss(batch)

    def validation_step(self, batch):
        if not self.trainer.sanity_checking:
            self.validated.append(noted(batch))
        self.log("loss", self.loss(batch), batch_size=int(batch.valid.sum()))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1, momentum=0.9)


def noted(batch):
    arrays = (batch.index, batch.valid, batch["image"], batch["label"])
    return batch.epoch, batch.step, batch["path"], [array.numpy().tobytes() for array in arrays]


def streams(feed, batch_size=32):
    options = {"shuffle": True, "transform": AUGMENT, "last": "pad"}
    return feed.stream("n101", batch_size=batch_size, **options), feed.stream(
        "n9", batch_size=4, seed=1, **options
    )


def fit(
    feed, *callbacks, resume=None, validate=True, model=Model, train_on_both=False, batch_size=32, **options
):
    trainer = lightning.Trainer(
        accelerator="cpu",
        logger=False,
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        enable_progress_bar=False,
        enable_model_summary=False,
        **{"max_epochs": EPOCHS} | options,
    )
    model, (train, validation) = model(), streams(feed, batch_size)
    with train, validation:
        trained = [train, validation] if train_on_both else train
        trainer.fit(model, trained, validation if validate else None, ckpt_path=resume)
    return model


@pytest.mark.parametrize("precision", ["32-true", "64-true", "bf16-mixed"])
def test_a_trainer_gets_the_batches_of_a_plain_loop(feed, precision):
    model = fit(feed, precision=precision)
    for seen, stream in zip((model.trained, model.validated), streams(feed), strict=True):
        assert seen == [noted(batch.torch()) for _ in range(EPOCHS) for batch in stream]


@pytest.mark.parametrize(
    ("saving", "options"),
    [
        pytest.param({"every_n_train_steps": 1}, {}, id="each step"),
        pytest.param({"every_n_train_steps": 1}, {"validate": False}, id="each step, no validation"),
        pytest.param({"every_n_train_steps": 1}, {"max_steps": EPOCHS * STEPS}, id="each step, max_steps"),
        pytest.param({"save_on_train_epoch_end": True}, {}, id="epoch's end"),
        pytest.param({"save_on_train_epoch_end": True}, {"validate": False}, id="epoch's end, no validation"),
        pytest.param({"save_on_train_epoch_end": False}, {"max_steps": EPOCHS * STEPS}, id="end, max_steps"),
        pytest.param({"save_on_train_epoch_end": True}, {"limit_train_batches": 3}, id="shortened epochs"),
        pytest.param({"save_on_train_epoch_end": False}, {}, id="validation's end"),
        pytest.param({"save_on_train_epoch_end": False}, {"val_check_interval": 2}, id="two validations"),
    ],
)
def test_every_checkpoint_resumes_as_the_unbroken_run_went_on(feed, tmp_path, saving, options):
    unbroken = fit(feed, ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **saving), **options)
    checkpoints = {int(path.stem.removeprefix("step=")): path for path in tmp_path.glob("*.ckpt")}
    assert len(checkpoints) >= EPOCHS
    for steps, path in sorted(checkpoints.items()):
        resumed = fit(feed, resume=path, **options)
        assert resumed.trained == unbroken.trained[steps:], path.name
        assert all(batch in unbroken.validated for batch in resumed.validated), path.name
        assert torch.equal(resumed.layer.weight, unbroken.layer.weight), path.name


def test_moving_a_batch_moves_its_index_and_valid_too(feed):
    batch = streams(feed)[0].peek()
    moved = lightning.pytorch.utilities.move_data_to_device(batch, "meta")
    assert all(tensor.is_meta for tensor in (moved["image"], moved["label"], moved.index, moved.valid))
    assert (moved["path"], moved.epoch, moved.step) == (batch["path"], batch.epoch, batch.step)


class Scheduled(Model):
    """Reading this count makes Lightning set up its loaders before it has read the checkpoint."""

    def configure_optimizers(self):
        assert self.trainer.estimated_stepping_batches == EPOCHS * STEPS
        return super().configure_optimizers()


class OfTwoStreams(Model):
    def training_step(self, batches):
        self.trained.append([noted(batch) for batch in batches])
        return sum(map(self.loss, batches))


@pytest.mark.parametrize(("model", "both"), [(Scheduled, False), (OfTwoStreams, True)])
def test_a_resume_is_exact_where_lightning_misplaces_a_loader(feed, tmp_path, model, both):
    options = {"model": model, "train_on_both": both, "validate": False}
    unbroken = fit(feed, ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=1), **options)
    for steps in range(1, EPOCHS * STEPS):
        assert (
            fit(feed, resume=tmp_path / f"step={steps}.ckpt", **options).trained == unbroken.trained[steps:]
        )
    if both:  # the shorter has three steps, so it begins twice in each of Lightning's epochs
        places = [(epoch, step) for epoch in range(2 * EPOCHS) for step in range(1 if epoch % 2 else 3)]
        assert [short[:2] for _, short in unbroken.trained] == places


def test_overfitting_repeats_one_batch(feed):
    first, *others = fit(feed, overfit_batches=1, validate=False).trained
    assert others == [first] * (EPOCHS - 1)


def test_what_lightning_miscounts_is_warned_of(feed, tmp_path, caplog):
    options = {"max_steps": EPOCHS * STEPS, "validate": False}
    at_ends = ModelCheckpoint(tmp_path / "ends", "{step}", save_top_k=-1, save_on_train_epoch_end=True)
    fit(feed, at_ends, ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=1), **options)
    for steps in (STEPS, STEPS + 1):
        fit(feed, resume=tmp_path / f"step={steps}.ckpt", **options)
    assert not [record for record in caplog.records if record.name == "feedline"]
    fit(feed, resume=tmp_path / "ends" / f"step={STEPS}.ckpt", **options)
    assert "skipped an epoch number" in caplog.text
    fit(feed, resume=tmp_path / "step=1.ckpt", batch_size=16, **options)
    assert "another batch size" in caplog.text
