"""Pascal VOC datasets: the devkit's folders, or XML files beside their pictures."""

from functools import partial
from pathlib import Path, PureWindowsPath

from fusion.io.annotations import VocFile, read_voc
from fusion.io.console import note
from fusion.io.locations import is_hidden
from fusion.io.text import read_lines
from fusion.store.dataset import Dataset, some
from fusion.store.sources.pictures import Picture, part_named, picture_dataset, pictures_in
from registry import FusionError

DEPTH = 4


def read_voc_dataset(folder: Path) -> Dataset | None:
    files = [
        file
        for depth in range(DEPTH)
        for file in sorted(folder.glob("*/" * depth + "*.[xX][mM][lL]"))
        if not any(map(is_hidden, file.relative_to(folder).parts)) and _is_voc(file)
    ]
    if not any(file.stat().st_size for file in files):
        return None

    by_stem: dict[str, list[Path]] = {}
    for path in pictures_in(folder):
        if not any(name.startswith("Segmentation") for name in path.relative_to(folder).parts):
            by_stem.setdefault(path.stem, []).append(path)
    found: list[tuple[Path, Path, VocFile]] = []
    problems = []
    for file in files:
        try:
            content = read_voc(file)
            found.append((file, _picture_of(file, content, by_stem), content))
        except FusionError as error:
            problems.append(str(error))
    if bare := {*by_stem} - {picture.stem for _, picture, _ in found}:
        note(f"Left out, since no XML file says what is on them: {some(sorted(bare))}.")

    classes = sorted({name for *_, content in found for name in content.names})
    lists = _image_sets(folder)
    pictures = []
    for file, picture, content in found:
        by_list = [part for part, stems in lists.items() if file.stem in stems]
        by_folder = [part_named(*file.relative_to(folder).parent.parts)]
        read = partial(content.annotation, classes)
        pictures += [Picture(picture, part, read) for part in by_list or by_folder]
    return picture_dataset(str(folder), classes, pictures, problems)


def _is_voc(file: Path) -> bool:
    """One that is empty is taken for a damaged one, and CVAT's own <annotations> is not one."""
    with file.open("rb") as opened:
        start = opened.read(1000)
    return not start or b"<annotation>" in start or b"<annotation " in start


def _picture_of(file: Path, content: VocFile, by_stem: dict[str, list[Path]]) -> Path:
    """By the XML file's own name first, since <filename> is stale once files are renamed."""
    paths = by_stem.get(file.stem) or by_stem.get(PureWindowsPath(content.picture).stem)
    if not paths:
        raise FusionError(f"{file} has no picture named {file.stem} or {content.picture!r}.")
    return max(paths, key=lambda path: len({*path.parts} & {*file.parts}))


def _image_sets(folder: Path) -> dict[str, set[str]]:
    """The stems of each part. `trainval` serves for train, less whatever val lists."""
    lists = {
        file.stem.lower(): {Path(line).name for line in read_lines(file) if line}
        for depth in range(DEPTH - 1)
        for file in folder.glob("*/" * depth + "ImageSets/Main/*.txt")
        if "_" not in file.stem  # Those of single classes, such as cat_train.txt.
    }
    both = lists.pop("trainval", set())
    parts = {part: stems for name, stems in lists.items() if (part := part_named(name))}
    return {"train": both - parts.get("val", set())} | parts
