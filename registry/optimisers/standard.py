"""The usual optimisers, fused where the run allows it. Rates and decays come with the groups."""

from typing import Any

from torch import optim

from registry import register_optimiser

Groups = list[dict[str, Any]]
Betas = tuple[float, float]


@register_optimiser("adamw")
def adamw(
    groups: Groups,
    betas: Betas = (0.9, 0.999),
    eps: float = 1e-8,
    amsgrad: bool = False,
    may_fuse: bool = False,
) -> optim.Optimizer:
    """Adam with weight decay that is kept apart from the gradient (Loshchilov and Hutter, 2019)."""
    return optim.AdamW(groups, betas=betas, eps=eps, amsgrad=amsgrad, fused=may_fuse or None)


@register_optimiser("adam")
def adam(
    groups: Groups,
    betas: Betas = (0.9, 0.999),
    eps: float = 1e-8,
    amsgrad: bool = False,
    may_fuse: bool = False,
) -> optim.Optimizer:
    """Adam, whose weight decay is added to the gradient (Kingma and Ba, 2015)."""
    return optim.Adam(groups, betas=betas, eps=eps, amsgrad=amsgrad, fused=may_fuse or None)


@register_optimiser("sgd")
def sgd(
    groups: Groups,
    momentum: float = 0.9,
    dampening: float = 0.0,
    nesterov: bool = True,
    may_fuse: bool = False,
) -> optim.Optimizer:
    """Stochastic gradient descent, with Nesterov momentum unless the options turn it off."""
    return optim.SGD(
        groups,
        momentum=momentum,
        dampening=dampening,
        nesterov=nesterov and momentum > 0,
        fused=may_fuse or None,
    )
