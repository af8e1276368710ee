"""COCO datasets: one JSON file for each part, or one for all."""

from functools import partial
from pathlib import Path, PureWindowsPath

from pydantic import BaseModel, ValidationError

from fusion.io.annotations import Annotation
from fusion.io.boxes import Boxes
from fusion.io.locations import is_hidden, reading_errors
from fusion.store.dataset import Dataset
from fusion.store.sources.pictures import Picture, part_named, picture_dataset, pictures_in
from registry import UNLABELLED, FusionError

MAX_BYTES = 10**9
_OTHER_TASKS = ("captions", "person_keypoints", "panoptic", "stuff", "image_info")

Id = int | str


class _Image(BaseModel):
    id: Id
    file_name: str
    width: int | None = None
    height: int | None = None


class _Object(BaseModel):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    iscrowd: bool = False


class _Category(BaseModel):
    id: Id
    name: str
    supercategory: str | None = None


class _File(BaseModel):
    images: list[_Image]
    annotations: list[_Object]
    categories: list[_Category]


def read_coco(source: Path) -> Dataset | None:
    """`source` is a dataset's folder, or one annotation file."""
    if source.is_file():
        folder = source.resolve().parent
        root = folder.parent if folder.name.lower() == "annotations" else folder
        candidates = [folder / source.name] * (source.suffix.lower() == ".json")
    else:
        root, candidates = source, sorted([*source.glob("*.json"), *source.glob("*/*.json")])
    files = {path: content for path in candidates if (content := _content(path))}
    if not files:
        return None

    classes = _classes([*files.values()])
    by_name: dict[str, list[Path]] = {}
    for path in pictures_in(root):
        by_name.setdefault(path.name, []).append(path)

    pictures: list[Picture] = []
    problems: list[str] = []
    for path, content in files.items():
        part = part_named(path.stem, *path.relative_to(root).parent.parts)
        rows = _rows(path, content, classes, problems)
        for image in content.images:
            written = PureWindowsPath(image.file_name)
            if written.name not in by_name:
                problems.append(f"{path} lists {image.file_name}, which is not under {root}.")
                continue
            picture = max(by_name[written.name], key=partial(_likeness, written, part, root))
            shape = (image.height, image.width) if image.height and image.width else None
            boxes = Boxes.from_rows(rows[image.id])
            read = partial(Annotation, f"{path}, {image.file_name},", boxes, shape)
            pictures.append(Picture(picture, part, read))
    return picture_dataset(str(source), classes, pictures, problems)


def _content(path: Path) -> _File | None:
    """None for a JSON file of another kind."""
    if is_hidden(path.name) or path.name.startswith(_OTHER_TASKS):
        return None
    if path.stat().st_size > MAX_BYTES:
        raise FusionError(f"{path} is over {MAX_BYTES // 10**9} GB, the limit for a COCO file.")
    with reading_errors(path):
        text = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        return _File.model_validate_json(text)
    except ValidationError as error:
        if b'"images"' not in text and b'"annotations"' not in text:
            return None
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise FusionError(f"{path} is not a whole COCO file: {where} {first['msg']}.") from None


def _classes(files: list[_File]) -> list[str]:
    """By name, since files may number them differently. Roboflow adds a parent with no boxes."""
    names: dict[str, bool] = {}
    for content in files:
        used = {one.category_id for one in content.annotations}
        parents = {one.supercategory for one in content.categories if one.supercategory != one.name}
        for one in sorted(content.categories, key=lambda one: str(one.id).zfill(20)):
            names[one.name] = names.get(one.name) or one.id in used or one.name not in parents
    return [name for name, is_class in names.items() if is_class]


def _rows(path: Path, content: _File, classes: list[str], problems: list[str]) -> dict[Id, list]:
    labels = {one.id: classes.index(one.name) for one in content.categories if one.name in classes}
    rows: dict[Id, list] = {image.id: [] for image in content.images}
    if len(rows) < len(content.images):
        problems.append(f"{path} gives two images one id, so their boxes cannot be told apart.")
    for one in content.annotations:
        if one.image_id not in rows:
            problems.append(f"{path} has a box on image {one.image_id}, which it does not list.")
        elif one.category_id not in labels:
            problems.append(f"{path} uses category {one.category_id}, which it does not list.")
        else:
            x, y, width, height = one.bbox
            label = UNLABELLED if one.iscrowd else labels[one.category_id]
            rows[one.image_id].append([x, y, x + width, y + height, label])
    return rows


def _likeness(written: PureWindowsPath, part: str | None, root: Path, path: Path) -> tuple:
    """Among pictures of one name: the one on the written path, then the one in the same part."""
    folders = path.relative_to(root).parent.parts
    return len({*folders} & {*written.parts}), part_named(*folders) == part
