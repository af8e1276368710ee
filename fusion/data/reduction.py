"""A scene at a fraction of its resolution, where large parts look like small ones."""

from collections.abc import Mapping, Sequence

from fusion.data.view import nearest, rescaled
from fusion.store.scene import Scene, Window

SMALLEST_SIDE = 16


class Reduced:
    """A `Scene` whose pixels are blocks of `factor` × `factor`. An incomplete block is left out."""

    def __init__(self, scene: Scene, factor: int) -> None:
        self.scene, self.factor = scene, factor

    @property
    def shape(self) -> tuple[int, int]:
        return self.scene.shape[0] // self.factor, self.scene.shape[1] // self.factor

    @property
    def gains(self) -> Mapping[str, float]:
        return self.scene.gains

    def read(self, rows: slice, columns: slice) -> Window:
        factor = self.factor
        window = self.scene.read(
            *(slice(s.start * factor, s.stop * factor) for s in (rows, columns))
        )
        values = {
            name: rescaled(kept, (kept.shape[0] // factor, kept.shape[1] // factor))
            for name, kept in window.values.items()
        }
        shape = rows.stop - rows.start, columns.stop - columns.start
        return Window(values, nearest(window.valid, shape))


def reductions_of(scene: Scene, factors: Sequence[int]) -> dict[int, Scene]:
    """The scene at each factor that leaves something to see, and always at the first."""
    return {
        factor: scene if factor == 1 else Reduced(scene, factor)
        for factor in factors
        if factor == 1 or min(scene.shape) // factor >= SMALLEST_SIDE
    }
