"""A very short training that offers callbacks and loggers what a real run does."""

import warnings
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor, nn
from torch.utils.data import DataLoader

from registry.augmentation import Batch


class ToyModule(LightningModule):
    """One convolution as the `network`, with the usual names in its logs."""

    def __init__(self) -> None:
        super().__init__()
        self.network = nn.Conv2d(3, 2, 1)

    def training_step(self, batch: Batch) -> Tensor:
        loss = nn.functional.cross_entropy(self.network(batch.inputs["rgb"]), batch.labels)
        self.log_dict({"loss": loss, "rate": 0.1, "gradient_norm": 1.0})
        return loss

    def validation_step(self, batch: str) -> None:
        self.log_dict({"val_loss": 1.0, "val_miou": 0.5}, batch_size=1)

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD(self.parameters(), 0.1)


def train_toy(folder: str, arguments: dict[str, Any]) -> None:
    """Train for six steps, with two validations.

    Args:
        folder: Where anything is written.
        arguments: The trainer's `callbacks` or `logger`.
    """
    batch = Batch({"rgb": torch.ones(2, 3, 4, 4)}, torch.zeros(2, 4, 4, dtype=torch.long))
    batches: Any = [batch] * 6
    samples: Any = ["sample"]
    callbacks = arguments.get("callbacks", [])
    with warnings.catch_warnings(action="ignore"):
        trainer = Trainer(
            accelerator="cpu",
            plugins=[LightningEnvironment()],
            max_steps=6,
            max_epochs=1,
            val_check_interval=3,
            check_val_every_n_epoch=None,
            num_sanity_val_steps=0,
            log_every_n_steps=1,
            default_root_dir=folder,
            enable_checkpointing=any(isinstance(one, Checkpoint) for one in callbacks),
            enable_progress_bar=any(isinstance(one, ProgressBar) for one in callbacks),
            enable_model_summary=False,
            callbacks=callbacks,
            logger=arguments.get("logger") or CSVLogger(folder),
        )
        training, validation = (DataLoader(own, batch_size=None) for own in (batches, samples))
        trainer.fit(ToyModule(), training, validation)
