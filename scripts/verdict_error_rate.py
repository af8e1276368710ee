"""How often is a study's verdict wrong, and how small a gain does it find? Simulated scores.

    python scripts/verdict_error_rate.py [--studies 4000]

No network is trained. Each run is a confusion matrix for each board, drawn from a model in which
boards differ in size and classes, and luck comes from the seed, the board and both together.
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from fusion.reporting.statistics import estimate
from fusion.tasks.confusion import class_scores

CLASS_SHARES = np.array([0.85, 0.11, 0.02, 0.02])
CLASS_PRESENCE = np.array([1.0, 0.95, 0.6, 0.4])
RECALL_LOGITS = np.array([4.0, 1.0, 0.8, 0.5])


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=4000)
    studies = parser.parse_args().studies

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
