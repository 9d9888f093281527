"""One scene: terrain, clutter that is no object, and labelled boats, cars and storage tanks."""

from collections.abc import Callable

import cv2
import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.scenes import sprites
from crowsight.scenes.terrain import INLAND, draw_terrain, fixed_point

NAMES = ("boat", "car", "tank")

_SEA, _SHALLOWS, _LAND = (-np.inf, -0.08), (-0.12, 0.05), (INLAND, np.inf)


def draw_scene(rng: np.random.Generator, size: tuple[int, int], sides: tuple[float, float]) -> tuple[np.ndarray, Boxes]:
    """RGB pixels of this width and height, and objects whose boxes' longer sides lie within `sides`."""
    scene = _Scene(rng, size, sides)
    scene.add_cars()
    scene.add_tank_farms()
    scene.add_boats()
    scene.add_clutter()
    # Haze, the light of the day and a slightly soft lens.
    light = np.hstack(
        [np.diag(rng.uniform(0.85, 1.05) * rng.uniform(0.97, 1.03, 3)), np.full((3, 1), rng.uniform(0, 14))]
    )
    pixels = cv2.GaussianBlur(cv2.transform(scene.pixels, light), (3, 3), 0.45)
    return pixels, Boxes(scene.xyxy, scene.labels, names=NAMES)


