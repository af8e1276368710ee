import numpy as np
import pytest
import spectral

from fusion.io.envi import write_envi
from fusion.io.raster import Reading, open_raster
from fusion.store.preparation import SharedReferences
from registry import FusionError


@pytest.fixture
def counts():
    random = np.random.default_rng(0)
    ranges = {"": (0, 3000, 5), "WHITEREF_": (3000, 4000, 9), "DARKREF_": (90, 110, 3)}
    return {
        prefix: random.integers(low, high, (lines, 12, 8), np.uint16)
        for prefix, (low, high, lines) in ranges.items()
    }


def capture(folder, counts):
    for prefix, values in counts.items():
        write_envi(folder / f"capture/{prefix}scan.hdr", values)
    return folder


def reflectance(scan, white, dark):
    white, dark = white.mean(axis=0), dark.mean(axis=0)
    return np.maximum(scan - dark, 0) / (white - dark)


def test_a_specim_capture_needs_no_options(tmp_path, counts):
    expected = reflectance(*counts.values())
    assert (expected == 0).any()
    for path in (capture(tmp_path, counts), tmp_path / "capture", tmp_path / "capture/scan.raw"):
        np.testing.assert_allclose(open_raster(path).read(), expected, atol=1e-6)
    window = open_raster(tmp_path).read(slice(1, 3), [5, 2], slice(4, 9))
    np.testing.assert_allclose(window, expected[1:3, 4:9, [5, 2]], atol=1e-6)
    np.testing.assert_array_equal(
        open_raster(tmp_path, Reading(calibrate=False)).read(), counts[""]
    )


def test_where_white_equals_dark_nothing_was_measured(tmp_path, counts):
    for name in ("WHITEREF_", "DARKREF_"):
        counts[name][:, 3] = counts[name][:, :, 6] = 100
    raster = open_raster(capture(tmp_path, counts))
    assert raster.kept == (0, 1, 2, 3, 4, 5, 7)
    assert np.isnan(raster.read()[:, 3]).all()
    assert np.isfinite(np.delete(raster.read(), 3, axis=1)).all()


def test_a_result_saved_beside_the_references_is_not_calibrated_again(tmp_path, counts):
    done = reflectance(*counts.values()).astype(np.float32)
    header = write_envi(capture(tmp_path, counts) / "capture/done.hdr", done)
    np.testing.assert_array_equal(open_raster(header).read(), done)


def test_a_reference_of_another_width_gives_both_shapes(tmp_path, counts):
    counts["WHITEREF_"] = counts["WHITEREF_"][:, :10]
    with pytest.raises(FusionError, match=r"10 samples x 8 bands.*12 samples x 8 bands"):
        open_raster(capture(tmp_path, counts))


def test_a_missing_reference_is_refused(tmp_path, counts):
    del counts["DARKREF_"]
    with pytest.raises(FusionError, match="no DARKREF_scan"):
        open_raster(capture(tmp_path, counts))


def test_swapped_references_are_refused(tmp_path, counts):
    counts["WHITEREF_"], counts["DARKREF_"] = counts["DARKREF_"], counts["WHITEREF_"]
    with pytest.raises(FusionError, match="swapped"):
        open_raster(capture(tmp_path, counts))


def test_a_real_specim_scan(real_data):
    folder = real_data / "envi/specim_scan"
    files = (folder / f"capture/{prefix}scan.hdr" for prefix in ("", "WHITEREF_", "DARKREF_"))
    expected = reflectance(*(spectral.envi.open(str(file)).open_memmap() for file in files))
    np.testing.assert_allclose(open_raster(folder).read(), expected, atol=1e-6)


def test_a_white_reference_of_another_exposure_is_scaled_to_the_scans(tmp_path):
    truth = np.random.default_rng(0).uniform(0.05, 0.9, (5, 12, 8))

    def record(prefix, reflectance, time):
        counts = np.broadcast_to(100 + 3 * time + 2000 * time * reflectance, truth.shape)
        path = tmp_path / f"{prefix}scan.hdr"
        return write_envi(path, counts.round().astype(np.uint16), fields={"tint": time})

    for prefix, reflectance, time in (("DARKREF_", 0, 20), ("WHITEREF_", 1, 4)):
        record(prefix, reflectance, time)
    record("WHITEDARKREF_", 0, 4)
    raster = open_raster(record("", truth, 20))
    np.testing.assert_allclose(raster.read(), truth, atol=1e-4)

    travelled = SharedReferences.of(raster.references).unpacked()
    shorter = open_raster(record("other/", truth, 10), references=travelled)
    np.testing.assert_allclose(shorter.read(), truth, atol=2e-3)


def test_exposures_that_no_one_factor_relates_are_refused(tmp_path, counts):
    for prefix, values in counts.items():
        times = {"tint1": 18, "tint2": 2 if prefix else 4}
        write_envi(tmp_path / f"{prefix}scan.hdr", values, fields=times)
    with pytest.raises(FusionError, match="exposures"):
        open_raster(tmp_path)
