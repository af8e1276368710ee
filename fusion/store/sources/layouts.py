"""Tell which kind of dataset a path holds, and read it."""

from pathlib import Path

from fusion.io.console import note
from fusion.io.documents import read_yaml
from fusion.io.locations import open_archive
from fusion.store.dataset import Dataset
from fusion.store.sources import pcb_vision, yolo
from fusion.store.sources.class_folders import read_class_folders
from fusion.store.sources.deeppcb import read_deeppcb
from fusion.store.sources.described import read_described
from fusion.store.sources.exports import find_export
from fusion.store.sources.grouping import grouped
from fusion.store.sources.voc_masks import mask_folders, read_voc_masks
from registry import FusionError


def read_dataset(source: Path, group_by: str | None = None) -> Dataset:
    """The dataset at `source`, whichever its layout.

    Args:
        source: A folder, a dataset.yaml or data.yaml, one COCO or CVAT file, or PCB-Vision's zip.
        group_by: A pattern such as `{group}_*` that finds a sample's group in its name, or `none`.
    """
    if not source.exists():
        raise FusionError(f"{source} does not exist.")
    if (dataset := find_dataset(source, group_by)) is None:
        raise FusionError(
            f"{source} is not a dataset.yaml, a folder with one, PCB-Vision's folder or zip, "
            "the folder of DeepPCB or of a YOLO, Pascal VOC, COCO, CVAT or LabelMe dataset, "
            "or a folder of pictures for each class. "
            "For files of your own, write a dataset.yaml beside them, such as:\n"
            "  classes: [others, ic, capacitor]\n"
            "  modalities:\n"
            "    rgb: photos/{id}.jpg\n"
            "    hsi: cubes/{id}.hdr\n"
            "  labels: masks/{id}.png"
        )
    return dataset


def find_dataset(source: Path, group_by: str | None = None) -> Dataset | None:
    """As `read_dataset`, but None if `source` is in no layout that we know."""
    changes: dict[str, object] = {"group_by": group_by} if group_by else {}
    names = ("dataset.yaml", "dataset.yml", "data.yaml", "data.yml")
    for file in (source, *(source / name for name in names)):
        if file.suffix.lower() in (".yaml", ".yml") and file.is_file():
            description = read_yaml(file, as_typed=True)
            if yolo.is_yolo(description):
                return grouped(yolo.from_description(description, file), group_by, {})
            return _described(description | changes, file)
    if dataset := _from_pcb_vision(source, changes, str(source)):
        return dataset
    dataset = read_deeppcb(source) or _of_pictures(source, bool(group_by))
    return dataset and grouped(dataset, group_by, {})


def _of_pictures(source: Path, is_grouped: bool) -> Dataset | None:
    export = find_export(source)
    if dataset := export.dataset("COCO", "VOC"):
        for folder in mask_folders(source):
            note(f"This store holds the boxes. For the masks, prepare {folder}.")
        return dataset
    dataset = yolo.from_class_list(source) or export.dataset("CVAT", "LabelMe")
    if dataset := dataset or read_voc_masks(source):
        return dataset
    export.refuse_if_any()
    return read_class_folders(source, is_grouped)


def _described(description: dict[str, object], file: Path) -> Dataset:
    if (archive := description.pop("pcb_vision", None)) is None:
        return read_described(description, file.parent, str(file))
    if dataset := _from_pcb_vision(file.parent / str(archive), description, str(file)):
        return dataset
    raise FusionError(f"{file}: {archive} is not PCB-Vision's folder or zip.")


def _from_pcb_vision(source: Path, changes: dict[str, object], name: str) -> Dataset | None:
    is_zip = source.suffix.lower() == ".zip" and source.is_file()
    root = pcb_vision.find_root(open_archive(source) if is_zip else source)
    if root is None:
        return None
    return read_described(pcb_vision.description(root, str(source)) | changes, root, name)
