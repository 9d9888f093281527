"""A stretch of coast from above: sea, beach, fields, woods and roads."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

INLAND = 0.2
"""The elevation at which fields begin. The waterline is at 0."""

_COAST = {
    -1.6: (14, 44, 72),
    -0.6: (20, 72, 98),
    -0.2: (44, 122, 130),
    -0.04: (112, 168, 156),
    -0.015: (222, 230, 224),
    0.0: (164, 152, 122),
    0.03: (212, 198, 162),
    0.09: (196, 182, 142),
    0.14: (118, 124, 80),
    0.3: (92, 110, 66),
}
_CROPS = np.array([(96, 118, 62), (74, 100, 56), (168, 152, 100), (134, 112, 84), (122, 134, 76), (184, 170, 122)])


@dataclass(frozen=True)
class Terrain:
    pixels: np.ndarray
    elevation: np.ndarray
    roads: list[tuple[complex, complex]]
    """A point on each road, and its direction. Points in the plane are complex numbers, `x + yj`."""
    heading: complex
    """The direction that fields and buildings follow."""


def noise(rng: np.random.Generator, size: tuple[int, int], coarsest: float, finest: float, fade: float) -> np.ndarray:
    """Fractal noise with features from `coarsest` pixels down to `finest`, each octave `fade` times the last."""
    field: np.ndarray = np.zeros((1, 1), np.float32)
    cell, strength = coarsest, 1.0
    while cell >= finest:
        columns, rows = (int(side / cell) + 2 for side in size)
        field = cv2.resize(field, (columns, rows), interpolation=cv2.INTER_CUBIC)
        field = field + strength * rng.standard_normal((rows, columns), np.float32)
        cell, strength = cell / 2, strength * fade
    return cv2.resize(field, size, interpolation=cv2.INTER_CUBIC)


def fixed_point(points: np.ndarray) -> np.ndarray:
    """Points as OpenCV takes them with `shift=4`."""
    return np.rint(np.stack([points.real, points.imag], axis=-1) * 16).astype(np.int32)


def draw_terrain(rng: np.random.Generator, size: tuple[int, int], unit: float) -> Terrain:
    """`unit` is the length of a car in pixels."""
    (width, height), reach = size, max(size)
    slope, heading = np.exp(2j * np.pi * rng.random(2))
    elevation = 0.22 * noise(rng, size, reach / 3, 3, 0.5)
    elevation += np.linspace(-1.2, 1.2, width, dtype=np.float32) * float(slope.real)
    elevation += np.linspace(-1.2, 1.2, height, dtype=np.float32)[:, None] * float(slope.imag)
    elevation -= np.quantile(elevation[::16, ::16], rng.uniform(0.25, 0.55))

    levels = np.linspace(-1.6, 0.4, 1024)
    palette = np.stack([np.interp(levels, list(_COAST), channel) for channel in zip(*_COAST.values(), strict=True)], 1)
    coast = palette.astype(np.uint8).take(((elevation + 1.6) * 511.5).astype(np.int32), axis=0, mode="clip")
    land, roads = _farmland(rng, size, unit, heading)
    inland = np.clip((elevation - INLAND) * 60 + 1, 0, 1)
    pixels = cv2.blendLinear(land, coast, inland, 1 - inland)

    swell = cv2.resize(noise(rng, (width // 3, height), max(unit / 2, 2), 1.5, 0.9), size)
    waves = 2.5 * swell + 70 * np.clip(swell + 0.5 * noise(rng, size, 12 * unit, 6 * unit, 0.5) - 4.2, 0, 1.5)
    soil = 3.2 * noise(rng, size, 6 * unit, 1.5, 0.85)
    shading = np.where(elevation < 0, waves, soil)
    return Terrain(cv2.add(pixels, cv2.merge([shading] * 3), dtype=cv2.CV_8U), elevation, roads, heading)


def _farmland(
    rng: np.random.Generator, size: tuple[int, int], unit: float, heading: complex
) -> tuple[np.ndarray, list[tuple[complex, complex]]]:
    land = np.empty((size[1], size[0], 3), np.uint8)
    centre, radius = complex(*size) / 2, abs(complex(*size)) / 2 + unit

    def stroke(lines: np.ndarray, colour: tuple[float, ...], thickness: float) -> None:
        points = list(fixed_point(centre + lines * heading))
        cv2.polylines(land, points, False, colour, max(round(thickness), 1), cv2.LINE_AA, 4)

    def cuts(least: float, most: float) -> np.ndarray:
        edges = np.cumsum(rng.uniform(least, most, int(2 * radius / (least * unit)) + 3) * unit) - radius - most * unit
        return edges[: np.searchsorted(edges, radius) + 1]

    strips = cuts(6, 12)
    for top, bottom in pairwise(strips):
        edges = cuts(4, 14)
        for left, right in pairwise(edges):
            corners = np.array([left, right, right, left, left]) + 1j * np.array([top, top, bottom, bottom, top])
            colour = rng.choice(_CROPS) * rng.uniform(0.88, 1.08)
            cv2.fillConvexPoly(land, fixed_point(centre + corners * heading), colour.tolist(), cv2.LINE_8, 4)
            furrows = np.arange(left, right, unit * rng.uniform(0.3, 0.6))[:, None] + 1j * np.array([top, bottom])
            stroke(furrows, tuple(colour * rng.uniform(0.88, 1)), unit / 12)
            stroke(corners[None], (70, 86, 52), unit / 7)

    roads = [(1j * top, 1 + 0j) for top in strips[rng.integers(2) :: 2 if len(strips) > 5 else 1]] + [
        (left + 0j, 1j) for left in cuts(20, 40)
    ]
    lines = np.array([[point - radius * direction, point + radius * direction] for point, direction in roads])
    stroke(lines, (158, 152, 132), 1.5 * unit)
    stroke(lines, (92, 94, 98), 1.2 * unit)
    dashes = np.arange(-radius, radius, 1.2 * unit)[:, None] + [0, 0.5 * unit]
    stroke(np.vstack([point + dashes * direction for point, direction in roads]), (170, 170, 164), unit / 20)
    return land, [(centre + point * heading, direction * heading) for point, direction in roads]
