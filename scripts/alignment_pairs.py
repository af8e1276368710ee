"""Simulated photo and cube pairs with known geometry, made from photos of real boards.

Each view gets its own light, glare, shadows, blur and noise. Parts stand above the board and shift
between the views, and the cube's bands are no plain function of the photo's brightness.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from fusion.alignment.geometry import affine, centre, corners, project, rotation
from fusion.io.raster import Raster, array_raster

KINDS = (
    "usual",
    "crops",
    "scale",
    "unequal axes",
    "turned",
    "mirrored",
    "infrared",
    "uneven light",
    "identical chips",
    "all at once",
)

PointMap = Callable[[np.ndarray], np.ndarray]

_LONGEST = 1400
_BANDS = 24
_IC = 5
# By YOLO class: buttons, connectors, electrolytic capacitors, ICs, inductors, pins, switches.
_HEIGHTS = {0: 0.5, 2: 1.0, 4: 1.0, _IC: 0.2, 6: 0.5, 9: 0.7, 11: 0.5}


@dataclass(frozen=True)
class Pair:
    """`homography` is true for the board's plane, and `corners` are the board's, in the photo."""

    kind: str
    source: str
    photo: Raster
    cube: Raster
    homography: np.ndarray
    corners: np.ndarray
    belt: np.ndarray | None = None
    """How far along the belt each line of the cube lies from its nominal place."""
    lens: float = 0.0

    def error(self, map_points: PointMap) -> float:
        """The distance from the truth at the worst corner, in frame pixels."""
        return float(self._gaps(map_points, self.corners).max())

    def mean_error(self, map_points: PointMap) -> float:
        """The mean distance from the truth over the part of the board that both cameras saw."""
        points = np.mgrid[0:1:60j, 0:1:60j].reshape(2, -1).T * self.photo.shape[1::-1]
        rim = self.corners.astype(np.float32)
        on_board = [cv2.pointPolygonTest(rim, spot, False) > 0 for spot in self.undistorted(points)]
        true = self.true_points(points)
        in_cube = ((true >= 0) & (true < self.cube.shape[1::-1])).all(1)
        return float(self._gaps(map_points, points[on_board & in_cube]).mean())

    def undistorted(self, points: np.ndarray) -> np.ndarray:
        middle = centre(self.photo.shape)
        squared = np.square(points - middle).sum(-1, keepdims=True) / (middle @ middle)
        return middle + (points - middle) * (1 + self.lens * squared)

    def true_points(self, points: np.ndarray) -> np.ndarray:
        x, y = project(self.homography, self.undistorted(points)).T
        if self.belt is not None:
            y = y - np.interp(y, np.arange(len(self.belt)) + self.belt, self.belt)
        return np.column_stack([x, y])

    def _gaps(self, map_points: PointMap, points: np.ndarray) -> np.ndarray:
        gaps = np.linalg.norm(map_points(points) - self.true_points(points), axis=1)
        return np.nan_to_num(gaps, nan=np.inf)


def board_name(photo: Path) -> str:
    return photo.stem.split("_")[0]


def source_photos(folder: Path, part: str) -> list[Path]:
    """Every other board is for `development`, and the rest are for the `report`."""
    photos = sorted(folder.glob("*/images/*.jpg"), key=lambda path: path.name)
    boards = sorted({board_name(photo) for photo in photos})[part == "report" :: 2]
    return [photo for photo in photos if board_name(photo) in boards]


def make_pair(source: Path, kind: str, seed: int, frame_side: float | None = None) -> Pair:
    """`frame_side` is the board's mean side in the cube, drawn at random if it is not given."""
    rng = np.random.default_rng([seed, zlib.crc32(f"{source.name} {kind}".encode())])
    has = {kind}
    if kind == "all at once":
        has = {"turned", "uneven light"} | {other for other in KINDS if rng.random() < 0.5}

    board, heights = _load(source)
    if "identical chips" in has:
        board, heights = _with_rows_of_chips(rng, board, heights)
    side = np.sqrt(heights.size)
    finer = np.exp(rng.uniform(np.log(0.5), np.log(10))) if "scale" in has else rng.uniform(3, 3.5)
    frame_side = frame_side or np.clip(rng.uniform(190, 420), 170 / finer, 1900 / finer)

    lying = rotation(rng.uniform(-12, 12))[:2, :2]
    turn = rng.choice([90, 180, 270, *rng.uniform(0, 360, 3)]) if "turned" in has else 0
    stretch = np.exp(rng.choice([-1, 1]) * rng.uniform(0.2, 0.7)) if "unequal axes" in has else 1
    axes = np.sqrt(stretch * rng.uniform(0.93, 1.07)) ** np.array([1, -1])
    if "mirrored" in has:
        axes[rng.integers(2)] *= -1
    scan = np.diag(axes) @ rotation(turn + rng.uniform(-2.3, 2.3))[:2, :2] @ lying

    cut = rng.integers(2) if "crops" in has else None
    to_photo, photo_shape = _framed(rng, lying * frame_side * finer / side, heights.shape, cut == 0)
    to_cube, cube_shape = _framed(rng, scan * frame_side / side, heights.shape, cut == 1)

    light = 0.75 if "uneven light" in has else 0.2
    parallax = rng.uniform(1.5, 4) * side / frame_side
    lit = _lit(rng, board, heights, light)
    photo = _photo(rng, _captured(rng, lit, (0.03, 0.08), to_photo, photo_shape, 0.8))
    other = _infrared(rng, board) if "infrared" in has else _visible(rng, board)
    lit = _lit(rng, *_leaning(rng, other, heights, parallax), light)
    scanned = _captured(rng, lit, (0.03, 0.045), to_cube, cube_shape, 1.2)
    cube = _cube(rng, scanned, "infrared" in has)

    homography = to_cube @ np.linalg.inv(to_photo)
    rim = project(to_photo, corners(heights.shape))
    return Pair(kind, source.stem, photo, cube, homography / homography[2, 2], rim)


