"""Find the photo that a label file belongs to, among previews and masks of the same name."""

import filecmp
import re
from pathlib import Path, PureWindowsPath
from unicodedata import normalize

from fusion.io.console import note
from fusion.store.dataset import some
from fusion.store.sources.names import part_named
from fusion.store.sources.pictures import pictures_in
from registry import FusionError

_DERIVED = re.compile(
    r"visuali[sz]|preview|overlay|^Segmentation|(\b|_)(vi[sz]|masks?|gt|thumb\w*|drawn)(\b|_)",
    re.IGNORECASE,
)
_PHOTOS = re.compile(r"(jpe?g|png|rgb)?_?(images?|imgs?|photos?)", re.IGNORECASE)


def is_derived(path: Path, root: Path) -> bool:
    """Whether a folder between `root` and `path` is one of previews or masks."""
    return any(_DERIVED.search(name) for name in path.relative_to(root).parts[:-1])


class Photos:
    """The pictures under `root`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._used: set[str] = set()
        self._by_stem: dict[str, list[Path]] = {}
        for path in pictures_in(root):
            self._by_stem.setdefault(_key(path.stem), []).append(path)

    def find(self, file: Path, written: str, part: str | None, by_own_name: bool) -> Path:
        """The photo of a label file.

        Args:
            file: The label file.
            written: The photo's path as that file gives it.
            part: The part of the split that the file is of.
            by_own_name: Try the file's own name first, since renaming leaves `written` stale.
        """
        path = PureWindowsPath(written)
        stems = [file.stem] * by_own_name + [path.stem, path.name, path.stem.partition("-")[2]]
        found = ([one for one in self._by_stem.get(_key(s), ()) if one != file] for s in stems)
        if not (candidates := next(filter(None, found), [])):
            name = written or file.stem
            raise FusionError(f"{file} has no picture: {name} is not under {self._root}.")
        self._used.add(_key(candidates[0].stem))
        if len(candidates) == 1:
            return candidates[0]

        ranks = {one: self._likeness(one, file, path, part) for one in candidates}
        best, second, *_ = sorted(candidates, key=ranks.__getitem__, reverse=True)
        if ranks[best] == ranks[second] and not filecmp.cmp(best, second, shallow=False):
            raise FusionError(
                f"{file} may belong to {best} or to {second}. Move away the one that is not the "
                "photo, or write a dataset.yaml."
            )
        return best

    def note_the_rest(self) -> None:
        """Say which pictures no call of `find` has asked for."""
        rest = (paths[0] for stem, paths in self._by_stem.items() if stem not in self._used)
        if names := [path.name for path in rest if not is_derived(path, self._root)]:
            note(f"Left out, since no label file says what is on them: {some(names)}.")

    def _likeness(self, one: Path, file: Path, written: PureWindowsPath, part: str | None) -> tuple:
        folders = one.relative_to(self._root).parts[:-1]
        return (
            not is_derived(one, self._root),
            len({*folders} & {*written.parts}),
            part is not None and part_named(*folders) == part,
            any(map(_PHOTOS.fullmatch, folders)),
            len({*one.parent.parts} & {*file.parts}),
            one.suffix.lower() == written.suffix.lower(),
            one.stem == written.stem,
            one.parent == file.parent,
        )


def _key(stem: str) -> str:
    return normalize("NFC", stem).casefold()
