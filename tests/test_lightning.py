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


def streams(feed):
    options = {"shuffle": True, "transform": AUGMENT, "last": "pad"}
    return feed.stream("n101", batch_size=32, **options), feed.stream("n9", batch_size=4, seed=1, **options)


def fit(feed, *callbacks, resume=None, validate=True, **options):
    trainer = lightning.Trainer(
        accelerator="cpu",
        logger=False,
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        enable_progress_bar=False,
        enable_model_summary=False,
        **{"max_epochs": EPOCHS} | options,
    )
    model, (train, validation) = Model(), streams(feed)
    with train, validation:
        trainer.fit(model, train, validation if validate else None, ckpt_path=resume)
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
