"""From files, folders and globs, by modality, to the samples that they name."""

import glob
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from fusion.io.envi import header_beside, is_header
from fusion.io.formats import PICTURES, REFERENCE_PREFIXES, array_suffixes, files_of
from fusion.io.locations import is_hidden
from fusion.store.preparation import Preparation
from registry import FusionError

Given = str | Path | Sequence[str | Path]
"""A file, folder or glob, or one for each file of a modality of several."""

_Slot = tuple[str, int]
"""An input's name, and the place of one of its files."""


@dataclass(frozen=True)
class Batch:
    """What is to be predicted.

    Args:
        samples: By sample and by input, the files. One that has no partner is None.
        is_single: True if no folder of samples and no glob was given.
    """

    samples: dict[str, dict[str, list[Path | None]]]
    is_single: bool


def find_samples(inputs: Mapping[str, Given], preparation: Preparation) -> Batch:
    """Pair the files by name. A single reference, alignment or mask serves every sample.

    Args:
        inputs: What the user gave, by name.
        preparation: Tells the modalities from the other inputs.
    """
    paths = {
        (key, place): path
        for key, given in inputs.items()
        for place, path in enumerate(_paths(key, given, preparation))
    }
    cameras = sorted(
        (slot for slot in paths if slot[0] in preparation.modalities),
        key=lambda slot: slot[0] != preparation.frame,
    )
    if all(_is_one_sample(paths[slot], _wants_picture(slot[0], preparation)) for slot in cameras):
        return Batch({_stem(paths[cameras[0]]): _by_input(paths, paths)}, is_single=True)

    many = [*cameras, *(one for one in paths if one not in cameras and not paths[one].is_file())]
    found = {slot: _by_name(_listed(slot[0], paths[slot], preparation)) for slot in many}
    shared = {slot: path for slot, path in paths.items() if slot not in found}
    keys = _pairing(found)
    names: dict[str, str] = {}
    samples: dict[str, dict[_Slot, Path]] = {}
    for slot, files in found.items():
        for key, (name, path) in zip(keys[slot], files.items(), strict=True):
            if slot in cameras or key in names:
                samples.setdefault(names.setdefault(key, name), dict(shared))[slot] = path
    return Batch({name: _by_input(own, paths) for name, own in samples.items()}, is_single=False)


def _paths(key: str, given: Given, preparation: Preparation) -> list[Path]:
    listed = [given] if isinstance(given, str | os.PathLike) else list(given)
    if not listed or not all(isinstance(one, str | os.PathLike) for one in listed):
        raise FusionError(f"Give {key} as a path. For arrays, call `fusion.load(run)({key}=...)`.")
    treatment = preparation.modalities.get(key)
    count = len(treatment.file_bands) if treatment and treatment.file_bands else 1
    if len(listed) == 1 < count and str(listed[0]).count(",") == count - 1:
        listed = listed if Path(listed[0]).exists() else [*str(listed[0]).split(",")]
    if len(listed) not in (1, count):
        wanted = f"It is {count} files a sample." if count > 1 else "It is one file a sample."
        raise FusionError(
            f"{key} is given {'twice' if len(listed) == 2 else f'{len(listed)} times'}. {wanted} "
            "For many samples, give a folder or a glob."
        )
    return [Path(one).expanduser() for one in listed]


def _by_input(files: Mapping[_Slot, Path], slots: Iterable[_Slot]) -> dict[str, list[Path | None]]:
    inputs: dict[str, list[Path | None]] = {}
    for slot in slots:
        inputs.setdefault(slot[0], []).append(files.get(slot))
    return inputs


def _wants_picture(key: str, preparation: Preparation) -> bool:
    return key not in preparation.modalities or preparation.modalities[key].is_picture


def _is_one_sample(path: Path, wants_picture: bool) -> bool:
    """A file, or a folder that is one cube. A path to nothing is left for the reader to report."""
    if not path.is_dir():
        return path.exists() or not glob.has_magic(str(path))
    return not wants_picture and _is_cube_folder(path) and len(_in_folder(path, False)) == 1


def _is_cube_folder(folder: Path) -> bool:
    try:
        return bool(files_of(folder))
    except FusionError:
        return False


