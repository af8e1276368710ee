"""One training step, as Lightning runs it."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from fusion.data.crops import KeptBatch
from fusion.model.chain import Chain
from fusion.model.network import Network
from fusion.recipe.schema import Recipe
from fusion.runs.record import FORMAT_VERSION
from fusion.training.objective import Objective
from registry import Batch

WARM_UP = 0.05
"""The share of a cosine schedule over which the rate rises."""


class Trainee(LightningModule):
    def __init__(
        self, network: Network, objective: Objective, augment: nn.Module, recipe: Recipe
    ) -> None:
        super().__init__()
        self.network, self.objective, self.augment = network, objective, augment
        self.shown: dict[str, Tensor] = {}
        self.seed, self.config = recipe.seed, recipe.train
        self.logits = torch.compile(network.forward) if recipe.train.compile else network.forward
        for chain in self._frozen():
            chain.requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> "Trainee":
        super().train(mode)
        for chain in self._frozen():
            chain.eval()
        return self

    def on_after_batch_transfer(self, batch: KeptBatch, dataloader_idx: int) -> Batch:
        # Seeded by step, so that a resumed run draws what an unbroken one would.
        seed = hash((self.seed, self.global_step, self.global_rank))
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        with torch.no_grad():
            return self._with_dropout(self.augment(batch.real()))

    def transfer_batch_to_device(
        self, batch: KeptBatch, device: torch.device, dataloader_idx: int
    ) -> KeptBatch:
        values = {name: kept.to(device, non_blocking=True) for name, kept in batch.values.items()}
        return KeptBatch(values, batch.gains, batch.labels.to(device, non_blocking=True))

    def training_step(self, batch: Batch) -> dict[str, Any]:
        loss = self.objective(self.network, self.logits, batch, self.shown)
        return {"loss": loss.total, "terms": loss.terms}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        state = checkpoint["state_dict"]
        for key in [key for key in state if key.startswith("loss.")]:
            state[f"objective.{key}"] = state.pop(key)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["format_version"] = FORMAT_VERSION

    def configure_optimizers(self) -> Any:
        config = self.config
        groups = list(self._parameter_groups())
        optimiser: torch.optim.Optimizer
        if config.optimiser == "sgd":
            optimiser = torch.optim.SGD(groups, momentum=0.9, nesterov=True, fused=True)
        else:
            kind = torch.optim.AdamW if config.optimiser == "adamw" else torch.optim.Adam
            optimiser = kind(groups, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: self._rate_factor(step)
        )
        return [optimiser], [{"scheduler": schedule, "interval": "step"}]

    def _rate_factor(self, step: int) -> float:
        if self.config.schedule == "constant":
            return 1.0
        steps = self.config.steps or 1
        return min((step + 1) / (WARM_UP * steps), (1 + math.cos(math.pi * step / steps)) / 2)

    def _parameter_groups(self) -> Iterator[dict[str, Any]]:
        """Pretrained layers learn more slowly, and biases and norms do not decay."""
        pretrained = {
            parameter
            for chain in self.network.modules()
            if isinstance(chain, Chain)
            for position in chain.pretrained_steps
            for parameter in chain.steps[position].parameters()
        }
        groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
        for parameter in self.parameters():
            if parameter.requires_grad:
                groups.setdefault((parameter in pretrained, parameter.ndim > 1), []).append(
                    parameter
                )
        for (slow, decays), parameters in groups.items():
            yield {
                "params": parameters,
                "lr": self.config.rate * (self.config.pretrained_rate if slow else 1),
                "weight_decay": self.config.weight_decay * decays,
            }

    def _frozen(self) -> list[Chain]:
        return [self.network.body.encoders.chain(name) for name in self.config.freeze]

    def _with_dropout(self, batch: Batch) -> Batch:
        """In some crops, replace one modality by its mean. Every crop keeps the others."""
        if len(batch.inputs) > 1 and self.config.modality_dropout:
            count = len(batch.labels)
            dropped = torch.rand(count) < self.config.modality_dropout
            which = torch.randint(len(batch.inputs), (count,))
            for index, (name, values) in enumerate(batch.inputs.items()):
                hidden = dropped & (which == index)
                values[hidden] = self.network.mean_input(name).to(values.dtype)
                self.shown[name] = (~hidden).nonzero()[:, 0]
        return batch
