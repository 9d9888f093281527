"""Label Studio's exports, JSON and JSON-MIN. Positions are percentages of the image."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import msgspec

from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.formats.documents import Finite, glimpse, read_json
from crowsight.formats.locate import Entry, find_image
from crowsight.formats.shapes import Corners, Shape, around_ellipse, enclosing, gather, note_skipped, rotated
from crowsight.formats.tree import Tree, name_of, suffix_of
from crowsight.images.read import IMAGE_SUFFIXES

_MARKS = re.compile(r'"(completed_by|annotation_id|annotator|(?:rectangle|polygon)labels)"\s*:')
_TASK = re.compile(r'^\s*\[\s*\{.*"(annotations|completions)"\s*:\s*\[', re.DOTALL)
_ONLY_PREDICTED = re.compile(r'(?!.*"annotations").*"predictions"', re.DOTALL)
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


class _Value(msgspec.Struct, rename={"x_radius": "radiusX", "y_radius": "radiusY"}):
    x: float = 0
    y: float = 0
    width: float | None = None
    height: float | None = None
    x_radius: float | None = None
    y_radius: float | None = None
    rotation: Finite | None = None
    points: list[tuple[float, float]] = []
    rectanglelabels: list[str] = []
    polygonlabels: list[str] = []
    ellipselabels: list[str] = []
    labels: list[str] = []


class _Result(msgspec.Struct):
    value: _Value = msgspec.field(default_factory=_Value)
    id: str | int | None = None
    type: str = "regions"
    original_width: Finite | None = None
    original_height: Finite | None = None


class _Annotation(msgspec.Struct):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []
    completions: list[_Annotation] = []


def find(tree: Tree) -> list[str]:
    starts = ((file, glimpse(file)) for file in tree.labels(".json"))
    return [
        file
        for file, start in starts
        if _TASK.match(start) or (_MARKS.search(start) and not _ONLY_PREDICTED.match(start))
    ]


def read(tree: Tree, files: list[str]) -> Dataset:
    images, skipped = [], list[str]()
    unlabelled = relabelled = 0
    for file in files:
        for row, task in _tasks(file):
            done = [annotation for annotation in task.annotations or task.completions if not annotation.was_cancelled]
            unlabelled, relabelled = unlabelled + (not done), relabelled + (len(done) > 1)
            if done:
                results = max(reversed(done), key=lambda annotation: annotation.ground_truth).result
                entry = _entry(tree, file, row, task, results)
                images.append((entry, _shapes(row, results, skipped)))
    if unlabelled:
        tree.notes.append(f"{unlabelled:,} tasks were left out, as nobody has labelled them.")
    if relabelled:
        tree.notes.append(f"{relabelled:,} tasks have several annotations; the ground truth or else the last was read.")
    note_skipped(tree, skipped)
    return gather(tree, images, in_fractions=True)


def _tasks(file: str) -> Iterator[tuple[int, _Task]]:
    tasks = read_json(file, list[dict[str, Any]] | dict[str, Any])
    for row, task in enumerate(tasks if isinstance(tasks, list) else [tasks], 1):
        if "data" not in task:  # JSON-MIN: the image and the lists of regions stand side by side
            regions = [item for value in task.values() if isinstance(value, list) for item in value]
            results = [region | {"value": region, "id": None} for region in regions if isinstance(region, dict)]
            task = {"data": task, "annotations": [{"result": results}] * bool(results or task.get("annotation_id"))}
        try:
            yield row, msgspec.convert(task, _Task, strict=False)
        except msgspec.ValidationError as error:
            raise CrowsightError(f"{file}, task {row}: {error}.") from error


def _entry(tree: Tree, file: str, row: int, task: _Task, results: list[_Result]) -> Entry:
    # Local storage puts the path after `?d=`; a signed address has other things there. Nothing is ever fetched.
    texts = (value for value in (task.data.get("image"), *task.data.values()) if isinstance(value, str))
    paths = (unquote(text.rpartition("?d=")[2].partition("?")[0]) for text in texts)
    if not (path := next((path for path in paths if suffix_of(path) in IMAGE_SUFFIXES), None)):
        raise CrowsightError(f"{file}, task {row}: expected the name of an image in its data, but found none.")
    width, height = next(((r.original_width, r.original_height) for r in results if r.original_width), (0, 0))
    entry = Entry(path, file, tree.split_of(file), int(width or 0), int(height or 0))
    image = find_image(tree, entry) or find_image(tree, Entry(_UPLOAD_PREFIX.sub("", name_of(path)), file))
    if image:  # percentages suit the image that is here, whatever size was uploaded
        return Entry(tree.inner_name(image), file, entry.split, path=image)
    entry.file_name = name_of(path)
    return entry


def _shapes(row: int, results: list[_Result], skipped: list[str]) -> list[Shape]:
    # With a separate <Labels> control, a region comes twice under one id: once bare, and once with its class.
    regions: dict[object, Shape] = {}
    for index, result in enumerate(results):
        value = result.value
        corners = _corners(value, (result.original_width or 1) / (result.original_height or 1))
        names = value.rectanglelabels or value.polygonlabels or value.ellipselabels or value.labels
        key = (index,) if result.id is None else result.id
        if corners and (names or key not in regions):
            regions[key] = Shape(corners, names[0] if names else "object", row)
        elif not corners:
            skipped.append(result.type)
    return list(regions.values())


def _corners(value: _Value, aspect: float) -> Corners | None:
    """As fractions of the image. Turning needs square units, so x is stretched by the image's aspect meanwhile."""
    x, y, degrees = value.x * aspect, value.y, value.rotation or 0
    if value.points:
        corners = enclosing([(x * aspect, y) for x, y in value.points])
    elif value.x_radius is not None and value.y_radius is not None:  # x, y is the centre, whatever the manual says
        corners = around_ellipse(x, y, value.x_radius * aspect, value.y_radius, degrees)
    elif value.width is not None and value.height is not None:
        corners = rotated((x, y, x + value.width * aspect, y + value.height), degrees, (x, y))
    else:
        return None
    return corners[0] / aspect / 100, corners[1] / 100, corners[2] / aspect / 100, corners[3] / 100
