"""A pair's distortion as plain numbers, for alignment.json and a store's manifest."""

from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from fusion.alignment.distortion import Distortion, Lens, Offsets

Row = tuple[float, float, float]
Point = tuple[float, float]
Length = Annotated[float, Field(gt=0)]
Coefficient = Annotated[float, Field(gt=-0.5, lt=0.5)]


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class SavedLens(_Record):
    centre: Point
    radius: Length
    coefficients: tuple[Coefficient, Coefficient, Coefficient, Coefficient]

    @classmethod
    def of(cls, lens: Lens) -> Self:
        return cls(
            centre=lens.centre.tolist(), radius=lens.radius, coefficients=lens.coefficients.tolist()
        )

    def unpacked(self) -> Lens:
        return Lens(np.array(self.centre), self.radius, np.array(self.coefficients))


class SavedOffsets(_Record):
    origin: Point
    spacing: tuple[Length, Length]
    values: tuple[tuple[Point, ...], ...] = Field(min_length=4)

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        widths = {len(row) for row in self.values}
        if len(widths) > 1 or widths & {0, 2, 3}:
            raise ValueError("each row of `values` needs one offset, or the same four or more.")
        return self

    @classmethod
    def of(cls, offsets: Offsets) -> Self:
        return cls(origin=offsets.origin, spacing=offsets.spacing, values=offsets.values.tolist())

    def unpacked(self) -> Offsets:
        return Offsets(self.origin, self.spacing, np.array(self.values))


class SavedDistortion(_Record):
    matrix: tuple[Row, Row, Row]
    lens: SavedLens | None = None
    lines: SavedOffsets | None = None
    field: SavedOffsets | None = None

    @model_validator(mode="after")
    def _can_be_inverted(self) -> Self:
        if np.linalg.matrix_rank(np.array(self.matrix)) < 3:
            raise ValueError("its `matrix` flattens the picture.")
        return self

    @classmethod
    def of(cls, distortion: Distortion) -> Self:
        return cls(
            matrix=distortion.matrix.tolist(),
            lens=SavedLens.of(distortion.lens) if distortion.lens else None,
            lines=SavedOffsets.of(distortion.lines) if distortion.lines else None,
            field=SavedOffsets.of(distortion.field) if distortion.field else None,
        )

    def unpacked(self) -> Distortion:
        return Distortion(
            np.array(self.matrix),
            self.lens.unpacked() if self.lens else None,
            self.lines.unpacked() if self.lines else None,
            self.field.unpacked() if self.field else None,
        )
