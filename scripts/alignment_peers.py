"""The usual ways to register two pictures, each given the same grey pictures of a pair.

Each returns a homography and whether the method itself believes in it.
"""

from itertools import product

import cv2
import numpy as np

from fusion.alignment.geometry import edge_to_edge, resizing
from fusion.alignment.picture import display
from fusion.io.raster import Raster

Answer = tuple[np.ndarray, bool]


def sift_magsac(photo: Raster, cube: Raster) -> Answer:
    """With retries: two ways to shrink the photo, mirrored, and inverted. Most inliers wins."""
    sift, matcher = cv2.SIFT.create(3000), cv2.BFMatcher()
    equalise = cv2.createCLAHE(2.0).apply
    moving, frame = _grey(photo), _grey(cube)
    frame_points, frame_descriptors = sift.detectAndCompute(equalise(frame), None)
    zoom = np.sqrt(frame.size / moving.size)
    shapes = frame.shape, tuple(round(side * zoom) for side in moving.shape)

    best, most = edge_to_edge(moving.shape, frame.shape), 0
    for shape, mirror, invert in product(shapes, (False, True), (False, True)):
        picture, to_picture = equalise(_resized(moving, shape)), edge_to_edge(moving.shape, shape)
        if mirror:
            picture = cv2.flip(picture, 1)
            to_picture = np.array([[-1, 0, shape[1] - 1], [0, 1, 0], [0, 0, 1]]) @ to_picture
        points, descriptors = sift.detectAndCompute(~picture if invert else picture, None)
        if min(len(points), len(frame_points)) < 4:
            continue
        nearest = matcher.knnMatch(descriptors, frame_descriptors, 2)
        good = [first for first, second in nearest if first.distance < 0.8 * second.distance]
        if len(good) < 4:
            continue
        sources = np.array([points[match.queryIdx].pt for match in good])
        targets = np.array([frame_points[match.trainIdx].pt for match in good])
        homography, inliers = cv2.findHomography(sources, targets, cv2.USAC_MAGSAC, 2.0)
        if homography is not None and inliers.sum() > most:
            best, most = homography @ to_picture, inliers.sum()
        if most >= 100:
            break
    return best, most >= 15


def ecc(photo: Raster, cube: Raster) -> Answer:
    """Coarse to fine from a plain resize, on pictures with their lighting evened out."""
    moving, frame = _grey(photo), _grey(cube)
    back, correlation = np.eye(3), 0.0
    for reduction, motion in (
        (8, cv2.MOTION_AFFINE),
        (4, cv2.MOTION_AFFINE),
        (2, cv2.MOTION_HOMOGRAPHY),
        (1, cv2.MOTION_HOMOGRAPHY),
    ):
        shape = frame.shape[0] // reduction, frame.shape[1] // reduction
        pictures = [_resized(grey, shape).astype(np.float32) for grey in (frame, moving)]
        pictures = [picture - cv2.GaussianBlur(picture, (0, 0), 10) for picture in pictures]
        to_level = edge_to_edge(frame.shape, shape)
        level = (to_level @ back @ np.linalg.inv(to_level)).astype(np.float32)
        level /= level[2, 2]
        rows = 2 if motion == cv2.MOTION_AFFINE else 3
        try:
            correlation, level[:rows] = cv2.findTransformECC(
                *pictures, level[:rows].copy(), motion, (3, 60, 1e-5), None, 3
            )
        except cv2.error:
            correlation = 0.0
            continue
        back = np.linalg.inv(to_level) @ level @ to_level
    return np.linalg.pinv(back) @ edge_to_edge(moving.shape, frame.shape), correlation > 0.5


def image_registrator(photo: Raster, cube: Raster) -> Answer:
    """kornia's defaults, from a plain resize. It has no way to report failure."""
    import torch
    from kornia.geometry import ImageRegistrator

    moving, frame = _grey(photo), _grey(cube)
    pictures = _resized(moving, frame.shape), frame
    tensors = [torch.from_numpy(picture)[None, None] / 255 for picture in pictures]
    back = ImageRegistrator("homography").register(*tensors)[0].detach().double().numpy()
    to_unit = resizing(2 / frame.shape[1], 2 / frame.shape[0])
    to_unit[:2, 2] -= 0.5
    forward = np.linalg.inv(to_unit) @ np.linalg.pinv(back) @ to_unit
    return forward @ edge_to_edge(moving.shape, frame.shape), True


def _grey(raster: Raster) -> np.ndarray:
    return cv2.cvtColor(display(raster), cv2.COLOR_RGB2GRAY)


def _resized(picture: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(picture, shape[::-1], interpolation=cv2.INTER_AREA)
