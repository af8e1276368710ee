import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fusion.io.boxes import Boxes
from fusion.tasks.detect.task import Detect
from fusion.tasks.metrics import SampleMetrics
from registry import UNLABELLED
from tests.tasks.scoring import score

CLASSES = ["a", "b", "c", "absent"]


def board(random, count):
    """True boxes, and predictions that miss some, repeat some and tie in their scores."""
    starts = random.uniform(0, 40 * count**0.5, (count, 2))
    truth = Boxes(
        np.hstack([starts, starts + random.uniform(10, 40, (count, 2))]),
        random.integers(3, size=count),
    )
    copied = truth[random.integers(max(count, 1), size=count * 3 // 2)]
    labels = np.where(random.random(len(copied)) < 0.2, random.integers(4), copied.labels)
    corners = copied.corners + random.uniform(-4, 4, copied.corners.shape)
    return Boxes(corners, labels, random.uniform(0.1, 1, len(copied)).round(2)), truth


def scores_of(pairs, threshold=0.5):
    task = Detect(CLASSES, chosen={"threshold": threshold})
    return score(task, pairs)


def coco(boards):
    annotations = []
    for image, boxes in enumerate(boards):
        for index, (x1, y1, x2, y2, label) in enumerate(np.c_[boxes.corners, boxes.labels]):
            facts = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": 1, "image_id": image}
            facts["score"] = None if boxes.scores is None else boxes.scores[index]
            is_crowd = label == UNLABELLED
            for category in range(4) if is_crowd else [int(label)]:
                number = len(annotations) + 1
                annotations.append(
                    facts | {"id": number, "category_id": category, "iscrowd": is_crowd}
                )
    made = COCO()
    made.dataset = {
        "images": [{"id": image} for image in range(len(boards))],
        "categories": [{"id": label} for label in range(4)],
        "annotations": annotations,
    }
    made.createIndex()
    return made


def coco_evaluation(pairs):
    found, truth = zip(*pairs, strict=True)
    evaluation = COCOeval(coco(truth), coco(found), "bbox")
    evaluation.params.maxDets, evaluation.params.areaRng = [10_000], [[0, 1e10]]
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation


@pytest.mark.parametrize("seed", range(6))
def test_average_precision_is_pycocotools(seed):
    random = np.random.default_rng(seed)
    pairs = [board(random, count) for count in (0, 3, 20, 40, 330 if seed == 0 else 1)]
    pairs[2][1].labels[:2] = UNLABELLED
    pairs.append((pairs[1][0], pairs[0][1]))
    expected = coco_evaluation(pairs).eval["precision"][:, :, :3, 0, 0]

    scores = scores_of(pairs)
    assert scores.map == pytest.approx(expected.mean())
    assert scores.map50 == pytest.approx(expected[0].mean())
    assert scores.map75 == pytest.approx(expected[5].mean())
    assert scores.per_class["b"].ap == pytest.approx(expected[..., 1].mean())
    assert scores.per_class["absent"].ap is None and scores.undefined_classes == ["absent"]


def test_precision_and_recall_count_the_boxes_that_reach_the_threshold():
    found, truth = board(np.random.default_rng(0), 60)
    images = coco_evaluation([(found[found.scores >= 0.5], truth)]).evalImgs
    hits = [image["dtMatches"][0] > 0 for image in images if image]
    scores = scores_of([(found, truth)])
    assert scores.precision == pytest.approx(np.concatenate(hits).mean())
    assert scores.recall == pytest.approx(np.concatenate(hits).sum() / 60)
    assert scores.per_class["a"].recall == pytest.approx(hits[0].sum() / truth.counts(4)[0])


def test_no_other_threshold_has_a_better_f1():
    pairs = [board(np.random.default_rng(1), 30)]
    chosen = scores_of(pairs).choices()["threshold"]
    best = max(scores_of(pairs, threshold).f1 for threshold in np.arange(0.105, 1, 0.01))
    assert scores_of(pairs, chosen).f1 == pytest.approx(best)


@pytest.mark.parametrize("name", ["map", "map75", "f1"])
def test_resampling_is_scoring_the_chosen_boards(name):
    random = np.random.default_rng(2)
    pairs = [board(random, count) for count in (12, 0, 25)]
    for found, _ in pairs:  # Among equal scores the order of the copies would matter.
        found.scores[:] = random.random(len(found))
    counts = np.array([[1, 1, 1], [0, 1, 1], [2, 0, 1], [0, 1, 0]])
    found = SampleMetrics(Detect(CLASSES)).resampled(scores_of(pairs), name, "012", counts)
    chosen = [pairs, pairs[1:], [pairs[0], pairs[0], pairs[2]]]
    assert found[:3] == pytest.approx([getattr(scores_of(own), name) for own in chosen])
    assert np.isnan(found[3])


def test_deeppcbs_metric_pools_the_classes_at_a_third():
    truth = Boxes.from_rows([[0, 0, 10, 10, 0], [20, 0, 30, 10, 1], [40, 0, 50, 10, 1]])
    corners = np.array([[0, 0, 10, 4], [20, 0, 30, 10], [20, 0, 30, 10]], float)
    scores = scores_of([(Boxes(corners, np.array([0, 0, 1]), np.array([0.9, 0.8, 0.7])), truth)])
    assert scores.pooled_ap33 == pytest.approx((1 + 2 / 3) / 3)
    assert (scores.f1_33, scores.f1) == pytest.approx((2 / 3, 1 / 3))
