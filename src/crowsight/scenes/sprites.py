"""Things seen from above, as coloured polygons about one unit long. The first polygon is the outline."""

import cv2
import numpy as np

from crowsight.scenes.terrain import fixed_point

Sprite = list[tuple[np.ndarray, np.ndarray]]

_PAINTS = np.array([(238, 238, 236), (200, 44, 38), (44, 92, 190), (232, 190, 52), (196, 202, 210), (232, 120, 40)])
_ROOFS = np.array([(164, 96, 72), (136, 82, 66), (128, 128, 130), (150, 132, 112)])
_GLASS = np.array([30, 40, 52])


def rectangle(left: float, right: float, half_width: float) -> np.ndarray:
    return np.array([left, right, right, left]) + 1j * half_width * np.array([-1, -1, 1, 1])


def car(rng: np.random.Generator) -> Sprite:
    paint = rng.choice(_PAINTS) * rng.uniform(0.9, 1.05)
    body = _mirrored(-0.5 + 0.15j, -0.44 + 0.22j, 0.4 + 0.22j, 0.5 + 0.13j)
    return [(body, paint), (rectangle(-0.36, 0.24, 0.18), _GLASS), (rectangle(-0.25, 0.07, 0.17), paint * 1.05)]


def boat(rng: np.random.Generator) -> Sprite:
    hull = _mirrored(-0.5 + 0.13j, -0.2 + 0.17j, 0.15 + 0.16j, 0.36 + 0.09j, 0.5)
    deck = rng.choice(np.array([(186, 150, 104), (206, 208, 204), (110, 140, 168)]))
    bridge = rng.uniform(-0.1, 0.15)
    return [
        (hull, _PAINTS[rng.choice([0, 0, 0, 1, 5])]),
        (hull * 0.76 - 0.03, deck),
        (rectangle(bridge - 0.1, bridge + 0.07, 0.09), _GLASS),
        (rectangle(bridge - 0.24, bridge, 0.1), _PAINTS[0]),
    ]


def tank(rng: np.random.Generator) -> Sprite:
    steel = np.array([236, 235, 228]) * rng.uniform(0.86, 1.04)
    rings = [(0.5, 1.0), (0.45, rng.uniform(0.62, 0.85)), (0.41, 0.96), (0.06, 0.6)]
    walkway = (rectangle(0, 0.48, 0.02), steel * 0.6)
    return [*((_disc(radius, 28), steel * shade) for radius, shade in rings), walkway]


def house(rng: np.random.Generator) -> Sprite:
    roof, half = rng.choice(_ROOFS) * rng.uniform(0.9, 1.1), rng.uniform(0.26, 0.4)
    sunny_side = np.array([-0.5 - 1j * half, 0.5 - 1j * half, 0.3, -0.3])
    return [(rectangle(-0.5, 0.5, half), roof * 0.8), (sunny_side, roof * 1.12)]


def tree(rng: np.random.Generator) -> Sprite:
    return _lump(rng, np.array([46, 74, 42]) * rng.uniform(0.8, 1.25, 1) + (rng.uniform(0, 14), 0, 0))


def rock(rng: np.random.Generator) -> Sprite:
    return _lump(rng, np.array([104, 100, 92]) * rng.uniform(0.7, 1.3))


def shade(pixels: np.ndarray, outline: np.ndarray, colour: tuple[int, int, int], opacity: float, blur: float) -> None:
    """Lay a soft, translucent shape on the pixels: a shadow, a wake, a yard."""
    patch, corner = _patch(pixels, outline, 2 * blur + 1)
    if patch.size:
        mask = np.zeros(patch.shape[:2], np.uint8)
        cv2.fillPoly(mask, [fixed_point(outline - corner - 0.5 - 0.5j)], 255, cv2.LINE_8, 4)
        cover = cv2.GaussianBlur(mask, (0, 0), blur)[..., None] * np.float32(opacity / 255)
        patch[:] = patch + cover * (np.array(colour, np.float32) - patch)


def paint(pixels: np.ndarray, sprite: Sprite) -> None:
    """Draw a sprite that is already in pixels, enlarged while drawing so that its edges fall between pixels."""
    patch, corner = _patch(pixels, sprite[0][0], 1)
    if patch.size:
        zoom = 4 if max(patch.shape) < 64 else 2
        large = cv2.resize(patch, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
        for polygon, colour in sprite:
            cv2.fillPoly(large, [fixed_point((polygon - corner) * zoom - 0.5 - 0.5j)], colour.tolist(), cv2.LINE_8, 4)
        patch[:] = cv2.resize(large, patch.shape[1::-1], interpolation=cv2.INTER_AREA)


def bounds(outline: np.ndarray) -> tuple[float, float, float, float]:
    return outline.real.min(), outline.imag.min(), outline.real.max(), outline.imag.max()


def _patch(pixels: np.ndarray, outline: np.ndarray, margin: float) -> tuple[np.ndarray, complex]:
    x1, y1, x2, y2 = (max(int(edge), 0) for edge in np.add(bounds(outline), [-margin, -margin, margin + 1, margin + 1]))
    return pixels[y1:y2, x1:x2], complex(x1, y1)


def _mirrored(*half: complex) -> np.ndarray:
    return np.concatenate([half, np.conj(half[::-1])])


def _disc(radius: float | np.ndarray, corners: int) -> np.ndarray:
    return radius * np.exp(2j * np.pi * np.arange(corners) / corners)


def _lump(rng: np.random.Generator, colour: np.ndarray) -> Sprite:
    outline = _disc(rng.uniform(0.38, 0.52, 13), 13)
    return [(outline, colour), (outline[::-1] * 0.7j + 0.08, colour * 1.2), (outline * -0.36 + 0.16, colour * 1.42)]