class _Scene:
    def __init__(self, rng: np.random.Generator, size: tuple[int, int], sides: tuple[float, float]) -> None:
        self.rng, self.size, self.sides = rng, size, sides
        self.unit = self._side(0.15, 0.15)
        self.terrain = draw_terrain(rng, size, self.unit)
        self.pixels = self.terrain.pixels
        self.sun = self._any_heading()
        self.taken = np.zeros(size[::-1], np.uint8)
        self.xyxy: list[tuple[float, ...]] = []
        self.labels: list[int] = []

    def add_cars(self) -> None:
        reach = abs(complex(*self.size)) / 2
        for point, direction in self.terrain.roads:
            for distance in self.rng.uniform(-reach, reach, max(int(reach / self.unit / 4), 7)):
                heading = direction * self.rng.choice([-1, 1])
                centre = point + distance * direction + 0.3j * self.unit * heading
                self._put(sprites.car, centre, heading, self._side(0, 0.35), _LAND, height=0.1)
        for point, direction in self.terrain.roads:
            ends = np.array([point - reach * direction, point + reach * direction])
            start, end = ((int(end.real), int(end.imag)) for end in ends)
            cv2.line(self.taken, start, end, 1, max(round(1.4 * self.unit), 1))

    def add_tank_farms(self) -> None:
        for corner in self._spots(_LAND, self._count(0.6, least=20)):
            side, heading = self._side(0.35, 1), self.terrain.heading
            room = 4 if 10 * side < min(self.size) else 2
            columns, rows = self.rng.integers(1, room), self.rng.integers(1, room // 2 + 1)
            step = 1.45 * side * heading
            yard = corner + step * (sprites.rectangle(-0.55, columns - 0.45, rows / 2 + 0.05) + 0.5j * (rows - 1))
            if not self._is_free(yard, _LAND):
                continue
            sprites.shade(self.pixels, yard, (150, 144, 132), 0.9, 0.7)
            for column, row in np.ndindex(columns, rows):
                if self.rng.random() < 0.85:
                    self._put(
                        sprites.tank, corner + step * complex(column, row), self._any_heading(), side, _LAND, 0.18
                    )
            self._take(yard)

    def add_boats(self) -> None:
        for centre in self._spots(_SEA, self._count(0.3, least=7)):
            self._put(sprites.boat, centre, self._any_heading(), self._side(0.3, 1), _SEA, height=0.04)

    def add_clutter(self) -> None:
        rng, unit = self.rng, self.unit
        for village in self._spots(_LAND, self._count(0.12, least=1)):
            for centre in self._around(village, 3 * unit, 12):
                heading = self.terrain.heading * rng.choice([1, 1j])
                self._put(sprites.house, centre, heading, unit * rng.uniform(1.4, 2.4), _LAND, height=0.15)
        for wood in self._spots((0.12, np.inf), self._count(0.4, least=2)):
            for centre in self._around(wood, rng.uniform(0.8, 2.2) * unit, rng.integers(2, 28)):
                self._put(sprites.tree, centre, -self.sun, unit * rng.uniform(0.7, 1.5), (0.1, np.inf), height=0.25)
        for reef in self._spots(_SHALLOWS, self._count(0.1, least=1)):
            for centre in self._around(reef, unit, 6):
                self._put(sprites.rock, centre, -self.sun, unit * rng.uniform(0.3, 1.1), _SHALLOWS, height=0.12)

    def _put(
        self,
        kind: Callable[[np.random.Generator], sprites.Sprite],
        centre: complex,
        heading: complex,
        side: float,
        ground: tuple[float, float],
        height: float,
    ) -> None:
        """Draw a thing with its shadow, if it fits on free ground. `height` is a share of its length."""
        sprite = kind(self.rng)
        turned = sprite[0][0] * heading
        stretch = heading * side / max(np.ptp(turned.real), np.ptp(turned.imag))
        sprite = [(centre + polygon * stretch, colour) for polygon, colour in sprite]
        outline = sprite[0][0]
        if not self._is_free(outline, ground):
            return
        if kind is sprites.boat and self.rng.random() < 0.6:
            wake = np.array(
                [0.45, -0.2 + 0.24j, -2.2 + 0.5j, -0.7 + 0.12j, -2.8, -0.7 - 0.12j, -2.2 - 0.5j, -0.2 - 0.24j]
            )
            sprites.shade(self.pixels, centre + wake * stretch, (214, 232, 234), 0.35, side / 16)
        sprites.shade(self.pixels, outline + self.sun * height * side, (10, 18, 26), 0.55, 0.5 + side / 60)
        sprites.paint(self.pixels, sprite)
        if kind is not sprites.tree:
            self._take(outline)
        if kind.__name__ in NAMES:
            self.xyxy.append(sprites.bounds(outline))
            self.labels.append(NAMES.index(kind.__name__))

    def _is_free(self, outline: np.ndarray, ground: tuple[float, float]) -> bool:
        x1, y1, x2, y2 = sprites.bounds(outline)
        if min(x1, y1) < 0 or x2 >= self.size[0] or y2 >= self.size[1]:
            return False
        points = outline.mean() + (outline - outline.mean()) * np.linspace(0, 1, 6)[:, None]
        under = points.imag.astype(int), points.real.astype(int)
        elevation = self.terrain.elevation[under]
        return not self.taken[under].any() and ground[0] <= elevation.min() and elevation.max() <= ground[1]

    def _take(self, outline: np.ndarray) -> None:
        cv2.fillPoly(self.taken, [fixed_point(outline)], 1, cv2.LINE_8, 4)

    def _spots(self, ground: tuple[float, float], count: int) -> np.ndarray:
        x, y = self.rng.integers(0, self.size, (30 * count, 2)).T
        elevation = self.terrain.elevation[y, x]
        return (x + 1j * y)[(elevation > ground[0]) & (elevation < ground[1])][:count]

    def _around(self, centre: complex, spread: float, count: int | np.integer) -> np.ndarray:
        return centre + self.rng.normal(0, spread, (count, 2)) @ [1, 1j]

    def _count(self, density: float, least: int) -> int:
        """How many things to try, at `density` to a square of twelve car lengths."""
        return least + round(density * self.size[0] * self.size[1] / (12 * self.unit) ** 2)

    def _side(self, low: float, high: float) -> float:
        """A side from this part of the range, on a logarithmic scale."""
        least, most = self.sides
        return least * (most / least) ** self.rng.uniform(low, high)

    def _any_heading(self) -> complex:
        return np.exp(2j * np.pi * self.rng.random())
