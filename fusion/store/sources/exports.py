"""Folders as COCO, Pascal VOC, CVAT and LabelMe lay them out: photos, and files of shapes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from unicodedata import normalize

from fusion.io.annotations import Annotation
from fusion.io.console import note
from fusion.io.drawings import SUFFIXES, Drawings, find_drawings
from fusion.io.labels import Coding, background_of
from fusion.io.locations import is_hidden
from fusion.io.shapes import IGNORED, Shape, Sheet
from fusion.store.dataset import Dataset, refuse, some
from fusion.store.sources.drawn import note_crowds
from fusion.store.sources.names import part_named
from fusion.store.sources.photos import Photos
from fusion.store.sources.pictures import Picture, picture_dataset
from fusion.store.sources.voc_masks import listed_classes
from registry import FusionError

DEPTH = 4
_OTHER_TASKS = ("person_keypoints", "panoptic", "stuff")


@dataclass(frozen=True)
class Export:
    """The files of shapes that a folder holds, by tool, and those that are damaged."""

    name: str
    root: Path
    files: dict[str, dict[Path, Drawings]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def dataset(self, *tools: str) -> Dataset | None:
        """The dataset of the first of `tools` that has drawn anything here."""
        for tool in tools:
            files = self.files.get(tool, {})
            if any(sheet.shapes for file in files.values() for sheet in file.sheets):
                return self._dataset(tool, files)
        return None

    def refuse_if_any(self) -> None:
        """Raise an error if there are label files, all of them damaged or empty."""
        refuse(self.problems, self.name)
        for files in self.files.values():
            raise FusionError(f"Nothing is drawn in {next(iter(files))}, or in any file like it.")

    def _dataset(self, tool: str, files: dict[Path, Drawings]) -> Dataset:
        extra = [path for path in files if tool == "COCO" and path.name.startswith(_OTHER_TASKS)]
        if 0 < len(extra) < len(files):
            note(f"Passing over {some(path.name for path in extra)}, of other tasks than boxes.")
            files = {path: file for path, file in files.items() if path not in extra}
        for other in self.files.keys() - {tool}:
            note(f"Reading the {tool} files of {self.name}, and passing over those of {other}.")
        sheets = [sheet for file in files.values() for sheet in file.sheets]
        kinds = {shape.kind for sheet in sheets for shape in sheet.shapes}
        are_boxes = tool in ("COCO", "VOC") or kinds == {"box"}
        classes = self._classes(list(files.values()), sheets, are_boxes)
        names = {name: label for label, name in enumerate(classes)}

        problems = list(self.problems)
        pictures = [
            Picture(path, part, partial(Annotation.of, sheet, names))
            if are_boxes
            else Picture(path, part, mask=sheet)
            for path, part, sheet in self._photos(files, problems)
        ]
        if are_boxes:
            note_crowds(sheets)
        if are_boxes and kinds != {"box"}:
            note("Outlines become boxes. For masks, give the file as `labels` in a dataset.yaml.")
        coding = None if are_boxes else Coding({}, {}, names)
        return picture_dataset(self.name, self.root, classes, pictures, problems, coding)

    def _classes(self, files: list[Drawings], sheets: list[Sheet], are_boxes: bool) -> list[str]:
        """By name, since files may number them differently."""
        declared = [name for file in files for name in file.classes]
        if not declared and not are_boxes:
            declared = list(listed_classes(self.root))
        drawn = sorted({shape.label for sheet in sheets for shape in sheet.shapes})
        names = (normalize("NFC", name.strip()) for name in (*declared, *drawn))
        classes = [name for name in dict.fromkeys(names) if name != IGNORED]
        if are_boxes:
            return classes
        if len(classes) < 2:
            raise FusionError(
                f"{self.name} draws only {', '.join(drawn)}, and masks need two classes. To make "
                f"the rest one, write a dataset.yaml with `classes: [background, {drawn[0]}]`."
            )
        return sorted(classes, key=lambda name: background_of((name,)) is None)

    def _photos(
        self, files: dict[Path, Drawings], problems: list[str]
    ) -> Iterator[tuple[Path, str | None, Sheet]]:
        photos = Photos(self.root)
        first: dict[Path, Sheet] = {}
        for path, file in files.items():
            own_name = "" if file.is_of_one_picture else path.stem
            of_file = part_named(own_name, *path.relative_to(self.root).parts[:-1])
            for sheet in file.sheets:
                part = part_named(sheet.part) or of_file
                try:
                    photo = photos.find(path, sheet.picture, part, file.is_of_one_picture)
                except FusionError as error:
                    problems.append(str(error))
                    continue
                other = first.setdefault(photo, sheet)
                if other is not sheet and not _are_alike(other.shapes, sheet.shapes):
                    problems.append(f"{other} and {sheet} label {photo} differently. Keep one.")
                yield photo, part or part_named(*photo.relative_to(self.root).parts[:-1]), sheet
        photos.note_the_rest()


def find_export(source: Path) -> Export:
    """The files of shapes in `source`, which is a dataset's folder or one file for all pictures."""
    if source.is_file():
        folder = source.resolve().parent
        root = folder.parent if folder.name.lower() == "annotations" else folder
        paths = [folder / source.name]
    else:
        root = source
        paths = [path for depth in range(DEPTH) for path in sorted(root.glob("*/" * depth + "*.*"))]

    export = Export(str(source), root)
    for path in (path for path in paths if path.suffix.lower() in SUFFIXES):
        if any(map(is_hidden, path.relative_to(root).parts)) or path.is_dir():
            continue
        try:
            found = find_drawings(path)
        except FusionError as error:
            if path.suffix.lower() != ".xml" or _may_be_labels(path):
                export.problems.append(str(error))
            continue
        if found:
            export.files.setdefault(found.tool, {})[path] = found
    return export


def _may_be_labels(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1000).replace(b"\0", b"")
    return len(start) < 100 or b"<annotation" in start


def _are_alike(first: Sequence[Shape], second: Sequence[Shape]) -> bool:
    return sorted((s.label, *s.box()) for s in first) == sorted((s.label, *s.box()) for s in second)
