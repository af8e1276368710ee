"""The paper's 33 families, one window at a time, by direct library calls where there are any.

It is the oracle of the tests and the yardstick of benchmark_features.py. It shares no code with
registry/features. What does not depend on the window, such as a kernel, is made once.
"""

from functools import cache
from itertools import combinations_with_replacement

import cv2
import numpy as np
from scipy import ndimage
from skimage import color, feature

OFFSETS = [(0, 1), (1, 1), (1, 0), (1, -1)]
PROPERTIES = ("contrast", "dissimilarity", "homogeneity", "ASM", "energy", "correlation")
GABORS = [
    cv2.getGaborKernel((31, 31), 5, angle, 14, 1, 0, cv2.CV_32F)
    for angle in np.radians(range(0, 180, 30))
]
MASKS = np.float32(
    [[1, 4, 6, 4, 1], [-1, -2, 0, 2, 1], [-1, 0, 2, 0, -1], [-1, 2, 0, -2, 1], [1, -4, 6, -4, 1]]
)
SIFT = cv2.SIFT.create(nOctaveLayers=1)


def summary(values):
    return [values.mean(), np.median(values), values.std(), np.ptp(values)]


def filled(found, length, absent=0):
    values = [] if found is None else [*np.ravel(found)[:length]]
    return values + [absent] * (length - len(values))


def overlap(grey, down, right):
    side = len(grey)
    first = grey[: side - down, max(-right, 0) : side - max(right, 0)]
    return first, grey[down:, max(right, 0) : side - max(-right, 0)]


def gabor(grey):
    unit = grey / np.float32(255)
    return [summary(cv2.filter2D(unit, -1, kernel)) for kernel in GABORS]


def laws(grey):
    unit = np.float32(grey / 255 - grey.mean() / 255)
    size = {
        (a, b): np.abs(cv2.sepFilter2D(unit, -1, MASKS[a], MASKS[b])) for a, b in np.ndindex(5, 5)
    }
    both = combinations_with_replacement(range(5), 2)
    return [summary((size[a, b] + size[b, a]) / 2) for a, b in both]


