"""How often is a study's verdict wrong, and how small a gain does it find? Simulated scores.

    python scripts/verdict_error_rate.py [--studies 4000] [--scene]

No network is trained. Each run is a confusion matrix for each board, drawn from a model in which
boards differ in size and classes, and luck comes from the seed, the board and both together.
For one scene, fields are drawn on a map, luck comes from the field or drifts over the ground, and
the product cuts the map into its regions.
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree
from scipy.special import expit

from fusion.data.regions import regions_of
from fusion.reporting.statistics import estimate
from fusion.tasks.confusion import class_scores
from registry import UNLABELLED

CLASS_SHARES = np.array([0.85, 0.11, 0.02, 0.02])
CLASS_PRESENCE = np.array([1.0, 0.95, 0.6, 0.4])
RECALL_LOGITS = np.array([4.0, 1.0, 0.8, 0.5])
SCENE_SIDE = 144


@dataclass(frozen=True)
class Luck:
    """Standard deviations of the logit of a class's recall."""

    name: str
    seed: float
    board: float
    """How a board suits one variant and not another, in every seed."""
    both: float = 0.15


LUCKS = (
    Luck("mostly seeds", seed=0.25, board=0.05),
    Luck("mostly boards", seed=0.02, board=0.6),
    Luck("both", seed=0.09, board=0.2),
)


def mean_iou(confusion):
    return np.nanmean(class_scores(confusion)["iou"], -1)


def draw_study(random, luck, boards, seeds, shifts):
    """(variants, seeds, boards, true, predicted) counts. `shifts` raises each variant's recalls."""
    classes, variants = len(CLASS_SHARES), len(shifts)
    sizes = 2e5 * random.lognormal(0, 0.8, (boards, 1))
    present = random.random((boards, classes)) < CLASS_PRESENCE
    pixels = sizes * CLASS_SHARES * random.lognormal(0, 0.6, (boards, classes)) * present

    logits = RECALL_LOGITS + np.reshape(shifts, (-1, 1, 1, 1))
    logits = logits + random.normal(0, 0.7, (boards, classes))
    logits = logits + random.normal(0, luck.seed, (variants, seeds, 1, classes))
    logits = logits + random.normal(0, luck.board, (variants, 1, boards, classes))
    logits = logits + random.normal(0, luck.both, (variants, seeds, boards, classes))

    mistaken = CLASS_SHARES * (1 - np.eye(classes))
    mistaken /= mistaken.sum(1, keepdims=True)
    recall = expit(logits)[..., None]
    return pixels[..., None] * (recall * np.eye(classes) + (1 - recall) * mistaken)


def verdicts(study):
    """Every other variant against the first."""
    flat, boards = study.reshape(*study.shape[:3], -1), [*map(str, range(study.shape[2]))]

    def scores(variant, counts):
        return mean_iou((counts @ flat[variant]).reshape(-1, len(counts), *study.shape[3:]))

    return [
        estimate(lambda c, v=variant: scores(v, c) - scores(0, c), boards, len(study) - 1).verdict
        for variant in range(1, len(study))
    ]


def error_rate(luck, boards, seeds, comparisons, studies):
    """The share of studies with any verdict of better or worse, when no variant differs."""
    random = np.random.default_rng(1)
    drawn = (
        draw_study(random, luck, boards, seeds, [0] * (comparisons + 1)) for _ in range(studies)
    )
    return np.mean([bool({"better", "worse"} & set(verdicts(study))) for study in drawn])


def power(luck, boards, seeds, shift, studies):
    random = np.random.default_rng(2)
    drawn = (draw_study(random, luck, boards, seeds, [0, shift]) for _ in range(studies))
    return np.mean([verdicts(study) == ["better"] for study in drawn])


def gain_of(luck, shift):
    """The true gain in mIoU: the same luck with and without the shift, on very many boards."""
    scores = [
        mean_iou(draw_study(np.random.default_rng(3), luck, 2000, 30, [own]).sum(2)).mean()
        for own in (0, shift)
    ]
    return scores[1] - scores[0]


def smallest_gain(luck, boards, seeds, studies):
    low, high = 0.0, 1.28
    for _ in range(7):
        middle = (low + high) / 2
        found = power(luck, boards, seeds, middle, studies) >= 0.8
        low, high = (low, middle) if found else (middle, high)
    return gain_of(luck, high)


