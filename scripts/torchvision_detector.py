"""The off-the-shelf yardstick for `detect`: torchvision's Faster R-CNN on a pretrained ResNet-18.

    python scripts/torchvision_detector.py components.h5 peer.pt --seconds 180

It gets the recipe's class-balanced crops and augmentation, bfloat16, a pyramid narrow enough for a
CPU, anchors that suit small parts, and no cap that a crowded board would reach. The same code
scores it. If the weights file exists, it is only scored.
"""

import argparse
import math
import time
from pathlib import Path

import numpy as np
import timm
import torch
from torchvision.models import resnet18
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.ops import FrozenBatchNorm2d

import fusion
from fusion.data.tensors import as_tensor
from fusion.io.boxes import Boxes
from fusion.model.hardware import choose_hardware
from fusion.tasks.detect.crops import BoxCrops
from fusion.tasks.metrics import SampleMetrics
from fusion.training.parts import augmentations_of
from fusion.training.plan import plan_run

SETTINGS = {"train.crop": 256, "train.batch": 3, "train.steps": 1, "data.reductions": [1, 2]}
PRETRAINED_RATE = 0.25
MOST_BOXES = 500


class PlainBoxes(BoxCrops):
    def labels(self, board, matrix, sources):
        boxes, _ = self.boxes_in(board, matrix)
        seen = boxes.clipped(self.shape)
        rows = seen[(seen.areas > 0.4 * boxes.areas) & (seen.sizes.min(1) > 2)].labelled().rows()
        return np.pad(rows[:MOST_BOXES], ((0, max(MOST_BOXES - len(rows), 0)), (0, 0)))


def detector(classes):
    backbone = resnet18(norm_layer=FrozenBatchNorm2d)
    backbone.load_state_dict(timm.create_model("resnet18.tv_in1k", pretrained=True).state_dict())
    backbone.conv1.requires_grad_(False)
    layers = {f"layer{index + 1}": str(index) for index in range(4)}
    model = FasterRCNN(
        BackboneWithFPN(backbone, layers, [64, 128, 256, 512], 64),
        classes + 1,
        rpn_anchor_generator=AnchorGenerator(
            ((18,), (36,), (72,), (144,), (288,)), ((0.4, 1, 2.5),) * 5
        ),
        rpn_pre_nms_top_n_train=300,
        rpn_post_nms_top_n_train=300,
        rpn_pre_nms_top_n_test=3000,
        rpn_post_nms_top_n_test=2000,
        box_batch_size_per_image=64,
        box_score_thresh=0.01,
        box_detections_per_img=2000,
    )
    model.transform.resize = lambda image, target: (image, target)
    return model.to(memory_format=torch.channels_last)


def train(model, plan, seconds, peak_rate):
    geometry, augment = augmentations_of(plan)
    crops = PlainBoxes(plan.selection(), plan.recipe, geometry, None)
    groups = [
        {"params": [p for n, p in model.named_parameters() if (".body." in n) == is_body]}
        for is_body in (True, False)
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)

    step, start = 0, time.process_time()
    while (done := (time.process_time() - start) / seconds) < 1:
        rate = peak_rate * min(done / 0.05, (1 + math.cos(math.pi * done)) / 2)
        optimiser.param_groups[0]["lr"] = rate * PRETRAINED_RATE
        optimiser.param_groups[1]["lr"] = rate
        inputs, padded = augment(crops[step].real())
        tables = [rows[rows[:, 2] > 0] for rows in padded]
        targets = [{"boxes": rows[:, :4], "labels": rows[:, 4].long() + 1} for rows in tables]
        with choose_hardware("cpu").autocast():
            loss = sum(model([*inputs["rgb"]], targets).values())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        step += 1
    print(f"Trained for {step} steps in {seconds} s.")


@torch.inference_mode()
def boxes_of(model, view):
    pixels = view.read(*(slice(0, side) for side in view.shape)).values["rgb"]
    images, _ = model.transform([as_tensor(pixels[None])[0] / 255])
    # In bfloat16 the coordinates of a whole board would be rounded to several pixels.
    with choose_hardware("cpu").autocast():
        features = model.backbone(images.tensors.contiguous(memory_format=torch.channels_last))
    features = {name: values.float() for name, values in features.items()}
    proposals, _ = model.rpn(images, features)
    (found,), _ = model.roi_heads(features, proposals, images.image_sizes)
    return Boxes(found["boxes"].numpy(), found["labels"].numpy() - 1, found["scores"].numpy())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("store")
    parser.add_argument("weights", type=Path)
    parser.add_argument("--seconds", type=float, default=180, help="Of processor time.")
    parser.add_argument("--rate", type=float, default=6e-4)
    parser.add_argument("--split", default="test", help="Or `none`, to train only.")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    plan = plan_run(fusion.load_recipe("detect", SETTINGS), fusion.Store(arguments.store))
    task, selection = plan.record.task, plan.selection()
    model = detector(len(task.classes))
    if not arguments.weights.exists():
        train(model.train(), plan, arguments.seconds, arguments.rate)
        torch.save(model.state_dict(), arguments.weights)
    model.load_state_dict(torch.load(arguments.weights, weights_only=True))
    if arguments.split == "none":
        return

    boards, start = selection.boards(arguments.split), time.perf_counter()
    found = {board: boxes_of(model.eval(), selection.view(board)) for board in boards}
    seconds = (time.perf_counter() - start) / len(boards)
    metrics = SampleMetrics(task)
    for board in boards:
        metrics.update(board, found[board], task.truth(selection, board))
    scores = metrics.compute()
    print(f"mAP50 {scores.map50:.3f}, mAP50:95 {scores.map:.3f}, {seconds:.2f} s a board")


if __name__ == "__main__":
    main()
