import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import label, regionprops

from fusion.tasks.segment.components import find_components


@pytest.mark.parametrize("seed", range(5))
def test_components_agree_with_scikit_image(seed):
    rng = np.random.default_rng(seed)
    labels = ndimage.gaussian_filter(rng.random((3, 50, 70)), (0, 2, 2)).argmax(0).astype("u1")
    confidence = rng.random(labels.shape, np.float32)
    found = find_components(labels, confidence, {2: "ic"}, pixel_area_mm2=0.25)

    numbered = label(labels == 2)
    regions = regionprops(numbered, confidence)
    depths = ndimage.distance_transform_edt(np.pad(labels == 2, 1))[1:-1, 1:-1]
    assert len(found) == len(regions) > 1
    for one in found:
        region = regions[numbered[one.probe_y, one.probe_x] - 1]
        assert (one.y1, one.x1, one.y2, one.x2) == region.bbox
        assert (one.area_px, one.area_mm2) == (region.area, region.area / 4)
        assert (one.centroid_y, one.centroid_x) == pytest.approx(region.centroid, abs=0.006)
        assert one.confidence == pytest.approx(region.intensity_mean, abs=0.001)
        deepest = depths[numbered == region.label].max()
        assert depths[one.probe_y, one.probe_x] == pytest.approx(deepest)
        assert one.probe_radius == pytest.approx(deepest, abs=0.006)


def test_the_probe_aims_at_the_middle_unless_printing_is_there():
    labels, sure = np.ones((11, 41), np.uint8), np.ones((11, 41), np.float32)
    (plain,) = find_components(labels, sure, {1: "ic"})
    assert (plain.probe_x, plain.probe_y, plain.area_mm2) == (20, 5, None)
    labels[4:7, 8:24] = 0
    (printed,) = find_components(labels, sure, {1: "ic"})
    assert printed.probe_x >= 29 and printed.probe_y == 5
