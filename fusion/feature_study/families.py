"""Which families describe which modality."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from registry import FusionError, Modality
from registry.catalogue import FEATURES
from registry.feature import Column, Extractor

NOT_IN_THE_PAPER = ("histogram",)


def extractors_for(
    modalities: Mapping[str, Modality], names: Sequence[str]
) -> dict[str, Extractor]:
    """Spectral families go to cubes and the others to pictures. Without names, all of them."""
    chosen = dict.fromkeys(names or (n for n in FEATURES.all() if n not in NOT_IN_THE_PAPER))
    plugins = [FEATURES[name] for name in chosen]
    extractors = {}
    for name, modality in modalities.items():
        own = [
            p
            for p in plugins
            if (getattr(p.factory, "kind", "") != "spectral") == modality.is_picture
        ]
        if own:
            extractors[name] = Extractor(modality, [(plugin, {}) for plugin in own])

    used = {column.family for column in columns_of(extractors)}
    for name in set(names) - used:
        raise FusionError(
            f"The store has no modality that suits the feature {name!r}. Leave it out."
        )
    return extractors


def columns_of(extractors: Mapping[str, Extractor]) -> list[Column]:
    """With several modalities, each column's name starts with its own."""
    return [
        replace(column, name=f"{name}.{column.name}") if len(extractors) > 1 else column
        for name, extractor in extractors.items()
        for column in extractor.columns
    ]
