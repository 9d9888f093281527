"""Random changes to a batch of windows: one transform for each, and its colour."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np

from crowsight.core.geometry import centres_of
from crowsight.images.pixels import PAD_VALUE


@dataclass(frozen=True)
class Augmentation:
    shift: float = 0
    """How far a window may move, as a share of its side."""
    zoom: float = 1
    """The largest factor by which a view is enlarged or shrunk."""
    mirror: bool = False
    turn: bool = False
    """Flip over and transpose, which suits only views from straight above."""
    degrees: float = 0
    light: float = 0
    """How far brightness and contrast may change."""
    degrade: float = 0
    """The chance, for each, of noise, grey and blur."""


_AUGMENTATIONS = {
    "upright": Augmentation(shift=0.25, zoom=1.28, mirror=True, light=0.2),
    "overhead": Augmentation(shift=0.25, zoom=1.28, mirror=True, turn=True, light=0.2),
    "study": Augmentation(mirror=True, degrees=20, degrade=0.1),
    "none": Augmentation(),
}
_OVERHEAD_SHARE = 0.7


def augmentation_at(name: str, progress: float) -> Augmentation:
    """`auto` turns images over early, against overfitting, and ends upright, so that slanted views lose nothing."""
    if name == "auto":
        name = "overhead" if progress < _OVERHEAD_SHARE else "upright"
    return _AUGMENTATIONS[name]


class Transforms(NamedTuple):
    """A point of frame `i` lands on `linear[i] @ point + offset[i]`."""

    linear: np.ndarray  # (n, 2, 2)
    offset: np.ndarray  # (n, 2)

    def of(self, rows: np.ndarray) -> Self:
        return type(self)(self.linear[rows], self.offset[rows])

    def inverse(self) -> Self:
        linear = np.linalg.inv(self.linear)
        return type(self)(linear, -_apply(linear, self.offset))

    def points(self, xy: np.ndarray) -> np.ndarray:
        return _apply(self.linear, xy) + self.offset

    def boxes(self, xyxy: np.ndarray) -> np.ndarray:
        """The upright boxes round the transformed ones."""
        centres = self.points(centres_of(xyxy))
        halves = _apply(np.abs(self.linear), (xyxy[:, 2:] - xyxy[:, :2]) / 2)
        return np.hstack([centres - halves, centres + halves])


def random_transforms(
    windows: np.ndarray, frame_sides: np.ndarray, augmentation: Augmentation, rng: np.random.Generator
) -> Transforms:
    """Each takes a view near its window, inside the frame where that can be, to the top left of the canvas."""
    count, sides = len(windows), windows[:, 2:] - windows[:, :2]
    zoom = augmentation.zoom ** rng.uniform(-1, 1, (count, 1))
    seen = sides / zoom
    origins = (windows[:, :2] + windows[:, 2:] - seen) / 2 + rng.uniform(-1, 1, (count, 2)) * augmentation.shift * sides
    spare = frame_sides - seen
    centres = np.clip(np.rint(origins), np.minimum(spare, 0), np.maximum(spare, 0)) + seen / 2

    chosen = (rng.random((count, 4)) < 0.5) & (augmentation.mirror, augmentation.turn, augmentation.turn, True)
    linear = np.eye(2) * np.where(chosen[:, :2], -zoom, zoom)[:, None]
    transposed = chosen[:, 2] & (sides[:, 0] == sides[:, 1])
    linear[transposed] = linear[transposed, ::-1]
    if augmentation.degrees:
        angles = np.radians(rng.uniform(-1, 1, count) * augmentation.degrees) * chosen[:, 3]
        cos, sin = np.cos(angles), np.sin(angles)
        linear = np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2) @ linear
    return Transforms(linear, sides / 2 - _apply(linear, centres))


def recolour(pixels: np.ndarray, augmentation: Augmentation, rng: np.random.Generator) -> None:
    """Change a batch of images (n, height, width, channels) in place."""
    if augmentation.light:
        gains, lifts = rng.uniform(-1, 1, (2, len(pixels))) * augmentation.light
        for image, gain, lift in zip(pixels.reshape(*pixels.shape[:2], -1), np.exp(gains), lifts, strict=True):
            cv2.addWeighted(image, gain, image, 0, PAD_VALUE * (1 + lift - gain), dst=image)
    if augmentation.degrade:
        for image, (grey, blur, noise) in zip(pixels, rng.random((len(pixels), 3)) < augmentation.degrade, strict=True):
            if grey:
                image[:] = image.mean(axis=2, keepdims=True)
            if blur:
                image[:] = np.atleast_3d(cv2.blur(image, (3, 3)))
            if noise:
                image[:] = (image + rng.normal(0, 6, image.shape)).clip(0, 255)


def _apply(linear: np.ndarray, xy: np.ndarray) -> np.ndarray:
    return linear[:, :, 0] * xy[:, :1] + linear[:, :, 1] * xy[:, 1:]