def glcm(grey):
    matrix = feature.graycomatrix(grey // 16, [1], np.radians([0, 45, 90, 135]), 16, True, True)
    return np.transpose([feature.graycoprops(matrix, name)[0] for name in PROPERTIES])


def lbp(grey):
    patterns = feature.local_binary_pattern(grey, 8, 1, "uniform")[1:-1, 1:-1]
    return np.bincount(patterns.astype(int).ravel(), minlength=10) / patterns.size


def glds(grey):
    rows = []
    for offset in OFFSETS:
        steps = cv2.absdiff(*overlap(grey, *offset)).ravel()
        shares = np.bincount(steps) / steps.size
        shares = shares[shares > 0]
        rows.append([steps.mean(), np.mean(steps.astype(float) ** 2), -shares @ np.log(shares)])
    return rows


def autocorrelation(grey):
    centred, variance = grey - grey.mean(), grey.var()
    products = [np.multiply(*overlap(centred, 2 * down, 2 * right)) for down, right in OFFSETS]
    return [product.mean() / variance if variance else 0 for product in products]


def glrlm(grey):
    levels, side, rows = grey // 16, len(grey), []
    sheared = [np.full((side, 2 * side), 255, np.uint8) for _ in range(2)]
    row, column = np.indices((side, side))
    sheared[0][row, column - row + side], sheared[1][row, column + row] = levels, levels
    for lines in (levels, sheared[0].T, levels.T, sheared[1].T):
        walk = np.concatenate([lines, np.full((len(lines), 1), 255, np.uint8)], 1).ravel()
        starts = np.flatnonzero(np.diff(walk, prepend=254))
        is_run = walk[starts] != 255
        level, length = walk[starts][is_run] + 1, np.diff(starts, append=len(walk))[is_run]
        high, long, runs = level.astype(float) ** 2, length**2.0, len(level)
        terms = [1 / long, long, 1 / high, high, 1 / long / high, high / long, long / high]
        uneven = [np.sum(np.bincount(own) ** 2) / runs for own in (level, length)]
        rows.append([*np.mean([*terms, long * high], 1), *uneven, runs / side**2])
    return rows


def tamura(grey):
    values = np.float32(grey)
    sizes, strengths = [size for size in (1, 2, 4, 8) if 2 * size <= len(grey)], []
    for size in sizes:
        block, step = np.full(size, 1 / size), np.repeat([-1 / size, 1 / size], size)
        x, y = cv2.sepFilter2D(values, -1, step, block), cv2.sepFilter2D(values, -1, block, step)
        strengths.append(np.maximum(abs(x), abs(y)))
    coarseness = np.take(sizes, np.argmax(strengths, 0)).mean()

    kurtosis = np.mean((grey - grey.mean()) ** 4) / grey.var() ** 2 if grey.var() else 1
    step, block = np.array([-1.0, 0, 1]), np.ones(3)
    x, y = cv2.sepFilter2D(values, -1, step, block), cv2.sepFilter2D(values, -1, block, step)
    bins = np.rint(np.arctan2(y, x)[abs(x) + abs(y) >= 24] * 16 / np.pi).astype(int) % 16
    away = abs(bins - np.bincount(bins, minlength=1).argmax())
    directionality = 1 - np.mean((np.minimum(away, 16 - away) / 8) ** 2) if len(bins) else 0
    return [coarseness, grey.std() / kurtosis**0.25, directionality]


def sfta(grey):
    level = (grey - grey.min()).astype(int) * 9 // (int(np.ptp(grey)) + 1)
    pictures = [level >= n for n in range(1, 9)] + [level == n for n in range(1, 9)]
    depth = int(np.ceil(np.log2(len(grey))))
    rows, counts = [], []
    for picture in pictures:
        border = picture > cv2.erode(np.uint8(picture), None)
        y, x = np.nonzero(border)
        boxes = [np.count_nonzero(np.bincount((y >> n) * 256 + (x >> n))) for n in range(depth + 1)]
        counts.append(boxes)
        rows.append([grey[border].mean() / 255 if len(y) else 0, len(y) / grey.size])
    slopes = np.polyfit(np.arange(depth + 1), np.log2(np.maximum(counts, 1)).T, 1)[0]
    return np.column_stack([-slopes, rows])


def hog(grey):
    return feature.hog(grey.astype(float), 9, (len(grey) // 2,) * 2, (2, 2))


def fourier(grey):
    cycles = np.arange(6) % len(grey)
    return np.abs(np.fft.fft2(grey / 255))[cycles[:, None], cycles] / grey.size


def doh(grey):
    unit, rows = (grey - grey.mean()) / 255, []
    for sigma in (1, 2, 4):
        yy, xy, xx = (ndimage.gaussian_filter(unit, sigma, (2 - n, n)) for n in range(3))
        response = (xx * yy - xy**2) * sigma**4
        rows.append([len(feature.peak_local_max(response, threshold_abs=1e-3)), response.max()])
    return rows


def peaks(grey):
    found = feature.peak_local_max(grey)
    return [len(found), grey[tuple(found.T)].mean() / 255 if len(found) else 0]


def sift(grey):
    middle, sizes = (len(grey) - 1) / 2, [max(len(grey) / part, 0.5) for part in (6, 12, 24)]
    return SIFT.compute(grey, [cv2.KeyPoint(middle, middle, size, 0) for size in sizes])[1]


@cache
def orb_for(side):
    return cv2.ORB.create(10, nlevels=1, edgeThreshold=4, patchSize=side)


def orb(grey):
    points, descriptors = orb_for(len(grey)).detectAndCompute(grey, None)
    order = sorted(range(len(points)), key=lambda index: -points[index].response)
    return filled(descriptors[order] if points else None, 320)


def edges(grey):
    found = cv2.Canny(cv2.bilateralFilter(grey, 7, 50, 50), 0.75 * grey.mean(), 1.25 * grey.mean())
    outlines = cv2.findContours(found, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    return [len(outlines), max([0, *map(cv2.contourArea, outlines)]), sum(map(len, outlines))]


def hough_lines(grey):
    found = cv2.HoughLinesWithAccumulator(cv2.Canny(grey, 50, 100), 1, np.pi / 36, len(grey) // 2)
    return filled(found, 6)


def hough_circles(grey):
    half = len(grey) // 2
    settings = {"param1": 100, "param2": max(half, 4), "maxRadius": half}
    return filled(cv2.HoughCircles(grey, cv2.HOUGH_GRADIENT, 1, len(grey) / 4, **settings), 9, -1)


def corners(grey):
    found = cv2.goodFeaturesToTrack(grey, 5, 0.1, len(grey) / 5)
    if found is not None:
        padded = cv2.copyMakeBorder(grey, 0, 4, 0, 4, cv2.BORDER_REPLICATE)
        found = cv2.cornerSubPix(padded, found, (2, 2), (-1, -1), (3, 10, 0.03))
    return filled(found, 10, -1)


def components(grey):
    bright = cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)[1]
    shares = cv2.connectedComponentsWithStats(bright)[2][1:, cv2.CC_STAT_AREA] / grey.size
    return [len(shares), shares.max(), shares.mean()] if len(shares) else [0, 0, 0]


def opencv(code):
    return lambda rgb: cv2.cvtColor(rgb, getattr(cv2, f"COLOR_RGB2{code}"))


COLOUR = {
    "rgb": lambda rgb: rgb,
    "rgb_cie": color.rgb2rgbcie,
    **{code.lower(): opencv(code) for code in ("HSV", "HLS", "Lab", "Luv", "YCrCb", "XYZ")},
    **{name: getattr(color, f"rgb2{name}") for name in ("ydbdr", "ypbpr", "yiq", "yuv", "hed")},
}
TEXTURE = (gabor, glcm, lbp, glrlm, tamura, laws, glds, autocorrelation, sfta)
SHAPE = (
    hog,
    sift,
    orb,
    hough_lines,
    hough_circles,
    doh,
    fourier,
    components,
    corners,
    peaks,
    edges,
)
ON_GREY = {family.__name__: family for family in TEXTURE + SHAPE}


def describe(window, families):
    """One row for one uint8 RGB window."""
    rgb, grey = window * np.float32(1 / 255), cv2.cvtColor(window, cv2.COLOR_RGB2GRAY)
    parts = [
        [summary(plane) for plane in cv2.split(COLOUR[name](rgb))]
        if name in COLOUR
        else ON_GREY[name](grey)
        for name in families
    ]
    return np.concatenate([np.ravel(part) for part in parts])
