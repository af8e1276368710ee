"""The latest values of the training loss and its terms, which are logged as running means."""

from collections import deque
from collections.abc import Mapping
from statistics import mean

import torch
from torch import Tensor, distributed


class Curves:
    """A mean always covers a full window, so the last point of a curve is as calm as the others.

    Values stay on their device until a mean is asked for.

    Args:
        longest: The most batches that a mean will be asked to cover.
    """

    def __init__(self, longest: int) -> None:
        self.longest = longest
        self._values: dict[str, deque[Tensor]] = {}

    def add(self, values: Mapping[str, Tensor]) -> None:
        """Note one batch's values, by name."""
        for name, value in values.items():
            self._values.setdefault(name, deque(maxlen=self.longest)).append(value.detach())

    def means(self, batches: int) -> dict[str, float]:
        """Each name's mean over its last `batches` values, and over all processes of the run."""
        windows = {name: torch.stack([*own][-batches:]) for name, own in self._values.items()}
        means = {name: float(window.mean()) for name, window in windows.items()}
        if not distributed.is_initialized():
            return means
        shares = [means] * distributed.get_world_size()
        distributed.all_gather_object(shares, means)
        return {name: mean(one[name] for one in shares if name in one) for name in means}

    def state_dict(self) -> dict[str, Tensor]:
        return {name: torch.stack([*own]) for name, own in self._values.items()}

    def load_state_dict(self, state: Mapping[str, Tensor], device: torch.device) -> None:
        self._values = {name: deque(own.to(device), self.longest) for name, own in state.items()}
