"""The keys of dataset.yaml. docs/data.md and docs/labels.md explain each."""

from collections import Counter
from contextlib import suppress
from typing import Annotated, Any, Literal, Self
from unicodedata import normalize

from PIL import ImageColor
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from fusion.io.labels import Coding, Colour, Edges
from fusion.io.raw import Positive, Reading
from fusion.store.pairing import SCALES
from registry import UNLABELLED, unknown

NO_CLASS = "unlabelled"


def _name(name: str) -> str:
    if not name.replace("-", "_").isidentifier():
        raise ValueError("a name begins with a letter, and holds only letters, digits, _ and -.")
    return name


def _scale(scale: int) -> int:
    if scale not in SCALES:
        raise ValueError(
            f"pixels per frame pixel are one of {SCALES}. To scale values, use `divide_by`."
        )
    return scale


def _listed(given: object) -> object:
    return [given] if isinstance(given, str) else given


def _code(given: Any) -> int | Colour:
    """A mask's value, or its colour as a name, '#rrggbb' or [r, g, b]."""
    if isinstance(given, list) and len(given) == 3:
        given = f"rgb({given[0]},{given[1]},{given[2]})"
    if isinstance(given, str):
        try:
            return int(given) if given.lstrip("-").isdecimal() else ImageColor.getrgb(given)[:3]
        except ValueError:
            pass
    raise ValueError("give a whole number, or a colour as red, [255, 0, 0] or '#ff0000' in quotes.")


def _ignored(given: object) -> object:
    """NaN is unlabelled in any case. A colour stays text too: a shape's label may be `tan`."""
    listed = _listed(given)
    if not isinstance(listed, list):
        return listed
    found: list[object] = []
    for one in listed:
        if not isinstance(one, str):
            found.append(_code(one))
        elif one.lower().strip(".") != "nan":
            found.append(one)
            with suppress(ValueError):
                found.append(_code(one))
    return found


def _classes(given: object) -> object:
    if isinstance(given, dict) and set(given) == {str(index) for index in range(len(given))}:
        names = [given[str(index)] for index in range(len(given))]
        given = given if all(str(name).isdecimal() for name in names) else names
    if not isinstance(given, list):
        return given
    if not all(isinstance(name, str) for name in given):
        raise ValueError("give a list of names. Quote a name such as 'null' or 'a: b'.")
    if repeated := [name for name, count in Counter(given).items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} is listed twice.")
    return {name: str(index) for index, name in enumerate(given)}


Name = Annotated[str, AfterValidator(_name)]
Id = Annotated[str, AfterValidator(lambda text: normalize("NFC", text))]
Ids = Annotated[list[Id], BeforeValidator(_listed)]
Code = Annotated[int | Colour, BeforeValidator(_code)]
OnGrids = Annotated[
    dict[str, str], BeforeValidator(lambda given: {"": given} if isinstance(given, str) else given)
]
"""Patterns by modality. A bare pattern is on the frame, which the empty name stands for."""


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _skip_empty(cls, given: object) -> object:
        if isinstance(given, dict):
            return {key: value for key, value in given.items() if value is not None}
        return given


class ModalityEntry(_Entry, Reading):
    path: Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)]
    scale: Annotated[int, AfterValidator(_scale)] | None = None
    registered: bool | None = None
    rig: Any = None
    aligner: str | dict[str, Any] | None = None
    target: bool = False


class SplitEntry(_Entry):
    train: Ids = []
    val: Ids | None = Field(None, validation_alias=AliasChoices("val", "validation", "valid"))
    test: Ids = []


class AlignmentEntry(_Entry):
    """One of: a matrix, or the path of an alignment.json, or points in both pictures."""

    matrix: Any = None
    points: list[Any] | None = None
    frame_points: list[Any] | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        given = (self.matrix is not None, bool(self.points), bool(self.frame_points))
        if given not in ((True, False, False), (False, True, True)):
            raise ValueError("give either `matrix`, or both `points` and `frame_points`.")
        return self


