"""Texture as the relation of each pixel to its neighbours."""

import numpy as np
from scipy.special import entr

from registry import Feature, Windows, register_feature
from registry.features.stacks import DIRECTIONS, crossed, histograms, pairs, ratio

LEVELS = 16


@register_feature("glcm")
class Cooccurrence(Feature):
    """Haralick's measures of how often two of 16 grey levels lie side by side."""

    kind = "texture"
    names = crossed(
        DIRECTIONS, ("contrast", "dissimilarity", "homogeneity", "asm", "energy", "correlation")
    )

    def __call__(self, windows: Windows) -> np.ndarray:
        i, j = np.indices((LEVELS, LEVELS)).reshape(2, -1)
        moments = [(i + j) / 2, (i * i + j * j) / 2, i * j]
        weights = np.stack([(i - j) ** 2, abs(i - j), 1 / (1 + (i - j) ** 2), *moments], 1)
        # A symmetric matrix is known from one triangle: a cell off the diagonal stands for two.
        halved = np.where(i == j, 1, 0.5)
        levels = windows.grey8 >> 4

        columns = []
        for offset in DIRECTIONS.values():
            first, second = pairs(levels, *offset)
            codes = np.minimum(first, second) * LEVELS + np.maximum(first, second)
            counts, total = histograms(codes, LEVELS**2).astype(float), codes[0].size
            *differences, mean, square, product = (counts @ weights).T / total
            asm = counts**2 @ halved / total**2
            correlation = ratio(product - mean**2, square - mean**2, otherwise=1)
            columns += [*differences, asm, np.sqrt(asm), correlation]
        return np.stack(columns, 1)


@register_feature("glds")
class Differences(Feature):
    """Grey-level difference statistics: how much neighbouring pixels differ."""

    kind = "texture"
    names = crossed(DIRECTIONS, ("mean", "contrast", "entropy"))

    def __call__(self, windows: Windows) -> np.ndarray:
        columns = []
        for offset in DIRECTIONS.values():
            first, second = pairs(windows.grey8, *offset)
            steps = np.maximum(first, second) - np.minimum(first, second)
            sizes, total = np.arange(int(steps.max()) + 1), steps[0].size
            counts = histograms(steps, len(sizes))
            entropy = entr(np.arange(total + 1) / total)[counts].sum(1)
            columns += [counts @ sizes / total, counts @ sizes**2 / total, entropy]
        return np.stack(columns, 1)


@register_feature("autocorrelation")
class Autocorrelation(Feature):
    """How alike a window is to itself moved by two pixels, in four directions."""

    kind = "texture"
    names = crossed(DIRECTIONS)

    def __call__(self, windows: Windows) -> np.ndarray:
        centred = (windows.grey8 - windows.grey8.mean((1, 2), keepdims=True)).astype(np.float32)

        def covariance(down: int, right: int) -> np.ndarray:
            first, second = pairs(centred, down, right)
            return np.einsum("nyx,nyx->n", first, second) / first[0].size

        moved = [covariance(2 * down, 2 * right) for down, right in DIRECTIONS.values()]
        return ratio(np.stack(moved, 1), covariance(0, 0)[:, None])


@register_feature("lbp")
class BinaryPatterns(Feature):
    """Shares of the ten rotation-invariant uniform patterns of eight neighbours."""

    kind = "texture"
    names = (*crossed(range(9)), "mixed")

    def __call__(self, windows: Windows) -> np.ndarray:
        grey, side = windows.grey8.astype(np.int32), windows.grey8.shape[1]
        ring = [(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)]
        rises = [
            grey[:, 1 + down : side - 1 + down, 1 + right : side - 1 + right] - grey[:, 1:-1, 1:-1]
            for down, right in ring
        ]
        codes = np.zeros(rises[0].shape, np.uint8)
        for bit, rise in enumerate(rises):
            if bit % 2:
                # A diagonal point of the unit circle is interpolated: 408/985 is √2 − 1.
                rise = 985 * rise + 408 * (rises[bit - 1] + rises[(bit + 1) % 8])
            codes |= (rise >= 0).view(np.uint8) << bit

        every = np.arange(256, dtype=np.uint8)
        changes = np.bitwise_count(every ^ (every << 1 | every >> 7))
        patterns = np.where(changes <= 2, np.bitwise_count(every), 9)
        return histograms(patterns.take(codes), 10) / codes[0].size


@register_feature("glrlm")
class RunLengths(Feature):
    """Galloway's and later measures of the runs of equal grey, of 16 levels, in four directions."""

    kind = "texture"
    names = crossed(
        DIRECTIONS,
        ("sre", "lre", "lgre", "hgre", "srlge", "srhge", "lrlge", "lrhge", "gln", "rln", "rp"),
    )

    def __call__(self, windows: Windows) -> np.ndarray:
        count, side, _ = windows.grey8.shape
        levels = (windows.grey8 >> 4).reshape(count, -1)
        high, long = (np.indices((LEVELS, side)).reshape(2, -1) + 1.0) ** 2
        emphases = [1 / long, long, 1 / high, high]
        emphases += [1 / (long * high), high / long, long / high, long * high]
        by_level, by_length = np.eye(LEVELS).repeat(side, 0), np.tile(np.eye(side), (LEVELS, 1))
        weights = np.column_stack([*emphases, by_level, by_length]).astype(np.float32)

        columns = []
        for offset in DIRECTIONS.values():
            sums = _run_counts(levels, side, *offset).astype(np.float32) @ weights
            emphasised, of_level, of_length = np.hsplit(sums, [8, 8 + LEVELS])
            runs = of_level.sum(1, keepdims=True)
            uneven = [np.vecdot(own, own)[:, None] for own in (of_level, of_length)]
            columns += [np.hstack([emphasised, *uneven]) / runs, runs / side**2]
        return np.hstack(columns)


def _run_counts(levels: np.ndarray, side: int, down: int, right: int) -> np.ndarray:
    """For (n, side²) levels, each window's runs by level and length, as (n, levels × side)."""
    rows, columns = np.indices((side, side)).reshape(2, -1)
    line = rows * right - columns * down
    order = np.argsort(line, kind="stable")
    walked = levels.take(order, 1)

    starts = np.ones(walked.shape, bool)
    np.not_equal(walked[:, 1:], walked[:, :-1], out=starts[:, 1:])
    starts[:, 1:] |= np.diff(line[order]) != 0
    places = np.flatnonzero(starts)
    lengths = np.diff(places, append=walked.size)
    slots = (places // side**2 * LEVELS + walked.ravel()[places]) * side + lengths - 1
    return np.bincount(slots, minlength=len(levels) * LEVELS * side).reshape(len(levels), -1)
