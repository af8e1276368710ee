"""How much of the gap between one modality and a fused teacher does distillation close?

    python scripts/benchmark_distil.py STORE OUT MODALITY [KEY=VALUE ...]

It trains `fused`, the modality alone, and the modality alone with `fused` as its teacher, all with
the same overrides. The interval is from resampling the scored samples or regions, for one seed.
"""

import sys
from pathlib import Path

import numpy as np

import fusion
from fusion.tasks.metrics import SampleMetrics

RESAMPLES = 2000


def gain_interval(student, alone, split):
    task, samples = student.record.task, list(student.scores(split).per_board)
    evenly = np.full(len(samples), 1 / len(samples))
    counts = np.random.default_rng(0).multinomial(len(samples), evenly, RESAMPLES)
    better, worse = (
        SampleMetrics(task).resampled(run.scores(split), task.headline, samples, counts)
        for run in (student, alone)
    )
    return np.nanpercentile(better - worse, [2.5, 97.5])


def main():
    store, out, modality, *overrides = sys.argv[1:]
    teacher = fusion.train("fused", store, Path(out, "teacher"), overrides)
    others = [name for name in teacher.record.modalities if name != modality]
    single = [*(f"model.encoders.{name}=null" for name in others), "data.paired=true"]
    recipe = teacher.folder / "config.yaml"
    alone = fusion.train(recipe, store, Path(out, f"{modality}-alone"), single)
    taught = [*single, f"train.teacher={teacher.folder}"]
    student = fusion.train(recipe, store, Path(out, f"{modality}-student"), taught)

    headline = teacher.record.task.headline
    print("| split | teacher | camera missing | alone | student | gain, 95% | gap closed |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for split in ("val", "test"):
        top, base, found = (
            getattr(run.scores(split), headline) for run in (teacher, alone, student)
        )
        missing = getattr(fusion.evaluate(teacher, split=split, without=others), headline)
        low, high = gain_interval(student, alone, split)
        print(
            f"| {split} | {top:.3f} | {missing:.3f} | {base:.3f} | {found:.3f} "
            f"| {low:+.3f} to {high:+.3f} | {(found - base) / (top - base):.0%} |"
        )


if __name__ == "__main__":
    main()
