"""Thirteen colour spaces, and the colour histogram."""

from collections.abc import Callable

import cv2
import numpy as np
from skimage import color

from registry import Feature, FusionError, Modality, Windows, register_feature
from registry.features.stacks import STATISTICS, crossed, histograms, statistics

Conversion = Callable[[Windows], np.ndarray]
"""To three planes of (n, side²)."""


def _mixed(matrix: np.ndarray, planes: np.ndarray) -> np.ndarray:
    return (matrix.T.astype(np.float32) @ planes.reshape(3, -1)).reshape(planes.shape)


def _linear(convert: Callable[[np.ndarray], np.ndarray]) -> Conversion:
    """A linear conversion of scikit-image is known from what it does to the primaries."""
    matrix = convert(np.eye(3))
    return lambda windows: _mixed(matrix, windows.planes)


def _opencv(code: int) -> Conversion:
    return lambda windows: np.stack(cv2.split(cv2.cvtColor(windows.rgb, code)))


def _stains(windows: Windows) -> np.ndarray:
    density = np.log(np.maximum(windows.planes, np.float32(1e-6)))
    return np.maximum(_mixed(color.hed_from_rgb / np.log(1e-6), density), 0)


SPACES: dict[str, tuple[str, Conversion]] = {
    "rgb": ("red, green and blue", lambda windows: windows.planes),
    "rgb_cie": ("CIE 1931 RGB", _linear(color.rgb2rgbcie)),
    "hsv": ("hue, saturation and value", _opencv(cv2.COLOR_RGB2HSV)),
    "hls": ("hue, lightness and saturation", _opencv(cv2.COLOR_RGB2HLS)),
    "lab": ("CIE L*a*b*", _opencv(cv2.COLOR_RGB2Lab)),
    "luv": ("CIE L*u*v*", _opencv(cv2.COLOR_RGB2Luv)),
    "ycrcb": ("YCrCb", _opencv(cv2.COLOR_RGB2YCrCb)),
    "ydbdr": ("YDbDr", _linear(color.rgb2ydbdr)),
    "ypbpr": ("YPbPr", _linear(color.rgb2ypbpr)),
    "xyz": ("CIE XYZ", _opencv(cv2.COLOR_RGB2XYZ)),
    "yiq": ("YIQ", _linear(color.rgb2yiq)),
    "yuv": ("YUV", _linear(color.rgb2yuv)),
    "hed": ("the stains haematoxylin, eosin and DAB", _stains),
}


def _register(name: str, channels: str, convert: Conversion) -> None:
    @register_feature(name)
    class ColourSpace(Feature):
        __doc__ = f"Mean, median, deviation and range of {channels}."
        kind = "colour"
        names = crossed((1, 2, 3), STATISTICS)

        def __call__(self, windows: Windows) -> np.ndarray:
            return np.hstack([statistics(plane) for plane in convert(windows)])


for space, (description, conversion) in SPACES.items():
    _register(space, description, conversion)


@register_feature("histogram")
class Histogram(Feature):
    """The share of pixels in each of `bins` equal ranges of red, green and blue."""

    kind = "colour"

    def __init__(self, modality: Modality, bins: int = 10) -> None:
        if not 1 <= bins <= 256:
            raise FusionError(f"It takes 1 to 256 bins, not {bins}.")
        self.bins = bins
        self.names = crossed("rgb", range(bins))

    def __call__(self, windows: Windows) -> np.ndarray:
        codes = np.minimum((windows.planes * self.bins).astype(np.intp), self.bins - 1)
        return np.hstack([histograms(plane, self.bins) for plane in codes]) / codes.shape[2]
