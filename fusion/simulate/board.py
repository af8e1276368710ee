"""One simulated board, as a line-scan camera and a photo camera above a belt would see it."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from fusion.io.raster import strips
from fusion.simulate.layout import FINE, draw_board
from fusion.simulate.materials import Material, palette


class Board:
    """Everything about a board follows from its seed and its number.

    `map_points` is the true map from the photo's pixel centres to the cube's. `homography` is that
    map for a perfect lens and an even belt.
    """

    def __init__(
        self,
        seed: int,
        number: int,
        size: tuple[int, int],
        bands: int,
        *,
        photo_size: tuple[int, int] | None = None,
        registered: bool = False,
        complementary: bool = False,
        wander: float = 0.0,
        lens: float = 0.0,
    ) -> None:
        self._seed = [seed, number]
        self._engraved = complementary
        self.size = size
        self.wavelengths = np.linspace(400, 1000, bands).round(2)

        rng = np.random.default_rng(self._seed)
        self._colours, self._spectra = palette(rng, self.wavelengths)
        room = np.array(size[::-1], float)
        if registered:
            self.photo_size = photo_size or (size[0] * FINE, size[1] * FINE)
            self.homography = _enlarging(room / self.photo_size[::-1])
        else:
            self.photo_size, self.homography = _mount_camera(rng, size, photo_size)
            room = np.minimum(room, self.homography.diagonal()[:2] * self.photo_size[::-1])
        self._materials = draw_board(rng, size, room, decoys=complementary)
        self._lens = lens
        self._belt = wander * _wandering(np.random.default_rng([*self._seed, 3]), size[0] * FINE)

    def map_points(self, points: np.ndarray) -> np.ndarray:
        """Where (n, 2) pixel centres of the photo lie in the cube."""
        ideal = np.column_stack(self._undistorted(*points.T))
        x, y = (ideal @ self.homography[:2, :2].T + self.homography[:2, 2]).T
        lines = (np.arange(len(self._belt)) + 0.5) / FINE - 0.5
        return np.column_stack([x, y - np.interp(y, lines + self._belt, self._belt)])

    def cube_labels(self, classes: np.ndarray) -> np.ndarray:
        """The class that covers most of each cube pixel, given each material's class."""
        members = np.eye(classes.max() + 1, dtype=np.float32)[:, classes]
        parts = strips(self.size[0], self.size[1] * len(Material))
        return np.vstack([(members @ self._shares(rows)).argmax(1).astype("u1") for rows in parts])

    def photo_labels(self, classes: np.ndarray) -> np.ndarray:
        """The class under the centre of each photo pixel."""
        return np.vstack([classes[self._view(rows)] for rows in strips(*self.photo_size)])

    def write_cube(self, path: Path) -> None:
        """Write float32 reflectance, interleaved by line, a strip at a time."""
        rng = np.random.default_rng([*self._seed, 1])
        lines, samples = self.size
        level = np.interp(self.wavelengths, [400, 450, 930, 1000], [0.03, 0.004, 0.004, 0.01])
        noise = level.astype(np.float32)[:, None]
        along, across = _light(rng, lines, 0.06), _light(rng, samples, 0.08)
        across *= rng.normal(1, 0.006, samples)

        with path.open("wb") as file:
            for rows in strips(lines, samples * max(len(noise), len(Material))):
                shares = self._shares(rows) * along[rows, None, None] * across
                strip = self._spectra.T @ shares
                strip += noise * rng.standard_normal(strip.shape, np.float32)
                strip.astype("<f4", copy=False).tofile(file)

    def write_photo(self, path: Path) -> None:
        rng = np.random.default_rng([*self._seed, 2])
        height, width = self.photo_size
        colours = (self._colours * rng.uniform(0.92, 1.08, 3)).clip(0, 255).astype(np.uint8)
        along, across = _light(rng, height, 0.12), _light(rng, width, 0.12)

        photo = Image.new("RGB", (width, height))
        for rows in strips(height, width):
            strip = self._view(rows, colours).astype(np.float32)
            if self._engraved:
                strip += self._engraving(rows)[..., None]
            strip *= (along[rows, None] * across)[..., None]
            strip += 2.5 * rng.standard_normal(strip.shape, np.float32)
            photo.paste(Image.fromarray(strip.clip(0, 255).astype(np.uint8)), (0, rows.start))
        photo.save(path, quality=92)

    def _shares(self, rows: slice) -> np.ndarray:
        """(lines, materials, samples): how much of each cube pixel each material covers."""
        nominal = np.arange(rows.start * FINE, rows.stop * FINE)
        strayed = nominal + np.round(FINE * self._belt[nominal]).astype(int)
        fine = self._materials.take(strayed, axis=0, mode="clip")
        lines, samples = rows.stop - rows.start, self.size[1]
        line, sample = np.arange(lines * FINE) // FINE, np.arange(samples * FINE) // FINE
        slots = (line[:, None] * len(Material) + fine) * samples + sample
        counts = np.bincount(slots.ravel(), minlength=lines * len(Material) * samples)
        return counts.reshape(lines, -1, samples).astype(np.float32) / FINE**2

    def _view(self, rows: slice, colours: np.ndarray | None = None) -> np.ndarray:
        """These rows of the photo, as materials or in their colours."""
        height, width = rows.stop - rows.start, self.photo_size[1]
        to_map = (_enlarging(np.full(2, FINE)) @ self.homography)[:2]
        if self._lens:
            return self._through_lens(rows, to_map, colours)
        to_map[:, 2] += to_map[:, 1] * rows.start
        reach = to_map[1] @ [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]
        top = int(np.clip(reach.min() - 3, 0, len(self._materials) - 1))
        to_map[1, 2] -= top

        part, method = self._ground(top, reach.max(), colours)
        return cv2.warpAffine(
            part,
            to_map,
            (width, height),
            flags=method | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )

    def _through_lens(
        self, rows: slice, to_map: np.ndarray, colours: np.ndarray | None
    ) -> np.ndarray:
        y, x = np.ogrid[rows, : self.photo_size[1]]
        x, y = self._undistorted(x, y)
        across, down = ((a * x + b * y + c).astype(np.float32) for a, b, c in to_map)
        top = int(np.clip(down.min() - 3, 0, len(self._materials) - 1))
        part, method = self._ground(top, down.max(), colours)
        return cv2.remap(part, across, down - top, method, borderMode=cv2.BORDER_REPLICATE)

    def _ground(
        self, top: int, bottom: float, colours: np.ndarray | None
    ) -> tuple[np.ndarray, int]:
        """These rows of the map of materials, or their colours, and how to interpolate them."""
        part = self._materials[top : max(int(bottom) + 4, top + 1)]
        if colours is None:
            return part, cv2.INTER_NEAREST
        return cv2.GaussianBlur(colours.take(part, axis=0), (3, 3), 0.6), cv2.INTER_LINEAR

    def _undistorted(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        down, across = (np.array(self.photo_size) - 1) / 2
        gain = 1 + self._lens * ((x - across) ** 2 + (y - down) ** 2) / (across**2 + down**2)
        return across + (x - across) * gain, down + (y - down) * gain

    def _engraving(self, rows: slice) -> np.ndarray:
        """Hatching on real chips, too fine to survive averaging over a cube pixel."""
        y, x = np.ogrid[rows, : self.photo_size[1]]
        a, b = self.homography[0, :2] + self.homography[1, :2]
        return 40 * np.sin(2 * np.pi * 0.88 * (a * x + b * y)) * (self._view(rows) == Material.CHIP)


def _mount_camera(
    rng: np.random.Generator, size: tuple[int, int], photo_size: tuple[int, int] | None
) -> tuple[tuple[int, int], np.ndarray]:
    """A photo's size and homography, within the ranges found in PCB-Vision."""
    finer = rng.uniform(3.11, 3.38) * (1 + np.array([1, -1]) * rng.uniform(-0.033, 0.033))
    frame = np.array(size[::-1])
    width, height = photo_size[::-1] if photo_size else frame * finer * rng.uniform(1, 1.25, 2)
    photo = np.array([round(width), round(height)])

    homography = np.eye(3)
    homography[:2, :2] = cv2.getRotationMatrix2D((0, 0), rng.uniform(-2.3, 2.3), 1)[:, :2] / finer
    slack = np.maximum(photo / finer - frame, 0) / 2 + 0.02 * np.minimum(photo / finer, frame)
    homography[:2, 2] = frame / 2 - homography[:2, :2] @ photo / 2 + rng.uniform(-slack, slack)
    return (int(photo[1]), int(photo[0])), homography


def _wandering(rng: np.random.Generator, length: int) -> np.ndarray:
    """A slow wave and a quicker one, which together stay within ±1."""
    periods = rng.uniform((200, 80), (400, 160)) * FINE
    phases = 2 * np.pi * (np.arange(length)[:, None] / periods + rng.random(2))
    return np.sin(phases) @ [0.7, 0.3]


def _enlarging(factors: np.ndarray) -> np.ndarray:
    matrix = np.diag([*factors, 1.0])
    matrix[:2, 2] = (factors - 1) / 2
    return matrix


def _light(rng: np.random.Generator, length: int, strength: float) -> np.ndarray:
    phase = np.linspace(0, rng.uniform(2, 5), length) + rng.uniform(0, 2 * np.pi)
    return (1 + strength * np.sin(phase)).astype(np.float32)
