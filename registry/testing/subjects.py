"""What every check shares: made-up inputs, and the plug-in under test."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from registry.catalogue import (
    Catalogue,
)
from registry.contract import Level, Modality
from registry.errors import FusionError
from registry.plugin import Plugin

PHOTO = Modality("rgb", 3, scale=2)
CUBE = Modality("hsi", 30, tuple(np.linspace(400.0, 1000.0, 30).tolist()))

Subject = str | Callable[..., Any]


def plugin_of(subject: Subject, catalogue: Catalogue) -> Plugin:
    if isinstance(subject, str):
        return catalogue[subject]
    return Plugin(catalogue.kind, subject.__name__, subject)


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except FusionError as error:
        raise AssertionError(str(error)) from error


def random_map(level: Level, count: int, size: tuple[int, int]) -> Tensor:
    rows, columns = (int(side / level.stride) for side in size)
    return torch.rand(count, rows, columns, level.channels).permute(0, 3, 1, 2)
