"""Tell which kind of dataset a path holds, and read it."""

from pathlib import Path

from fusion.io.documents import read_yaml
from fusion.io.locations import open_archive
from fusion.store.dataset import Dataset
from fusion.store.sources import pcb_vision, yolo
from fusion.store.sources.class_folders import read_class_folders
from fusion.store.sources.coco import read_coco
from fusion.store.sources.deeppcb import read_deeppcb
from fusion.store.sources.described import read_described
from fusion.store.sources.voc import read_voc_dataset
from registry import FusionError


def read_dataset(source: Path) -> Dataset:
    if not source.exists():
        raise FusionError(f"{source} does not exist.")
    if (dataset := find_dataset(source)) is None:
        raise FusionError(
            f"{source} is not a dataset.yaml, a folder with one, PCB-Vision's folder or zip, "
            "the folder of DeepPCB or of a YOLO, Pascal VOC or COCO dataset, "
            "or a folder of pictures for each class. "
            "For files of your own, write a dataset.yaml beside them, such as:\n"
            "  classes: [others, ic, capacitor]\n"
            "  modalities:\n"
            "    rgb: photos/{id}.jpg\n"
            "    hsi: cubes/{id}.hdr\n"
            "  labels: masks/{id}.png"
        )
    return dataset


def find_dataset(source: Path) -> Dataset | None:
    names = ("dataset.yaml", "dataset.yml", "data.yaml", "data.yml")
    for file in (source, *(source / name for name in names)):
        if file.suffix.lower() in (".yaml", ".yml") and file.is_file():
            return _from_yaml(file)
    return (
        _from_pcb_vision(source, {}, str(source))
        or read_deeppcb(source)
        or read_coco(source)
        or read_voc_dataset(source)
        or yolo.from_class_list(source)
        or read_class_folders(source)
    )


def _from_yaml(file: Path) -> Dataset:
    description = read_yaml(file, as_typed=True)
    if yolo.is_yolo(description):
        return yolo.from_description(description, file)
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
