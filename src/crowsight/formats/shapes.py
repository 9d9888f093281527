"""Collecting boxes one at a time, for formats that name each box's class."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from crowsight.core.boxes import Boxes, Ignore
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.formats.assemble import assemble
from crowsight.formats.class_lists import one_line
from crowsight.formats.locate import Entry
from crowsight.formats.tree import Tree

Corners = tuple[float, float, float, float]


@dataclass(slots=True)
class Shape:
    corners: Sequence[float]
    name: str
    row: int
    ignore: Ignore = Ignore.NONE
    columns: dict[str, Any] = field(default_factory=dict)
    """The same keys for every shape of a dataset."""


def gather(
    tree: Tree, images: Iterable[tuple[Entry, list[Shape]]], names: Sequence[str] = (), in_fractions: bool = False
) -> Dataset:
    """Make a dataset. Classes beyond the given names follow them in alphabetical order."""
    labelled = list(images)
    shapes = [shape for _, image_shapes in labelled for shape in image_shapes]
    tidy = {name: one_line(name) for name in {shape.name for shape in shapes}}
    classes = dict.fromkeys([*map(one_line, names), *sorted(tidy.values())])
    labels = {name: label for label, name in enumerate(classes)}
    spellings: dict[str, str] = {}
    for name in labels:
        if (first := spellings.setdefault(name.casefold(), name)) != name:
            tree.notes.append(f"{first!r} and {name!r} are read as two classes. `crowsight subset` can merge them.")
    columns = {key: [shape.columns[key] for shape in shapes] for key in (shapes[0].columns if shapes else ())}
    corners = np.array([shape.corners for shape in shapes], float).reshape(-1, 4).clip(-1e30, 1e30)
    boxes = Boxes(
        corners,
        [labels[tidy[shape.name]] for shape in shapes],
        columns.pop("score", None),
        names=list(labels),
        ignore=[shape.ignore for shape in shapes],
        columns={"row": np.array([shape.row for shape in shapes], np.int32), **columns},
    )
    frame_index = np.repeat(np.arange(len(labelled)), [len(image_shapes) for _, image_shapes in labelled])
    return assemble(
        tree, [entry for entry, _ in labelled], boxes, frame_index, fractions=corners if in_fractions else None
    )


def number(text: object, what: str, where: str) -> float:
    """A finite number, or a message that says where one was expected."""
    try:
        value = float(str(text))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        found = "nothing" if text in (None, "") else repr(str(text)[:40])
        raise CrowsightError(f"{where}: expected a number for {what}, found {found}.")
    return value


def is_set(flag: object) -> bool:
    return str(flag).strip().lower() in ("1", "1.0", "2", "true", "yes")


def enclosing(points: Sequence[Sequence[float]]) -> Corners:
    xs, ys = [point[0] for point in points], [point[1] for point in points]
    return min(xs), min(ys), max(xs), max(ys)


def rotated(corners: Sequence[float], degrees: float, pivot: Sequence[float]) -> Corners:
    """The box around a rectangle that was turned clockwise about a point."""
    x1, y1, x2, y2 = corners
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = [(x - pivot[0], y - pivot[1]) for x in (x1, x2) for y in (y1, y2)]
    return enclosing([(pivot[0] + x * cos - y * sin, pivot[1] + x * sin + y * cos) for x, y in offsets])


def around_ellipse(x: float, y: float, x_radius: float, y_radius: float, degrees: float = 0) -> Corners:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    across, down = math.hypot(x_radius * cos, y_radius * sin), math.hypot(x_radius * sin, y_radius * cos)
    return x - across, y - down, x + across, y + down


def note_skipped(tree: Tree, kinds: Sequence[str]) -> None:
    if kinds:
        counts = ", ".join(f"{count:,} {kind}" for kind, count in Counter(kinds).items())
        tree.notes.append(f"Labels that outline no area were left out: {counts}.")
