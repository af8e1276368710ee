import numpy as np
import pytest
import torch
from torchvision import ops

import fusion
from fusion.io.boxes import Boxes
from fusion.tasks.detect.box_coder import BoxCoder, Target, fitted_anchors
from fusion.tasks.detect.loss import _overlaps
from fusion.tasks.detect.postprocessing import SAME_OBJECT, Candidates, merged
from fusion.tasks.detect.task import Detect
from fusion.tasks.outputs import Strip
from registry import UNLABELLED

ANCHORS = [[side * ratio, side / ratio] for side in (10, 30, 80) for ratio in (0.7, 1, 1.4)]
TRUTH = Boxes.from_rows(
    [[3, 4, 12, 20, 0], [13, 4, 22, 20, 1], [40, 30, 130, 95, 2], [60, 50, 75, 60, 0]]
)


def perfect_logits(slots, boxes, shape):
    """What a network would say that had learned the targets exactly."""
    targets = slots.targets(boxes, np.ones([-(-side // slots.cell) for side in shape], bool))
    peak = targets[..., Target.PEAK, None].clip(1e-6, 0.99)
    classes = 20.0 * (targets[..., Target.LABEL, None] == np.arange(3))
    logits = np.concatenate([classes, np.log(peak / (1 - peak)), targets[..., Target.X :]], -1)
    return np.moveaxis(logits.reshape(*logits.shape[:2], -1), 2, 0).astype(np.float32)


@pytest.mark.parametrize("anchors", [None, ANCHORS])
@pytest.mark.parametrize("cut", [0, 13])
def test_targets_decode_to_their_boxes(anchors, cut):
    task = Detect(
        "abc", fusion.load_recipe("detect", {"model.anchors": anchors, "train.crop": None})
    )
    logits, valid = (
        perfect_logits(BoxCoder.of(anchors, 4), TRUTH, (101, 133)),
        np.ones((101, 133), bool),
    )
    strips = [Strip(logits[:, :cut], valid[: 4 * cut], 4)] * bool(cut)
    found = task.decide([*strips, Strip(logits[:, cut:], valid[4 * cut :], 4)])
    found = found[found.scores >= task.threshold]
    order = np.argsort(found.corners[:, 0])
    assert found[order].rows() == pytest.approx(TRUTH.rows(), abs=0.2)


def test_a_box_too_large_for_a_crop_is_taken_from_the_reduced_board():
    recipe = fusion.load_recipe("detect", {"train.crop": 64, "data.reductions": [1, 4]})
    task, slots, shape = Detect("abc", recipe), BoxCoder.of(None, 2), (104, 136)
    misjudged = Boxes(TRUTH.corners + np.outer(TRUTH.labels == 2, [0, 0, -20, 0]), TRUTH.labels)
    small = Boxes(TRUTH.corners[2:3] / 4, TRUTH.labels[2:3])
    strips = [
        Strip(perfect_logits(slots, misjudged, shape), np.ones(shape, bool), 2),
        Strip(perfect_logits(slots, small, (26, 34)), np.ones((26, 34), bool), 2, 4),
    ]
    found = task.decide(strips)
    found = found[found.scores >= task.threshold]
    assert found[np.argsort(found.corners[:, 0])].rows() == pytest.approx(TRUTH.rows(), abs=0.2)


def test_each_box_has_one_share_and_cells_that_do_not_count_have_no_class():
    counts = np.ones((26, 34), bool)
    counts[:, -1] = False
    targets = BoxCoder.of(ANCHORS, 4).targets(TRUTH, counts)
    assert targets[..., Target.SHARE].sum() == pytest.approx(len(TRUTH))
    assert not targets[:, -1, :, Target.COUNTS].any()
    assert (targets[targets[..., Target.COUNTS] == 0][:, Target.LABEL] == UNLABELLED).all()


@pytest.mark.parametrize("seed", range(4))
def test_suppression_keeps_what_torchvision_keeps(seed):
    random = np.random.default_rng(seed)
    starts = random.uniform(0, 100, (400, 2))
    corners = np.hstack([starts, starts + np.exp(random.uniform(1, 5, (400, 2)))])
    objectness = random.random(400)
    kept = ops.nms(torch.tensor(corners), torch.tensor(objectness), SAME_OBJECT)
    found = merged(Candidates(corners, objectness, np.ones((400, 1))))
    assert len(kept) < 400 and found.objectness.tolist() == objectness[kept].tolist()


def test_the_box_loss_is_torchvisions_generalised_iou():
    first, second = torch.randn(2, 50, 4, generator=torch.Generator().manual_seed(0))
    corners = [
        ops.box_convert(torch.cat([one[:, :2], one[:, 2:].exp()], 1), "cxcywh", "xyxy")
        for one in (first, second)
    ]
    expected = ops.generalized_box_iou(*corners).diagonal()
    assert torch.allclose(_overlaps(first, second)[1], expected, atol=1e-5)


def test_anchors_are_the_clusters_of_sizes_smallest_first():
    sizes = np.repeat([[50, 90], [4, 8], [20, 10]], 30, 0)
    noisy = sizes * np.random.default_rng(0).uniform(0.97, 1.03, sizes.shape)
    expected = np.array([[4, 8], [20, 10], [50, 90]])
    assert np.array(fitted_anchors(noisy, 3)) == pytest.approx(expected, rel=0.03)
    assert len(fitted_anchors(sizes, 9)) == 9
