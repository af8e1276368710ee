import numpy as np
import pytest
import spectral
from hypothesis import given, settings
from hypothesis import strategies as st

from fusion.io.envi import write_envi
from fusion.io.envi_header import parse_header
from fusion.io.raster import Reading, open_raster
from registry import FusionError

CLEAN = (
    "ENVI\nsamples = 4\nlines = 2\nbands = 3\nheader offset = 0\ndata type = 4\n"
    "interleave = bil\nbyte order = 0\nwavelength = {400.5, 500, 600}\n"
)


def edit(header, old, new):
    assert old in header.read_text()
    header.write_text(header.read_text().replace(old, new))


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "f4", "f8", "u2", "u4", "i8", "u8"])
@pytest.mark.parametrize("order", [0, 1])
def test_reads_what_spectral_writes(tmp_path, cube, interleave, dtype, order):
    header = tmp_path / "x.hdr"
    spectral.envi.save_image(str(header), cube, dtype=dtype, interleave=interleave, byteorder=order)
    edit(header, interleave, interleave.title())
    raster = open_raster(header)
    np.testing.assert_array_equal(raster.read(), cube)
    part = raster.read(slice(2, 5), [9, 1, 3], slice(4, 99))
    np.testing.assert_array_equal(part, cube[2:5, 4:99, [9, 1, 3]])


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_spectral_reads_what_is_written(tmp_path, cube, interleave):
    header = write_envi(tmp_path / "x.hdr", cube, range(400, 416), interleave, {"names": ["a,}"]})
    image = spectral.envi.open(str(header))
    np.testing.assert_array_equal(image.open_memmap(), cube)
    assert image.bands.centers == list(range(400, 416))
    assert len(image.metadata["names"]) == 1


@pytest.mark.parametrize("data", ["x", "x.raw", "x.DAT", "x.img", "x.cube", "x.float", "x.odd"])
@pytest.mark.parametrize("header", ["x.hdr", "x.HDR", "{}.hdr"])
def test_header_data_and_folder_are_the_same_cube(tmp_path, cube, data, header):
    folder = tmp_path / "scan [é] 1"
    written = write_envi(folder / data, cube).rename(folder / header.format(data))
    for litter in ("._x.hdr", ".DS_Store", "x.png", "x.log"):
        (folder / litter).write_bytes(b"\0")
    for path in (written, folder / data, folder):
        np.testing.assert_array_equal(open_raster(path).read(), cube)


def test_an_odd_header_offset(tmp_path, cube):
    header = write_envi(tmp_path / "x", cube, fields={"header offset": 3})
    (tmp_path / "x").write_bytes(b"abc" + (tmp_path / "x").read_bytes())
    np.testing.assert_array_equal(open_raster(header).read(), cube)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.upper().encode(),
        CLEAN.encode("utf-16"),
        CLEAN.encode() + bytes(9),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(" = ", "\t=").encode(),
        CLEAN.replace("wavelength", "Wavelengths").encode(),
        CLEAN.replace("byte order = 0", "byte order =").replace("header offset = 0\n", "").encode(),
        CLEAN.replace("lines = 2", "; lines = 9\nlines = 2 ; scanned").encode(),
        CLEAN.replace("{400.5, 500, 600}", "{\n400.5\n,500\n;550\n,600,\n}").encode(),
        CLEAN.replace("{400.5, 500, 600}", "\n{0.4005, 0.5, 0.6}").encode(),
        (CLEAN + "description = {at 20°,\nsamples = 9 {nested}\nbands = 1}\n").encode("latin-1"),
    ],
)
def test_spellings_of_one_header(content):
    assert parse_header(content, "x") == parse_header(CLEAN.encode(), "x")
    assert parse_header(content, "x").wavelengths == (400.5, 500, 600)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("500, ", "", "3 bands, but 2 values"),
        ("bil", "bli", "interleave = bli"),
        ("interleave = bil", "", "no interleave"),
        ("type = 4", "type = 6", "data type = 6"),
        ("lines = 2", "lines = -2", "lines = -2"),
        ("lines = 2", "lines = 2\nlines = 3", "twice"),
        ("samples = 4", "", "`samples`"),
        ("600}", "600", "never closed"),
        ("ENVI", "NROWS 5", "ESRI"),
        ("lines", "\0\1", "not plain text"),
        ("bands = 3", "bands = 99999", "limit"),
        ("bands = 3", "bands = 1\nfile type = ENVI Spectral Library", "spectral library"),
        ("ENVI", "#?RADIANCE", "Radiance picture"),
    ],
)
def test_a_bad_header_names_its_cause(old, new, message):
    with pytest.raises(FusionError, match=message):
        parse_header(CLEAN.replace(old, new).encode(), "x")


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.integers(0, len(CLEAN)),
    st.integers(0, 9),
    st.binary(max_size=6) | st.sampled_from([b"nan", b"inf", b"1e999", b"-", b"{", b"}", b"\n{"]),
)
def test_a_damaged_header_is_refused_or_makes_sense(start, length, junk):
    try:
        header = parse_header(CLEAN.encode()[:start] + junk + CLEAN.encode()[start + length :], "x")
    except FusionError:
        return
    assert min(header.shape) > 0
    assert header.wavelengths is None or len(header.wavelengths) == header.shape[2]