def seed_spread(luck):
    study = draw_study(np.random.default_rng(4), luck, 30, 2000, [0])
    return mean_iou(study.sum(2)).std()


def draw_scene(random, fields):
    """The field and the label of each pixel. A third of the fields have no label."""
    places = np.indices((SCENE_SIDE, SCENE_SIDE)).reshape(2, -1).T
    field = KDTree(random.uniform(0, SCENE_SIDE, (fields, 2))).query(places)[1]
    classes = np.where(random.random(fields) < 1 / 3, UNLABELLED, random.integers(8, size=fields))
    return field, classes[field].astype(np.uint8)


def scene_verdict(random, field, labels, units, drift):
    """Two equal variants with three seeds. `drift` is the width of smooth luck, in pixels."""
    if drift:
        noise = random.normal(size=(2, SCENE_SIDE, SCENE_SIDE))
        luck = gaussian_filter(noise, (0, drift, drift), mode="wrap").reshape(2, -1)
        luck *= 2 * np.sqrt(np.pi) * drift
    else:
        luck = random.normal(size=(2, field.max() + 1))[:, field]
    by_run = random.normal(0, 0.15, (2, 3, field.max() + 1)) + random.normal(0, 0.02, (2, 3, 1))
    known = labels != UNLABELLED
    chances = expit(2 + 0.6 * luck[:, None, known] + by_run[..., field[known]])
    is_right = random.random(chances.shape) < chances

    names, unit = np.unique(units[known], return_inverse=True)
    hits = np.array([np.bincount(unit, right) for right in is_right.reshape(6, -1)])
    gains, sizes = hits[3:] - hits[:3], np.bincount(unit)
    return estimate(lambda counts: gains @ counts.T / (counts @ sizes), [*map(str, names)]).verdict


def scene_error_rates(fields, drift, studies):
    """With the product's regions as the evidence, and with blocks of 8 x 8 pixels."""
    random, wrong = np.random.default_rng(5), []
    rows, columns = np.indices((SCENE_SIDE, SCENE_SIDE)) // 8
    for study in range(studies):
        if study % 10 == 0:
            field, labels = draw_scene(random, fields)
            regions = regions_of(labels.reshape(SCENE_SIDE, SCENE_SIDE))
        found = [
            scene_verdict(random, field, labels, units.ravel(), drift)
            for units in (regions, rows * SCENE_SIDE + columns)
        ]
        wrong.append([verdict in ("better", "worse") for verdict in found])
    return np.mean(wrong, axis=0)


def print_scene_table(studies):
    print("Wrong verdicts on one scene, with no true difference\n")
    print("| fields | luck | regions | blocks of 8 px |\n|--:|---|--:|--:|")
    for fields, drift in ((20, 0), (60, 0), (600, 0), (60, 3), (60, 8)):
        luck = f"drifts over {drift} px" if drift else "by field"
        rates = (f"{rate:.1%}" for rate in scene_error_rates(fields, drift, studies))
        print(f"| {fields} | {luck} |", " | ".join(rates), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=4000)
    parser.add_argument("--scene", action="store_true", help="measure one scene, not boards")
    options = parser.parse_args()
    studies = options.studies
    if options.scene:
        print_scene_table(studies)
        return

    print("Wrong verdicts with no true difference\n")
    print("| boards | seeds | comparisons |", " | ".join(luck.name for luck in LUCKS), "|")
    print("|--:" * (3 + len(LUCKS)) + "|")
    for size in ((8, 3, 1), (30, 3, 1), (30, 10, 1), (30, 3, 4)):
        rates = (f"{error_rate(luck, *size, studies):.1%}" for luck in LUCKS)
        print("|", " | ".join([*map(str, size), *rates]), "|", flush=True)

    print("\nThe smallest gain in mIoU found four times in five, with 30 boards\n")
    print("| luck | SD of mIoU over seeds | 3 seeds | 5 seeds |\n|---|--:|--:|--:|")
    for luck in LUCKS:
        gains = (f"{smallest_gain(luck, 30, seeds, studies // 8):.3f}" for seeds in (3, 5))
        print(f"| {luck.name} | {seed_spread(luck):.3f} |", " | ".join(gains), "|", flush=True)


if __name__ == "__main__":
    main()
