"""A recipe's registered losses as one, and the loss of boxes around them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fusion.recipe.schema import Spec
from fusion.tasks.detect.box_coder import BOX_CHANNELS, LARGEST_LOG, Target
from registry.catalogue import LOSSES

BOX_WEIGHT = 2.0


class SummedLoss(nn.ModuleList):
    def __init__(self, specs: Sequence[Spec], counts: Sequence[int]) -> None:
        super().__init__(LOSSES[spec.name].build(counts, spec.options) for spec in specs)
        self.names = [spec.name for spec in specs]

    def forward(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        terms: dict[str, Tensor] = {}
        with torch.autocast(logits.device.type, enabled=False):
            logits = logits.float().contiguous()
            for name, loss in zip(self.names, self, strict=True):
                terms[name] = terms.get(name, 0) + loss(logits, labels)
        return terms


class StandardLoss(nn.Module):
    """How far each channel is from a mean of 0 and a deviation of 1. It needs no labels."""

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        deviation, mean = torch.std_mean(logits.float(), (0, 2, 3))
        return (mean.square() + (deviation - 1).square()).mean()


class BoxLoss(nn.Module):
    """Whether there is an object, its box, and its class, each summed over the objects.

    The first is quality focal loss (Li et al., 2020) towards a peak that is lower for a poor box,
    the second generalised IoU (Rezatofighi et al., 2019), and the third the recipe's own losses.
    """

    def __init__(self, class_loss: SummedLoss) -> None:
        super().__init__()
        self.class_loss = class_loss

    def forward(self, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """`targets` are (b, rows, columns, slots, fields of `Target`)."""
        with torch.autocast(logits.device.type, enabled=False):
            found = logits.movedim(1, 3).float().unflatten(3, (targets.shape[3], -1))
            is_near = targets[..., Target.SHARE] > 0
            near, wanted = found[is_near], targets[is_near]
            objects = wanted[:, Target.SHARE].sum().clamp(min=1)

            iou, generalised = _overlaps(near[:, -4:], wanted[:, Target.X :])
            box = ((1 - generalised) * wanted[:, Target.SHARE]).sum()

            peak = targets[..., Target.PEAK].clone()
            peak[is_near] *= (1 + iou.detach()) / 2
            belief = found[..., -BOX_CHANNELS]
            surprise = functional.binary_cross_entropy_with_logits(belief, peak, reduction="none")
            focus = (belief.sigmoid() - peak).square() * targets[..., Target.COUNTS]

            terms = {
                "objectness": (surprise * focus).sum() / objects,
                "box": BOX_WEIGHT * box / objects,
            }
            if not len(near):
                return terms | dict.fromkeys(self.class_loss.names, box.detach())
            classes = near[:, :-BOX_CHANNELS].T[None, :, :, None]
            return terms | self.class_loss(classes, wanted[None, :, Target.LABEL, None].long())


def _overlaps(found: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of (n, 4) boxes in a slot's own units, which change neither."""
    sizes = [one[:, 2:].clamp(-LARGEST_LOG, LARGEST_LOG).exp() for one in (found, wanted)]
    starts = [one[:, :2] - size / 2 for one, size in zip((found, wanted), sizes, strict=True)]
    ends = [start + size for start, size in zip(starts, sizes, strict=True)]
    shared = (torch.minimum(*ends) - torch.maximum(*starts)).clamp(min=0).prod(1)
    union = sizes[0].prod(1) + sizes[1].prod(1) - shared
    hull = (torch.maximum(*ends) - torch.minimum(*starts)).prod(1)
    return shared / union, shared / union - (hull - union) / hull
