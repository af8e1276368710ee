"""From files, folders and globs, by modality, to the boards that they name."""

import glob
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from fusion.io.envi import header_beside, is_header
from fusion.io.formats import PICTURES, REFERENCE_PREFIXES, files_of
from fusion.io.locations import is_hidden
from fusion.store.preparation import Preparation
from registry import FusionError

_ARRAYS = (".tif", ".tiff", ".npy", ".mat", ".h5", ".hdf5")


@dataclass(frozen=True)
class Batch:
    """Each board's inputs by its name. `is_single` if no folder of boards or glob was given."""

    boards: dict[str, dict[str, Path]]
    is_single: bool


def find_boards(inputs: Mapping[str, str | Path], preparation: Preparation) -> Batch:
    """Pair the files by name. A single reference, alignment or mask serves every board."""
    paths = {key: Path(given).expanduser() for key, given in inputs.items()}
    cameras = sorted(
        (key for key in paths if key in preparation.modalities),
        key=lambda name: name != preparation.frame,
    )
    if all(_is_one_board(paths[name], _wants_picture(name, preparation)) for name in cameras):
        return Batch({_stem(paths[cameras[0]]): paths}, is_single=True)

    many = [*cameras, *(key for key in paths if key not in cameras and not paths[key].is_file())]
    found = {key: _by_name(_listed(key, paths[key], preparation)) for key in many}
    key_of = _pairing(found)
    shared = {key: path for key, path in paths.items() if key not in found}
    names: dict[str, str] = {}
    boards: dict[str, dict[str, Path]] = {}
    for key, files in found.items():
        for name, path in files.items():
            if key in cameras or key_of(key, name) in names:
                board = names.setdefault(key_of(key, name), name)
                boards.setdefault(board, dict(shared))[key] = path
    return Batch(boards, is_single=False)


def _wants_picture(key: str, preparation: Preparation) -> bool:
    return key not in preparation.modalities or preparation.modalities[key].is_picture


def _is_one_board(path: Path, wants_picture: bool) -> bool:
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
            f"{key}={path} is one file, while another input names many boards. "
            "Give a folder or a glob for each, or a file for each."
        )
    if path.is_dir() and key == "boxes" and key not in preparation.modalities:
        files = sorted(file for file in path.iterdir() if file.suffix in (".json", ".txt"))
    elif path.is_dir():
        files = _in_folder(path, _wants_picture(key, preparation))
    else:
        matches = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
        files = [file for file in matches if not is_hidden(file.name)]
        headers = set(filter(is_header, files))
        files = [file for file in files if is_header(file) or header_beside(file) not in headers]
        if key in preparation.modalities:
            files = [file for file in files if not _is_reference(file)]
    if not files:
        raise FusionError(f"{key}={path} names no file that can be read as {key}.")
    return files


def _in_folder(folder: Path, wants_picture: bool) -> list[Path]:
    """Previews often lie beside cubes, so each modality takes the likeliest kind that is there."""
    entries = sorted(e for e in folder.iterdir() if not is_hidden(e.name) and not _is_reference(e))
    cubes = [e for e in entries if is_header(e) or (e.is_dir() and _holds_header(e))]
    arrays = [entry for entry in entries if entry.suffix.lower() in _ARRAYS]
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


def _stem(path: Path) -> str:
    if path.is_dir():
        return path.resolve().name
    is_doubled = is_header(path) and path.with_suffix("").is_file()  # x.raw.hdr beside x.raw
    has_suffix = re.fullmatch(r"\.[A-Za-z]+", Path(path.stem).suffix)
    return Path(path.stem).stem if is_doubled and has_suffix else path.stem


def _by_name(files: list[Path]) -> dict[str, Path]:
    """A board is named after its file or, where those are alike, after the folders that differ."""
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


def _pairing(found: Mapping[str, Mapping[str, Path]]) -> Callable[[str, str], str]:
    """The first rule that pairs any files: equal names, equal but for the modality, or numbers."""
    rules: list[Callable[[str, str], str]] = [
        lambda _, name: name,
        lambda key, name: re.sub(rf"(?i)^{re.escape(key)}[-_ .]|[-_ .]{re.escape(key)}$", "", name),
        lambda _, name: " ".join(str(int(n)) for n in re.findall(r"\d+", name)) or name,
    ]
    for rule in rules:
        keys = {key: {rule(key, name) for name in files} for key, files in found.items()}
        is_unambiguous = all(len(keys[key]) == len(files) for key, files in found.items())
        if is_unambiguous and set.intersection(*keys.values()):
            return rule
    examples = [f"{key} has {next(iter(files.values())).name}" for key, files in found.items()]
    raise FusionError(
        f"No files pair up: {' and '.join(examples)}. Give a board's files one name or number."
    )