class DatasetFile(_Entry):
    version: Literal["1"] = "1"
    classes: Annotated[dict[str, Code], BeforeValidator(_classes), Field(max_length=255)] = {}
    ignore: Annotated[list[int | Colour | str], BeforeValidator(_ignored)] = []
    undrawn: str | None = None
    mask_edges: Edges = "auto"
    modalities: dict[
        Name,
        Annotated[
            ModalityEntry,
            BeforeValidator(lambda given: given if isinstance(given, dict) else {"path": given}),
        ],
    ] = Field(min_length=1)
    frame: str | None = None
    registered: bool = False
    rig: Any = None
    aligner: str | dict[str, Any] | None = None
    alignments: dict[Id, dict[str, AlignmentEntry]] = {}
    labels: OnGrids = {}
    label_sets: dict[Name, OnGrids] = {}
    label_maps: dict[Literal["train", "val", "test"], str] = {}
    boxes: OnGrids = {}
    board_masks: OnGrids = {}
    ids: Ids | None = None
    exclude: Ids = []
    unlabelled: Ids = []
    groups: dict[str, Ids] = {}
    group_by: str | None = None
    splits: SplitEntry | None = None
    split_sets: dict[Name, SplitEntry] = {}
    split_seed: int = Field(0, ge=0)
    pixel_size_mm: Positive | None = None
    simulated: bool = False

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.labels or self.label_sets or self.label_maps) and len(self.classes) < 2:
            raise ValueError("`classes` must name at least two classes, the background included.")
        if self.boxes and (self.labels or self.label_sets or len(self.boxes) > 1):
            raise ValueError("`boxes` takes the place of `labels`, and is drawn on one modality.")
        if self.boxes and not self.classes:
            raise ValueError("`classes` must name the classes of the boxes.")
        if "default" in (*self.label_sets, *self.split_sets):
            raise ValueError("`default` is the name of `labels` and `splits`. Choose another.")
        if self.undrawn and self.undrawn not in (NO_CLASS, *self.classes):
            raise ValueError(
                f"undrawn: {unknown('class', self.undrawn, [*self.classes, NO_CLASS])}"
            )
        codes = Counter([*self.classes.values(), *dict.fromkeys(self.ignore)])
        if repeated := [code for code, count in codes.items() if count > 1]:
            raise ValueError(
                f"{repeated[0]} stands for two things in `classes` and `ignore`. To ignore a "
                "value, give each class its own, as in `classes: {ic: 1, capacitor: 2}`."
            )
        return self

    @model_validator(mode="after")
    def _has_an_input_as_frame(self) -> Self:
        if self.frame in self.targets or len(self.targets) == len(self.modalities):
            raise ValueError("a `target` cannot be the frame, since new samples have none.")
        return self

    @property
    def targets(self) -> tuple[str, ...]:
        """The modalities that hold what is to be predicted."""
        return tuple(name for name, entry in self.modalities.items() if entry.target)

    @property
    def coding(self) -> Coding:
        """How the files of labels are understood."""
        labels: dict[object, int] = {code: n for n, code in enumerate(self.classes.values())}
        labels |= dict.fromkeys(self.ignore, UNLABELLED)
        names = {name: label for name, label in labels.items() if isinstance(name, str)}
        names |= {name: label for label, name in enumerate(self.classes)}
        # Each of a scene's label maps leaves the others' pixels undrawn.
        undrawn = self.undrawn or (NO_CLASS if self.label_maps else None)
        return Coding(
            names=names,
            undrawn=names.get(undrawn, UNLABELLED) if undrawn else None,
            edges=self.mask_edges,
            values={code: label for code, label in labels.items() if isinstance(code, int)},
            colours={code: label for code, label in labels.items() if isinstance(code, tuple)},
        )
