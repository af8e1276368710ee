"""What the rules that fit a recipe know of a store, and what they answer with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from fusion.store.reader import StoredModality


@dataclass(frozen=True)
class Facts:
    """Measurements of the training samples. They are the same whichever inputs a recipe takes.

    Attributes:
        modalities: Every modality of the store.
        samples: How many samples train.
        validation_samples: How many validate.
        side: The shorter side of a usual sample, in frame pixels.
        pixels: The frame pixels of all of them.
        labelled: How many of those have a label.
        object_size: How many frame pixels a usual labelled object is across, if that is known.
        is_upright: Whether the samples have a top and a bottom, as views of a street do.
        is_scene: Whether the samples are one large scene.
        field_size: On one scene, how many pixels lie between changes of class, even if the labels
            are scattered.
    """

    modalities: Mapping[str, StoredModality]
    samples: int
    validation_samples: int
    side: int
    pixels: int
    labelled: int
    object_size: float | None
    is_upright: bool
    is_scene: bool = False
    field_size: float = float("inf")


class Choice(NamedTuple):
    """Values by dotted key, and the fact that they follow from."""

    settings: dict[str, Any]
    reason: str
