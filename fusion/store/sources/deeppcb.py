"""DeepPCB (Tang et al., 2019): registered pairs of a template and a tested picture."""

from functools import partial
from pathlib import Path

from fusion.io.annotations import read_corners
from fusion.io.raw import Reading
from fusion.io.text import read_lines
from fusion.store.dataset import Board, Camera, Capture, Dataset, Drawing
from fusion.store.sources.pictures import SUFFIXES, box_dataset

CLASSES = ("open", "short", "mousebite", "spur", "copper", "pin-hole")

_LISTS = {"train": "trainval.txt", "test": "test.txt"}
_ENDINGS = {"tested": "_test", "template": "_temp"}


def read_deeppcb(folder: Path) -> Dataset | None:
    """The official split has no validation part, so one is drawn from its training part."""
    roots = (root for root in (folder, folder / "PCBData") if any(root.glob("group*/*_not")))
    if (root := next(roots, None)) is None:
        return None

    boards, split, problems = {}, {}, []
    for part, name in _LISTS.items():
        ids = []
        for line in filter(None, read_lines(root / name)):
            if len(paths := line.split()) != 2:
                problems.append(f"{root / name}: {line!r} is not a picture and its label file.")
                continue
            board = _board(*(root / path for path in paths))
            boards[board.id] = board
            ids.append(board.id)
        split[part] = tuple(dict.fromkeys(ids))

    template = Camera(registered=True, is_checked=True, is_shared=True)
    cameras = {"tested": Camera(), "template": template}
    return box_dataset(str(folder), CLASSES, cameras, [*boards.values()], split, problems)


def _board(listed: Path, labels: Path) -> Board:
    """The lists name X.jpg, while the files are X_test and X_temp, in any picture format."""
    captures = {}
    for name, ending in _ENDINGS.items():
        paths = [listed.with_name(listed.stem + ending + suffix) for suffix in SUFFIXES]
        captures[name] = Capture(next(filter(Path.is_file, paths), paths[0]), Reading())
    boxes = Drawing("tested", partial(read_corners, labels, len(CLASSES)))
    return Board(listed.stem, listed.stem, captures, boxes=boxes)
