"""LabelMe's JSON, a file an image."""

import math

import msgspec

from crowsight.core.boxes import Ignore
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.formats.assemble import REGION_NAME
from crowsight.formats.documents import read_json
from crowsight.formats.locate import Entry, entry_for, find_by_stem_or
from crowsight.formats.shapes import Shape, around_ellipse, enclosing, gather, note_skipped
from crowsight.formats.sniff import folders_where
from crowsight.formats.tree import Tree

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


class _Shape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    flags: dict[str, bool] | None = None
    difficult: bool | None = None


class _Document(msgspec.Struct, rename="camel"):
    shapes: list[_Shape] | None = None
    image_path: str | None = None
    image_width: int | None = None
    image_height: int | None = None


def find(tree: Tree) -> list[str]:
    return folders_where(tree.labels(".json"), lambda start: '"shapes"' in start or '"imageData"' in start)


def read(tree: Tree, files: list[str]) -> Dataset:
    skipped: list[str] = []

    def read_file(file: str) -> tuple[Entry, list[Shape]] | None:
        document = read_json(file, _Document)
        if document.shapes is None:  # some other JSON that lies among the labels
            return None
        entry = entry_for(tree, file)
        entry.width, entry.height = document.image_width or 0, document.image_height or 0
        find_by_stem_or(tree, entry, document.image_path or "")
        skipped.extend(shape.shape_type for shape in document.shapes if shape.shape_type in _WITHOUT_AREA)
        rows = enumerate(document.shapes, 1)
        return entry, [_shape(shape, file, row) for row, shape in rows if shape.shape_type not in _WITHOUT_AREA]

    images = list(filter(None, tree.read_each(files, read_file)))
    note_skipped(tree, skipped)
    return gather(tree, images)


def _shape(shape: _Shape, file: str, row: int) -> Shape:
    if len(shape.points) < 2 or not shape.label.strip():
        raise CrowsightError(f"{file}, shape {row}: expected a label and at least two points.")
    corners = enclosing(shape.points)  # a rectangle may have been drawn from any corner
    if shape.shape_type == "circle":
        radius = math.dist(*shape.points[:2])
        corners = around_ellipse(*shape.points[0], radius, radius)
    difficult = shape.difficult or (shape.flags or {}).get("difficult")
    name = REGION_NAME if shape.label == "__ignore__" else shape.label.strip()
    return Shape(corners, name, row, Ignore.DIFFICULT if difficult else Ignore.NONE)
