"""The usual schedules, each a factor on the rate that depends on the step alone."""

import math

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from registry import FusionError, register_schedule


def _rising(step: int, steps: int, warm_up: float) -> float:
    if not 0 <= warm_up <= 1:
        raise FusionError(f"warm_up is a share of the run, from 0 to 1, but is {warm_up}.")
    return (step + 1) / (warm_up * steps) if warm_up else 1.0


@register_schedule("cosine")
def cosine(optimiser: Optimizer, steps: int, warm_up: float = 0.05) -> LambdaLR:
    """The rate rises over the first `warm_up` of the run, and falls to 0 along half a cosine."""

    def factor(step: int) -> float:
        return min(_rising(step, steps, warm_up), (1 + math.cos(math.pi * step / steps)) / 2)

    return LambdaLR(optimiser, factor)


@register_schedule("poly")
def poly(optimiser: Optimizer, steps: int, power: float = 0.9, warm_up: float = 0.0) -> LambdaLR:
    """The rate falls as the share of the run that is left, to a `power`, as in DeepLab."""

    def factor(step: int) -> float:
        return min(_rising(step, steps, warm_up), (1 - step / steps) ** power)

    return LambdaLR(optimiser, factor)


@register_schedule("constant")
def constant(optimiser: Optimizer, steps: int, warm_up: float = 0.0) -> LambdaLR:
    """The rate stays as it is, after rising over the first `warm_up` of the run."""
    return LambdaLR(optimiser, lambda step: min(_rising(step, steps, warm_up), 1.0))
