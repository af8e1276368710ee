"""The conformance check of a file format."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from registry.catalogue import READERS
from registry.reader import RawCube, Reader
from registry.testing.subjects import Subject, plugin_of, reported

_NANOMETRES = (100, 100_000)


def check_reader(reader: Subject, example: str | Path, expected: np.ndarray | None = None) -> None:
    """Check that a reader knows its own files, keeps the contract and refuses a file cut short.

    Args:
        reader: A registered name, or a subclass of `Reader`.
        example: A sound file of the format.
        expected: Its real values as (lines, samples, bands), with NaN where nothing was measured.
    """
    with reported():
        plugin = plugin_of(reader, READERS)
    kind, path = plugin.factory, Path(example)
    assert isinstance(kind, type) and issubclass(kind, Reader), f"Derive the {plugin} from Reader."
    assert all(suffix == suffix.lower() and suffix.startswith(".") for suffix in kind.suffixes), (
        f"Write the suffixes of the {plugin} as a tuple, in lower case and with the dot."
    )
    with path.open("rb") as file:
        assert kind.recognises(path, file.read(512)), (
            f"The {plugin} does not recognise {path}. Check its `signatures` and `suffixes`."
        )
    assert not kind.recognises(Path("photo.other"), bytes(range(256)) * 2), (
        f"The {plugin} claims files of any format. Give it `signatures` or `suffixes`."
    )

    with reported():
        raw = kind(path).read()
    assert isinstance(raw, RawCube), f"`read` of the {plugin} must return a RawCube."
    assert not raw.flaw(), f"In what the {plugin} returns, {raw.flaw()}."
    if raw.wavelengths is not None:
        assert _NANOMETRES[0] < min(raw.wavelengths) <= max(raw.wavelengths) < _NANOMETRES[1], (
            f"The {plugin} gives wavelengths from {min(raw.wavelengths):g}. Give them in nm."
        )
    if expected is not None:
        message = f"The {plugin} gives other values than expected. Check the order of its axes."
        np.testing.assert_allclose(_real(raw), expected, rtol=1e-5, atol=1e-7, err_msg=message)
    assert _refuses_half(kind, path), (
        f"The {plugin} reads a file that is cut short. Compare its size with what it states."
    )


def _real(raw: RawCube) -> np.ndarray:
    values = raw.values.astype(float)
    low, high = raw.valid_range or (-np.inf, np.inf)
    values[(raw.values == raw.no_data) | (values < low) | (values > high)] = np.nan
    if raw.transparent is not None:
        values[raw.transparent] = np.nan
    gain, offset = 1 if raw.gain is None else raw.gain, 0 if raw.offset is None else raw.offset
    return (values * gain + offset) / raw.divisor


def _refuses_half(kind: type[Reader], path: Path) -> bool:
    files = kind(path).files()
    largest = max(files, key=lambda file: file.stat().st_size)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for file in files:
            content = file.read_bytes()
            kept = content[: len(content) // 2] if file == largest else content
            Path(folder, file.name).write_bytes(kept)
        try:
            kind(Path(folder, path.name)).read()
        except Exception:
            return True
    return False
