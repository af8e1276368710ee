"""Write a store's arrays, on all cores, into a file that survives being killed."""

import json
import shutil
import time
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from fusion.io.locations import in_units
from fusion.io.outputs import force_to_disk, write_json
from fusion.io.parallel import cores, in_parallel, threads
from fusion.io.raster import ALL, strips
from fusion.store.building.contents import Contents, Piece, size_of
from fusion.store.building.journal import Journal, digest
from fusion.store.container import Container, lay_out
from fusion.store.layers import Layer
from registry import FusionError

STRIP_VALUES = 1 << 21
WARPED_ROWS = 256
"""Warping works in tiles of this height, so a photo's strips are cut to match."""


def check_room(folder: Path, pieces: Sequence[Piece]) -> None:
    """The store's own structure takes about 2 kB for each piece."""
    needed, free = size_of(pieces) + 2000 * len(pieces), shutil.disk_usage(folder).free
    if needed > free:
        raise FusionError(
            f"The store needs at least {in_units(needed)} more, but {folder} has {in_units(free)} "
            "free. Make room and run the command again, or choose another --out."
        )


def write_store(
    path: Path, contents: Contents, journal: Journal, earlier: Container | None
) -> None:
    """Fill `path`, going on where a killed run stopped and copying what `earlier` has already."""
    layout = _layout(path, contents, journal)
    done = partial(digest, "written", layout["id"])
    waiting = [piece for piece in contents.pieces if done(piece.path) not in journal]
    check_room(path.parent, waiting)

    with threads(cores()) as pool:
        known = {key: at for at, key in earlier.document("pieces").items()} if earlier else {}
        filler = _Filler(path, layout["offsets"], pool)

        def fill(piece: Piece) -> None:
            if earlier and piece.key in known:
                for name in piece.slots:
                    filler.copy(f"{piece.path}/{name}", earlier.array(f"{known[piece.key]}/{name}"))
            elif isinstance(source := piece.open(), Layer):
                filler.convert(piece, source)
            else:
                filler.copy(f"{piece.path}/values", source)
            journal.add(done(piece.path))

        in_parallel(fill, waiting, "Writing the store")
    force_to_disk(path)


def _layout(path: Path, contents: Contents, journal: Journal) -> dict:
    """The offsets in the unfinished file, which is begun anew if its contents are to differ."""
    keys = {piece.path: piece.key for piece in contents.pieces}
    wanted = digest(contents.manifest, keys)
    saved = path.with_suffix(".json")
    booted = time.time() - time.monotonic()
    with suppress(FileNotFoundError, ValueError, KeyError):
        layout = json.loads(saved.read_bytes())
        # After a power cut, pieces that the journal calls written may never have reached the disk.
        is_same_boot = abs(layout["booted"] - booted) < 10
        if is_same_boot and (layout["contents"], layout["size"]) == (wanted, path.stat().st_size):
            return layout

    saved.unlink(missing_ok=True)
    path.unlink(missing_ok=True)
    path.parent.mkdir(exist_ok=True)
    check_room(path.parent, contents.pieces)
    documents = {
        "manifest": contents.manifest.model_dump_json(),
        "pieces": json.dumps(keys),
        "journal": json.dumps(journal.used, sort_keys=True),
    }
    slots = {f"{p.path}/{name}": slot for p in contents.pieces for name, slot in p.slots.items()}
    offsets = lay_out(path, documents, slots, contents.links)
    layout = {
        "id": uuid.uuid4().hex,
        "booted": booted,
        "contents": wanted,
        "size": path.stat().st_size,
        "offsets": offsets,
    }
    write_json(saved, layout)
    return layout


@dataclass(frozen=True)
class _Filler:
    path: Path
    offsets: Mapping[str, int]
    pool: Executor

    def copy(self, name: str, array: np.ndarray) -> None:
        for rows in strips(len(array), array[0].size, STRIP_VALUES):
            self._write(name, rows.start, array[rows])

    def convert(self, piece: Piece, layer: Layer) -> None:
        def strip(rows: slice) -> None:
            values, valid = layer.read(rows, ALL)
            self._write(f"{piece.path}/values", rows.start * layer.scale, values)
            if "valid" in piece.slots:
                self._write(f"{piece.path}/valid", rows.start, valid)

        lines, columns, channels = piece.slots["values"].shape
        line = columns * channels
        size = min(WARPED_ROWS * line, 8 * STRIP_VALUES) if layer.is_warped else STRIP_VALUES
        # Warping needs much memory, and OpenCV spreads it over the cores by itself.
        in_turn = layer.is_warped or lines * line <= size
        parts = strips(layer.shape[0], layer.scale * line, size)
        list(map(strip, parts) if in_turn else self.pool.map(strip, parts))

    def _write(self, name: str, row: int, values: np.ndarray) -> None:
        with self.path.open("r+b") as file:
            file.seek(self.offsets[name] + row * values[0].nbytes)
            file.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
