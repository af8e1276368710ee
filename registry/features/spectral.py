"""Features of a cube's spectra."""

import numpy as np

from registry import Feature, Modality, Windows, register_feature
from registry.features.stacks import ratio

RANGES = 16


def _band_names(modality: Modality, bands: np.ndarray) -> list[str]:
    if modality.wavelengths is None:
        return [f"band{band}" for band in bands]
    return [f"band{band}_{modality.wavelengths[band]:.0f}nm" for band in bands]


@register_feature("spectrum")
class Spectrum(Feature):
    """The mean of each band. On one pixel, that is its spectrum."""

    kind = "spectral"

    def __init__(self, modality: Modality) -> None:
        self.names = _band_names(modality, np.arange(modality.channels))

    def __call__(self, windows: Windows) -> np.ndarray:
        return windows.values.mean((1, 2))


@register_feature("spectral_shape")
class SpectralShape(Feature):
    """The mean spectrum's form in 16 ranges whatever the light, and how far pixels stray."""

    kind = "spectral"

    def __init__(self, modality: Modality) -> None:
        ranges = np.array_split(np.arange(modality.channels), min(RANGES, modality.channels))
        self.starts = np.array([bands[0] for bands in ranges])
        self.widths = np.array([len(bands) for bands in ranges])
        middles = _band_names(modality, self.starts + self.widths // 2)
        self.names = [*middles, "brightness", "depth", "brightness_std", "angle"]

    def __call__(self, windows: Windows) -> np.ndarray:
        spectra = windows.values.reshape(len(windows), -1, windows.values.shape[3])
        mean = spectra.mean(1, dtype=float)
        brightness, depth = mean.mean(1, keepdims=True), mean.std(1, keepdims=True)
        form = np.add.reduceat(ratio(mean - brightness, depth), self.starts, 1) / self.widths

        lengths = np.linalg.norm(spectra, axis=2) * np.linalg.norm(mean, axis=1, keepdims=True)
        cosines = ratio(np.vecdot(spectra, mean[:, None]), lengths, otherwise=1)
        angle = np.arccos(cosines.clip(-1, 1)).mean(1)
        return np.column_stack([form, brightness, depth, spectra.mean(2).std(1), angle])
