"""The loss of boxes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fusion.io.boxes import overlap_and_union
from fusion.tasks.detect.box_coder import BOX_CHANNELS, LARGEST_LOG, Target
from fusion.tasks.losses import SummedLoss

BOX_WEIGHT = 2.0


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
            objectness = found[..., -BOX_CHANNELS]
            entropy = functional.binary_cross_entropy_with_logits(
                objectness, peak, reduction="none"
            )
            focus = (objectness.sigmoid() - peak).square() * targets[..., Target.COUNTS]

            terms = {
                "objectness": (entropy * focus).sum() / objects,
                "box": BOX_WEIGHT * box / objects,
            }
            if not len(near):
                return terms | dict.fromkeys(self.class_loss.names, box.detach())
            classes = near[:, :-BOX_CHANNELS].T[None, :, :, None]
            return terms | self.class_loss(classes, wanted[None, :, Target.LABEL, None].long())


def _overlaps(found: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of (n, 4) boxes in a slot's own units, which change neither."""
    first, second = _corners(found), _corners(wanted)
    shared, union = overlap_and_union(first, second)
    hull = (first[:, 2:].maximum(second[:, 2:]) - first[:, :2].minimum(second[:, :2])).prod(1)
    return shared / union, shared / union - (hull - union) / hull


def _corners(coded: Tensor) -> Tensor:
    halves = coded[:, 2:].clamp(-LARGEST_LOG, LARGEST_LOG).exp() / 2
    return torch.hstack([coded[:, :2] - halves, coded[:, :2] + halves])
