"""Shape from OpenCV's detectors. They cannot be stacked, so each window is a call of its own."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np

from registry import Feature, Windows, register_feature
from registry.features.stacks import crossed

SIFT_SPANS = {"whole": 1, "half": 1 / 2, "quarter": 1 / 4}
ORB_POINTS = 10
ORB_RIM = 4


class Detector(Feature):
    """What is found fills the columns from the left, and the rest are `absent`."""

    kind = "shape"
    absent = 0.0

    @abstractmethod
    def finder(self, side: int) -> Callable[[np.ndarray], Any]:
        """A function from one uint8 window to what is found in it, the strongest first, or None."""

    def __call__(self, windows: Windows) -> np.ndarray:
        find = self.finder(windows.grey8.shape[1])
        rows = np.full((len(windows), len(self.names)), self.absent, np.float32)
        for row, grey in zip(rows, windows.grey8, strict=True):
            if (found := find(grey)) is not None:
                values = np.ravel(found)[: len(row)]
                row[: len(values)] = values
        return rows


@register_feature("sift")
class Sift(Detector):
    """Upright SIFT descriptors of the whole window, and of its middle half and quarter."""

    names = crossed(SIFT_SPANS, range(128))

    def finder(self, side: int) -> Callable[[np.ndarray], Any]:
        sift, middle = cv2.SIFT.create(nOctaveLayers=1), (side - 1) / 2
        # A descriptor spans six times its keypoint's size.
        sizes = [max(side * span / 6, 0.5) for span in SIFT_SPANS.values()]
        points = [cv2.KeyPoint(middle, middle, size, 0) for size in sizes]
        return lambda grey: sift.compute(grey, points)[1]


@register_feature("orb")
class Orb(Detector):
    """The ORB descriptors of the ten strongest FAST corners."""

    names = crossed(range(1, ORB_POINTS + 1), range(32))

    def finder(self, side: int) -> Callable[[np.ndarray], Any]:
        orb = cv2.ORB.create(ORB_POINTS, nlevels=1, edgeThreshold=ORB_RIM, patchSize=side)

        def find(grey: np.ndarray) -> np.ndarray | None:
            points, descriptors = orb.detectAndCompute(grey, None)
            order = np.argsort([-point.response for point in points], kind="stable")
            return descriptors[order] if points else None

        return find if side > 2 * ORB_RIM else lambda grey: None


@register_feature("edges")
class Edges(Detector):
    """The number, largest area and total length of the outlines that Canny's detector finds."""

    names = ("count", "area", "length")

    def finder(self, side: int) -> Callable[[np.ndarray], Any]:
        def find(grey: np.ndarray) -> tuple[float, ...]:
            smooth, mean = cv2.bilateralFilter(grey, 7, 50, 50), cv2.mean(grey)[0]
            edges = cv2.Canny(smooth, 0.75 * mean, 1.25 * mean)
            outlines, _ = cv2.findContours(edges, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
            largest = max(map(cv2.contourArea, outlines), default=0)
            return len(outlines), largest, sum(map(len, outlines))

        return find


@register_feature("hough_lines")
class Lines(Detector):
    """The distance, angle and votes of the two strongest straight edges."""

    names = crossed((1, 2), ("distance", "angle", "votes"))

    def finder(self, side: int) -> Callable[[np.ndarray], Any]:
        lines = partial(cv2.HoughLinesWithAccumulator, rho=1, theta=np.pi / 36, threshold=side // 2)
        return lambda grey: lines(cv2.Canny(grey, 50, 100))


@register_feature("hough_circles")
class Circles(Detector):
    """The centre and radius of the three strongest circles."""

    names = crossed((1, 2, 3), ("x", "y", "radius"))
    absent = -1.0

    def finder(self, side: int) -> Callable[[np.ndarray], Any]:
        settings: Any = {"param1": 100, "param2": max(side // 2, 4), "maxRadius": side // 2}
        return lambda grey: cv2.HoughCircles(grey, cv2.HOUGH_GRADIENT, 1, side / 4, **settings)


@register_feature("corners")
class Corners(Detector):
    """The places of the five strongest Shi–Tomasi corners, to a fraction of a pixel."""

    names = crossed(range(1, 6), "xy")
    absent = -1.0

    def finder(self, side: int) -> Callable[[np.ndarray], Any]:
        criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)

        def find(grey: np.ndarray) -> np.ndarray | None:
            if (corners := cv2.goodFeaturesToTrack(grey, 5, 0.1, side / 5)) is None:
                return None
            # The refinement refuses a picture under 9 pixels.
            padded = cv2.copyMakeBorder(grey, 0, 4, 0, 4, cv2.BORDER_REPLICATE)
            return cv2.cornerSubPix(padded, corners, (2, 2), (-1, -1), criteria)

        return find


@register_feature("components")
class Components(Detector):
    """The number, largest and mean share of the regions that are brighter than Otsu's threshold."""

    names = ("count", "largest", "mean")

    def finder(self, side: int) -> Callable[[np.ndarray], Any]:
        def find(grey: np.ndarray) -> tuple[float, ...] | None:
            _, bright = cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)
            _, regions = cv2.connectedComponents(bright)
            areas = np.bincount(regions.ravel())[1:].tolist()
            if not areas:
                return None
            return len(areas), max(areas) / side**2, sum(areas) / len(areas) / side**2

        return find