@pytest.mark.parametrize("lines", [6, 8])
def test_data_of_another_size_gives_both_figures(tmp_path, cube, lines):
    header = write_envi(tmp_path / "x", cube, fields={"lines": lines})
    with pytest.raises(FusionError, match=f"{cube.nbytes // 7 * lines} bytes.*{cube.nbytes} bytes"):
        open_raster(header)


def test_invalid_values_stay_invalid_through_scaling_and_clipping(tmp_path, cube):
    cube[0, 0, 1], cube[1, 1, 2], cube[2, 2, 3] = -9999, np.inf, np.nan
    fields = {"reflectance scale factor": 100, "data ignore value": -9999, "bbl": [0] + [1] * 15}
    header = write_envi(tmp_path / "x", cube, range(400, 416), fields=fields)
    raster = open_raster(header, Reading(clip=(0, 1), drop_bands=["14-15"]))

    expected = np.where((cube > 0) & (cube < 999), np.minimum(cube / 100, 1), np.nan)
    np.testing.assert_array_equal(raster.read(), expected[..., 1:14])
    assert raster.wavelengths == tuple(range(401, 414))


def test_divide_by_replaces_the_headers_factor(tmp_path, cube):
    header = write_envi(tmp_path / "x", cube, fields={"reflectance scale factor": 100})
    np.testing.assert_array_equal(open_raster(header, Reading(divide_by=4)).read(), cube / 4)


def test_two_candidates_for_the_data_are_refused(tmp_path, cube):
    write_envi(tmp_path / "x.raw", cube)
    with pytest.raises(FusionError, match=r"x\.raw or x\.dat"):
        open_raster(write_envi(tmp_path / "x.dat", cube))


@pytest.mark.parametrize(
    ("name", "divisor"),
    [("fenix.dat", 65535), ("darkReference", 1), ("corn-kernel-hyperspectral.raw", 1)],
)
def test_real_cameras(real_data, name, divisor):
    data = real_data / "envi" / name
    fields = spectral.envi.read_envi_header(data.with_suffix(".hdr"))
    lines, samples, bands = (int(fields[key]) for key in ("lines", "samples", "bands"))
    counts = np.fromfile(data, "<u2")
    if fields["interleave"] == "bil":
        counts = counts.reshape(lines, bands, samples).transpose(0, 2, 1)
    else:
        counts = counts.reshape(bands, lines, samples).transpose(1, 2, 0)

    raster = open_raster(data)
    np.testing.assert_allclose(np.nan_to_num(raster.read()), counts / divisor, rtol=1e-6)
    assert raster.wavelengths == pytest.approx([float(w) for w in fields["wavelength"]])


def test_real_headers_without_data(real_data):
    folder = real_data / "envi/headers_only"
    assert parse_header((folder / "resonon_pika.bip.hdr").read_bytes(), "x").shape == (3, 3, 240)
    with pytest.raises(FusionError, match="ESRI"):
        open_raster(folder / "arcgis.hdr")


@pytest.mark.parametrize(
    ("fields", "gain", "offset"),
    [
        ({"data gain values": [1, 2] * 8, "data offset values": [-3] * 16}, [1, 2] * 8, -3),
        ({"data gain values": [0.01] * 16, "reflectance scale factor": 100}, 0.01, 0),
        ({"data gain values": [7] * 16, "data reflectance gain values": [0.5] * 16}, 0.5, 0),
    ],
)
def test_gains_and_offsets_scale_once(tmp_path, cube, fields, gain, offset):
    raster = open_raster(write_envi(tmp_path / "x", cube, fields=fields))
    np.testing.assert_allclose(raster.read(bands=[3, 0]), (cube * gain + offset)[..., [3, 0]], 1e-6)


def test_bytes_that_the_header_explains(tmp_path, cube):
    fields = {"file type": "PCI", "major frame offsets": [3, 16]}
    header = write_envi(tmp_path / "x", cube, fields=fields)
    lines = (bytes(3) + line.T.tobytes() + bytes(16) for line in cube)
    (tmp_path / "x").write_bytes(b"".join(lines) + bytes(512))
    np.testing.assert_array_equal(open_raster(header).read(), cube)
