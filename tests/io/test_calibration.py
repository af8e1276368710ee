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


def timed(folder, counts, scan, white):
    for prefix, values in counts.items():
        header = write_envi(folder / f"{prefix}scan.hdr", values)
        header.write_text(header.read_text() + (white if prefix else scan), encoding="utf-8")
    return folder


@pytest.mark.parametrize(
    ("scan", "white", "ratio"),
    [
        ("tint = 1e-2", "tint = 0.01", 1),
        ("exposure time = 1.0E-02", "exposure time = 5.0E-03", 2),
        ("exposure = 1,9", "exposure = 2,0", 0.95),
        ("shutter = 0.02 s", "shutter = 20ms", 1),
        ("shutter = 1/100 s", "Exposure Time (µs) = 5000", 2),
        ("integration time = 4\nintegration time units = ms", "exposure_ms = {8}", 0.5),
        ("exposure = auto", "exposure = 20", 1),
    ],
)
def test_exposures_in_any_notation(tmp_path, counts, scan, white, ratio):
    values = open_raster(timed(tmp_path, counts, scan, white)).read()
    np.testing.assert_allclose(values, reflectance(*counts.values()) / ratio, atol=1e-5)


@pytest.mark.parametrize(("scan", "white"), [("0.02 s", "20"), ("0.02", "20"), ("3 ticks", "5 ms")])
def test_exposures_that_cannot_be_compared_are_refused(tmp_path, counts, scan, white):
    with pytest.raises(FusionError, match="cannot be compared"):
        open_raster(timed(tmp_path, counts, f"tint = {scan}", f"tint = {white}"))


@pytest.mark.parametrize("named", ["white", "dark"])
def test_naming_one_reference_keeps_the_other(tmp_path, counts, named):
    expected = reflectance(*counts.values())
    path = write_envi(tmp_path / "elsewhere/x.hdr", counts.pop(f"{named.upper()}REF_"))
    raster = open_raster(capture(tmp_path, counts), Reading(**{named: path}))
    np.testing.assert_allclose(raster.read(), expected, atol=1e-6)


@pytest.mark.parametrize("ceiling", [4095, 4020])
def test_a_saturated_white_is_refused_in_the_bands_in_use(tmp_path, counts, ceiling):
    counts["WHITEREF_"][..., 2:4] = counts["WHITEREF_"][:, 7, 5] = ceiling
    with pytest.raises(FusionError, match=r"saturated.*drop_bands: \[2-3\]"):
        open_raster(capture(tmp_path, counts))
    values = open_raster(tmp_path, Reading(drop_bands=[2, 3])).read()
    assert np.argwhere(np.isnan(values[0])).tolist() == [[7, 3]]


def test_a_white_within_the_noise_measures_nothing(tmp_path, counts):
    noise = np.random.default_rng(1).integers(93, 113, counts["WHITEREF_"].shape, np.uint16)
    counts["WHITEREF_"][..., :2] = noise[..., :2]
    assert open_raster(capture(tmp_path, counts)).kept == (2, 3, 4, 5, 6, 7)
    with pytest.raises(FusionError, match="noise"):
        open_raster(capture(tmp_path, counts | {"WHITEREF_": noise}))


@pytest.mark.parametrize("scale", [None, 10000])
def test_reflectance_is_not_calibrated_twice(tmp_path, counts, scale):
    done = reflectance(*counts.values())
    values = (done * scale).astype(np.uint16) if scale else done
    header = write_envi(tmp_path / "x.hdr", values, fields={"reflectance scale factor": scale})
    shared = open_raster(capture(tmp_path, counts) / "capture").references
    np.testing.assert_allclose(open_raster(header, references=shared).read(), done, atol=1e-4)
    with pytest.raises(FusionError, match="twice"):
        open_raster(header, Reading(white=tmp_path / "capture/WHITEREF_scan.hdr"))
