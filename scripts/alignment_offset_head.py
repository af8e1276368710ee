"""What a shift of one modality costs the `offset` head, beside the recipe's own head.

python scripts/alignment_offset_head.py STORE.h5 --work DIR [KEY=VALUE ...]

Both train on the store as it is. Each is then scored with the modality that is not the frame
shifted by another amount for every sample, drawn evenly within 4 px along each axis.
"""

import zlib
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import fusion
from fusion.inference.restoring import restore
from fusion.study.disturbances import Disturbed, Place
from fusion.training.evaluate import selection_for

MOST = 4


def main(
    store: Path,
    work: Annotated[Path, typer.Option()],
    overrides: Annotated[list[str] | None, typer.Argument()] = None,
    heads: str = "base,offset",
    split: str = "test",
    draws: int = 2,
) -> None:
    for head in heads.split(","):
        settings = [*(overrides or ()), *([] if head == "base" else [f"model.fusion={head}"])]
        run = fusion.train("fused", store, work / f"{store.stem}-{head}", overrides=settings)
        clean, *shifted = (score(run, split, draw) for draw in (None, *range(draws)))
        print(
            f"{store.stem}, {head}: {clean:.4f} as it is, {np.mean(shifted):.4f} shifted, "
            f"a loss of {clean - np.mean(shifted):.4f}",
            flush=True,
        )


def score(run: fusion.Run, split: str, draw: int | None) -> float:
    model, selection = restore(run), selection_for(run, None, split)
    moving = next(name for name in selection.modalities if name != selection.grid)

    def shift(place: Place, values: np.ndarray) -> np.ndarray:
        if draw is None:
            return values
        random = np.random.default_rng([draw, zlib.crc32(place.sample.encode())])
        return place.taken_from(place.view, *random.integers(-MOST, MOST + 1, 2).tolist())

    def view_of(sample: str) -> Disturbed:
        return Disturbed(selection.view(sample), sample, moving, shift)

    (scores,) = model.score(selection, selection.boards(split), view_of=view_of)
    return scores.figures()[model.task.headline]


if __name__ == "__main__":
    typer.run(main)