def distorted(pair: Pair, seed: int, wander: float = 4.0, lens: float = 0.05) -> Pair:
    """The pair through a lens, and on a belt whose lines stray by up to `wander` pixels.

    The belt's offset is the sum of two waves, with 0.7 to 1.5 and 1.5 to 3.5 periods in the scan.
    The lens is barrel or pincushion, and moves the photo's corners by the share `lens`.
    """
    rng = np.random.default_rng([seed, zlib.crc32(f"{pair.source} {pair.kind} rig".encode())])
    lines = np.arange(pair.cube.shape[0])
    waves = zip((1, 0.4), rng.uniform((0.7, 1.5), (1.5, 3.5)), rng.uniform(0, 7, 2), strict=True)
    belt = sum(size * np.sin(2 * np.pi * n * lines / len(lines) + at) for size, n, at in waves)
    rig = replace(pair, belt=wander * belt / np.abs(belt).max(), lens=lens * rng.choice([-1, 1]))

    y, x = np.indices(pair.cube.shape[:2], np.float32)
    along = y + rig.belt[:, None].astype(np.float32)
    bands = cv2.split(pair.cube.read())
    cube = np.dstack([_resampled(band, x, along) for band in bands])
    places = rig.undistorted(np.indices(pair.photo.shape[:2], np.float32)[::-1].transpose(1, 2, 0))
    photo = _resampled(pair.photo.pixels(), *cv2.split(places.astype(np.float32)))
    return replace(rig, photo=array_raster(photo), cube=array_raster(cube, pair.cube.wavelengths))