def _listed(key: str, path: Path, preparation: Preparation) -> list[Path]:
    if path.is_file():
        raise FusionError(
            f"{key}={path} is one file, while another input names many samples. "
            "Give a folder or a glob for each, or a file for each."
        )
    if path.is_dir() and key == "boxes" and key not in preparation.modalities:
        files = sorted(file for file in path.iterdir() if file.suffix in (".json", ".txt"))
    elif path.is_dir():
        files = _in_folder(path, _wants_picture(key, preparation))
    else:
        matches = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
        files = [file for file in matches if not is_hidden(file.name) and not _is_sidecar(file)]
        if headers := set(filter(is_header, files)):
            files = [one for one in files if is_header(one) or header_beside(one) not in headers]
        if key in preparation.modalities:
            files = [file for file in files if not _is_reference(file)]
    if not files:
        raise FusionError(f"{key}={path} names no file that can be read as {key}.")
    return files


def _in_folder(folder: Path, wants_picture: bool) -> list[Path]:
    """Previews often lie beside cubes, so each modality takes the likeliest kind that is there."""
    entries = sorted(e for e in folder.iterdir() if not is_hidden(e.name) and not _is_reference(e))
    suffixes = array_suffixes()
    cubes = [e for e in entries if is_header(e) or (e.is_dir() and _holds_header(e))]
    arrays = [entry for entry in entries if entry.suffix.lower() in suffixes]
    pictures = [entry for entry in entries if entry.suffix.lower() in PICTURES]
    likeliest = (pictures, arrays, cubes) if wants_picture else (cubes, arrays, pictures)
    chosen = next(filter(None, likeliest), [])
    # Another format counts too, where it is no companion of a file that is already chosen.
    stems = set(map(_stem, chosen))
    return sorted({*chosen, *(entry for entry in arrays if _stem(entry) not in stems)})


def _holds_header(folder: Path) -> bool:
    return any(any(place.glob("*.[hH][dD][rR]")) for place in (folder, folder / "capture"))


def _is_reference(path: Path) -> bool:
    return path.name.upper().startswith(REFERENCE_PREFIXES)


def _is_sidecar(path: Path) -> bool:
    """What GDAL and QGIS leave beside a raster."""
    return path.name.lower().endswith((".aux.xml", ".ovr", ".msk", ".prj", ".tfw", ".pgw", ".jgw"))


def _stem(path: Path) -> str:
    if path.is_dir():
        return path.resolve().name
    is_doubled = is_header(path) and path.with_suffix("").is_file()  # x.raw.hdr beside x.raw
    has_suffix = is_doubled and re.fullmatch(r"\.[A-Za-z]+", Path(path.stem).suffix)
    return Path(path.stem).stem if has_suffix else path.stem


def _by_name(files: list[Path]) -> dict[str, Path]:
    """A sample is named after its file or, where those are alike, after the folders that differ."""
    names = [_stem(file) for file in files]
    if len(set(names)) < len(names):
        parts = [(*file.parent.parts, name) for file, name in zip(files, names, strict=True)]
        common = set.intersection(*map(set, parts))
        names = ["-".join(p for p in own if p not in common) or own[-1] for own in parts]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        twins = [str(file) for file, own in zip(files, names, strict=True) if own == name]
        raise FusionError(f"{twins[0]} and {twins[1]} have one name. Choose one with a glob.")
    return dict(zip(names, files, strict=True))


def _pairing(found: Mapping[_Slot, Mapping[str, Path]]) -> dict[_Slot, list[str]]:
    """What each file is paired by, under the first rule that pairs any."""
    rules: list[Callable[[str, list[str]], list[str]]] = [
        lambda _, names: names,
        _without_modality,
        _numbers,
        _without_shared_words,
    ]
    for rule in rules:
        keys = {slot: rule(slot[0], list(files)) for slot, files in found.items()}
        is_unambiguous = all(len(set(own)) == len(own) for own in keys.values())
        if is_unambiguous and set.intersection(*map(set, keys.values())):
            return keys
    examples = [f"{key} has {next(iter(own.values())).name}" for (key, _), own in found.items()]
    raise FusionError(
        f"No files pair up: {' and '.join(examples)}. Give a sample's files one name or number."
    )


def _without_modality(key: str, names: list[str]) -> list[str]:
    pattern = rf"(?i)^{re.escape(key)}[-_ .]|[-_ .]{re.escape(key)}$"
    return [re.sub(pattern, "", name) for name in names]


def _numbers(_: str, names: list[str]) -> list[str]:
    return [" ".join(str(int(n)) for n in re.findall(r"\d+", name)) or name for name in names]


def _without_shared_words(_: str, names: list[str]) -> list[str]:
    """S1_before_a and S1_before_b become a and b."""
    words = [re.split(r"[-_ .]", name) for name in names]
    start, end = _alike(words), _alike([own[::-1] for own in words])
    return names if len(names) == 1 else [" ".join(own[start : len(own) - end]) for own in words]


def _alike(lists: list[list[str]]) -> int:
    """How many words all the lists begin with."""
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*lists, strict=False))))
