"""A network with its task and tiling: from a scene to labels. Scoring and prediction share it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fusion.data.tensors import as_tensor, real_values
from fusion.data.view import View, nearest
from fusion.inference.tiling import Strip, strips
from fusion.model.hardware import Hardware
from fusion.model.network import Network
from fusion.recipe.schema import PredictConfig
from fusion.store.scene import Window
from fusion.tasks.segment import Segment
from registry.pyramid import resized


@dataclass(frozen=True)
class Labeller:
    network: Network
    task: Segment
    tiling: PredictConfig
    hardware: Hardware

    def labels(self, view: View) -> np.ndarray:
        return np.concatenate([self.task.decide(s.logits, s.valid) for s in self.strips(view)])

    @torch.inference_mode()
    def strips(self, view: View, flip: bool = False) -> Iterator[Strip]:
        """Logits from top to bottom, on the scene's own grid even if the view resizes it."""
        run = partial(self._logits, gains=view.gains)
        if view.shape == view.scene.shape:
            yield from strips(run, view, self.tiling.tile, self.tiling.overlap, self.network.stride)
            return
        window = view.read(slice(0, view.shape[0]), slice(0, view.shape[1]))
        logits = resized(run(window)[None], view.scene.shape)[0]
        yield Strip(logits, nearest(window.valid, view.scene.shape))

    def _logits(self, window: Window, gains: Mapping[str, float]) -> Tensor:
        inputs = {
            name: real_values(as_tensor(values[None]).to(self.hardware.device), gains[name])
            for name, values in window.values.items()
        }
        with self.hardware.autocast():
            return self.network(inputs)[0].float()