def _resampled(values: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return cv2.remap(values, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(maxsize=1)
def _load(source: Path) -> tuple[np.ndarray, np.ndarray]:
    """The board without its backdrop, in linear light, and its parts' heights from 0 to 1."""
    photo = cv2.imread(str(source), cv2.IMREAD_COLOR_RGB)
    zoom = min(_LONGEST / max(photo.shape), 1)
    photo = cv2.resize(photo, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)

    heights = np.zeros(photo.shape[:2], np.float32)
    labels = source.parent.parent / "labels" / f"{source.stem}.txt"
    for kind, *box in np.loadtxt(labels, ndmin=2):
        middle, size = np.reshape(box, (2, 2)) * photo.shape[1::-1]
        low, high = (middle - size / 2).astype(int), (middle + size / 2).astype(int)
        cv2.rectangle(heights, low.tolist(), high.tolist(), _HEIGHTS.get(kind, 0.05), cv2.FILLED)

    y, x = np.nonzero(cv2.Canny(cv2.GaussianBlur(photo, (5, 5), 0), 40, 100))
    board = tuple(slice(*np.percentile(axis, [0.2, 99.8]).astype(int)) for axis in (y, x))
    return (photo[board].astype(np.float32) / 255) ** 2.2, heights[board].copy()


def _with_rows_of_chips(
    rng: np.random.Generator, board: np.ndarray, heights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Cover about two thirds of the board with exact copies of one chip and its surroundings."""
    rows, columns = heights.shape
    repeats = rng.integers(3, 6), rng.integers(5, 10)
    height, width = int(0.78 * rows / repeats[0]), int(0.86 * columns / repeats[1])
    chips = cv2.blur((heights == np.float32(_HEIGHTS[_IC])).astype(np.float32), (width, height))
    detail = cv2.blur(np.abs(cv2.Laplacian(board[..., 1], -1)), (width, height))
    appeal = (detail * (0.2 + chips))[height // 2 : -height, width // 2 : -width]
    y, x = np.unravel_index(appeal.argmax(), appeal.shape)

    top, left = int(rng.uniform(0.02, 0.2) * rows), int(rng.uniform(0.02, 0.12) * columns)
    place = np.s_[top : top + height * repeats[0], left : left + width * repeats[1]]
    board, heights = board.copy(), heights.copy()
    board[place] = np.tile(board[y : y + height, x : x + width], (*repeats, 1))
    heights[place] = np.tile(heights[y : y + height, x : x + width], repeats).clip(0, _HEIGHTS[_IC])
    return board, heights


def _framed(
    rng: np.random.Generator, linear: np.ndarray, board_shape: tuple[int, ...], cut: bool
) -> tuple[np.ndarray, tuple[int, int]]:
    """A slightly tilted camera's map and picture size. `cut` shifts it by up to a third."""
    tilt = np.eye(3)
    tilt[2, :2] = rng.uniform(-0.012, 0.012, 2) / max(board_shape)
    centred = affine(np.eye(2), centre(board_shape), np.zeros(2))
    camera = affine(linear, np.zeros(2), np.zeros(2)) @ tilt @ centred
    rim = project(camera, corners(board_shape))
    extent = np.ptp(rim, axis=0)
    low = rim.min(0) - extent * rng.uniform(0, 0.2, 2)
    size = rim.max(0) + extent * rng.uniform(0, 0.2, 2) - low
    if cut:
        heading = rng.uniform(0, 2 * np.pi)
        low += size * rng.uniform(0.2, 1 / 3) * np.array([np.cos(heading), np.sin(heading)])
    return affine(np.eye(2), low, np.zeros(2)) @ camera, (int(size[1]), int(size[0]))


def _smooth(rng: np.random.Generator, shape: tuple[int, ...], cells: int) -> np.ndarray:
    noise = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(noise, shape[1::-1], interpolation=cv2.INTER_CUBIC)


def _shifted(values: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return cv2.warpAffine(values, np.column_stack([np.eye(2), shift]), values.shape[1::-1])


def _lit(
    rng: np.random.Generator, board: np.ndarray, heights: np.ndarray, unevenness: float
) -> np.ndarray:
    """Uneven light, the shadows of parts, glints on bright metal, and patches of glare."""
    side = np.sqrt(heights.size)
    cast = rng.normal(0, 0.012 * side, 2)
    shadow = np.max(
        [(_shifted(heights, cast * h) >= h) & (heights < h) for h in (0.19, 0.49, 0.99)], 0
    )
    shade = 1 - rng.uniform(0.4, 0.8) * cv2.blur(shadow.astype(np.float32), (5, 5))
    light = np.exp(unevenness * _smooth(rng, heights.shape, 3)) * shade

    glints = (board[..., 1] > 0.4) * (_smooth(rng, heights.shape, 60) - 0.8).clip(0, 1)
    glare = (_smooth(rng, heights.shape, 7) - 1.2).clip(0) ** 2 * rng.uniform(0.3, 1.5)
    return board * light[..., None] + (glints + glare)[..., None]


def _leaning(
    rng: np.random.Generator, board: np.ndarray, heights: np.ndarray, parallax: float
) -> tuple[np.ndarray, np.ndarray]:
    """Move each part by its height: along the belt, and outward from the middle across it."""
    rows, columns = heights.shape
    along = parallax * rng.choice([-1, 1]) * rng.uniform(0.5, 1)
    board, moved = board.copy(), heights.copy()
    for height in np.unique(heights)[1:]:
        outward = 1 + height * parallax / columns
        lean = affine(np.diag([outward, 1]), centre(heights.shape), centre(heights.shape))[:2]
        lean[1, 2] += height * along
        top = cv2.warpAffine((heights == height).astype(np.uint8), lean, (columns, rows))
        cv2.copyTo(cv2.warpAffine(board, lean, (columns, rows)), top, board)
        moved[top > 0] = height
    return board, moved


def _visible(rng: np.random.Generator, board: np.ndarray) -> np.ndarray:
    """Other colour filters and another response curve."""
    mixing = np.eye(3) * rng.uniform(0.5, 1, 3) + rng.uniform(0, 0.15, (3, 3))
    return 0.02 + 0.6 * cv2.transform(board, mixing) ** np.float32(rng.uniform(0.7, 1.2))


def _infrared(rng: np.random.Generator, board: np.ndarray) -> np.ndarray:
    """Mostly inverted, and each of the photo's main colours gets a reflectance of its own."""
    colours = np.sqrt(board)
    anchors = colours.reshape(-1, 3)[rng.integers(colours[..., 0].size, size=6)]
    own, total = np.zeros_like(board), np.full(board.shape[:2], 1e-3, np.float32)
    for anchor in anchors:
        nearness = np.exp(-cv2.transform((colours - anchor) ** 2, np.ones((1, 3))) / 0.02)
        own += nearness[..., None] * (rng.uniform(0.1, 0.9) * rng.uniform(0.7, 1.3, 3)).astype("f4")
        total += nearness
    share = np.float32(rng.uniform(0.2, 0.6))
    inverted = 1 - colours.mean(2, keepdims=True)
    return 0.03 + 0.6 * ((1 - share) * inverted**2 + share * own / total[..., None])


def _captured(
    rng: np.random.Generator,
    board: np.ndarray,
    belt: tuple[float, float],
    camera: np.ndarray,
    shape: tuple[int, int],
    most_blur: float,
) -> np.ndarray:
    """The board on a belt, through a lens whose blur differs between the axes."""
    span = 1 / np.sqrt(abs(np.linalg.det(camera[:2, :2] - np.outer(camera[:2, 2], camera[2, :2]))))
    colour = (rng.uniform(*belt),) * 3
    padded = cv2.copyMakeBorder(board, 16, 16, 16, 16, cv2.BORDER_CONSTANT, value=colour)
    padded = cv2.GaussianBlur(padded.astype(np.float32), (0, 0), 0.4 * span)
    matrix = camera @ affine(np.eye(2), np.full(2, 16), np.zeros(2))
    seen = cv2.warpPerspective(padded, matrix, shape[::-1], borderValue=colour)
    sigma = rng.uniform(0.3, most_blur, 2)
    seen = cv2.GaussianBlur(seen, (0, 0), sigma[0], sigmaY=sigma[1])
    return seen * np.exp(0.1 * _smooth(rng, shape, 3))[..., None]


def _photo(rng: np.random.Generator, light: np.ndarray) -> Raster:
    pixels = 255 * (light * np.float32(rng.uniform(0.8, 1.6))).clip(0, 1) ** np.float32(1 / 2.2)
    pixels += 2 * rng.standard_normal(pixels.shape, np.float32)
    _, jpeg = cv2.imencode(".jpg", pixels.clip(0, 255).astype("u1"), [cv2.IMWRITE_JPEG_QUALITY, 88])
    return array_raster(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))


def _cube(rng: np.random.Generator, light: np.ndarray, is_infrared: bool) -> Raster:
    """Spread three channels over the bands, with noise and a line scanner's stripes."""
    wavelengths = np.linspace(*((1000, 1700) if is_infrared else (400, 1000)), _BANDS)
    peaks = (1600, 1350, 1100) if is_infrared else (620, 540, 460)
    basis = np.exp(-np.abs(wavelengths - np.array(peaks)[:, None]) / 30)
    cube = light @ (basis / basis.sum(0)).astype(np.float32)
    cube *= rng.normal(1, 0.012, (cube.shape[1], 1)).astype(np.float32)
    cube += np.float32(rng.uniform(0.002, 0.01)) * rng.standard_normal(cube.shape, np.float32)
    return array_raster(cube.clip(0, 1), wavelengths.tolist())
