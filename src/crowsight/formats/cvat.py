"""CVAT's own XML, for images and for video."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from crowsight.core.boxes import Ignore
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.formats.documents import read_xml
from crowsight.formats.locate import Entry
from crowsight.formats.shapes import (
    Corners,
    Shape,
    around_ellipse,
    enclosing,
    gather,
    is_set,
    note_skipped,
    number,
    rotated,
)
from crowsight.formats.sniff import folders_where
from crowsight.formats.splits import split_named
from crowsight.formats.tree import Tree

_FLAGS = {"difficult": Ignore.DIFFICULT, "iscrowd": Ignore.CROWD, "is_crowd": Ignore.CROWD, "ignore": Ignore.REGION}
_WITH_AREA = ("box", "polygon", "ellipse", "mask")


def find(tree: Tree) -> list[str]:
    return folders_where(tree.labels(".xml"), re.compile(r"<annotations[\s>]").search)


def read(tree: Tree, files: list[str]) -> Dataset:
    images: list[tuple[Entry, list[Shape]]] = []
    names, skipped = [], []
    for file in files:
        root = read_xml(file)
        names += [(name.text or "").strip() for name in root.findall("meta/*/labels/label/name")]
        for entry, elements in (*_images(tree, file, root), *_video_frames(tree, file, root)):
            skipped += [element.tag for element in elements if element.tag not in _WITH_AREA]
            rows = [(row, element) for row, element in enumerate(elements, 1) if element.tag in _WITH_AREA]
            images.append((entry, [_shape(element, entry, row) for row, element in rows]))
    note_skipped(tree, skipped)
    return gather(tree, images, names)


def _images(tree: Tree, file: str, root: Element) -> Iterator[tuple[Entry, list[Element]]]:
    for image in root.findall("image"):
        if not (name := image.get("name")):
            raise CrowsightError(f"{file}: expected a name on the <image> with the id {image.get('id')}.")
        width, height = (int(number(image.get(side, 0), side, f"{file}, {name}")) for side in ("width", "height"))
        split = split_named(image.get("subset", "")) or tree.split_of(file)
        yield Entry(name, file, split, width, height), list(image)


def _video_frames(tree: Tree, file: str, root: Element) -> Iterable[tuple[Entry, list[Element]]]:
    """Tracks hold a shape for every frame that they are in. CVAT exports the frames as `frame_000000.PNG`."""
    frames: dict[int, list[Element]] = defaultdict(list)
    for track in root.findall("track"):
        for element in track:
            if "frame" in element.attrib and not is_set(element.get("outside")):
                element.set("label", track.get("label", ""))
                frames[int(number(element.get("frame"), "frame", f"{file}, track {track.get('id')}"))].append(element)
    width, height = (
        int(number(root.findtext(f".//original_size/{side}", "0"), side, file)) for side in ("width", "height")
    )
    video = root.findtext("meta//source") or tree.relative(file)
    for frame, elements in sorted(frames.items()):
        meta = {"video": video, "frame_number": frame}
        yield Entry(f"frame_{frame:06d}", file, tree.split_of(file), width, height, meta=meta), elements


def _shape(element: Element, entry: Entry, row: int) -> Shape:
    where = f"{entry.label_file}, {entry.file_name}, shape {row}"
    if not (name := element.get("label", "").strip()):
        raise CrowsightError(f"{where}: expected a label on the <{element.tag}>.")
    flags = [flag.get("name", "").lower() for flag in element.findall("attribute") if is_set(flag.text)]
    ignore = next((_FLAGS[flag] for flag in flags if flag in _FLAGS), Ignore.NONE)
    return Shape(_corners(element, where), name, row, ignore, {"occlusion": int(is_set(element.get("occluded")))})


def _corners(element: Element, where: str) -> Corners:
    def values(*keys: str) -> list[float]:
        return [number(element.get(key), key, where) for key in keys]

    if element.tag == "polygon":
        points = (point.partition(",") for point in element.get("points", "").strip("; ").split(";"))
        return enclosing([(number(x, "a point", where), number(y, "a point", where)) for x, _, y in points])
    if element.tag == "mask":
        left, top, width, height = values("left", "top", "width", "height")
        return left, top, left + width, top + height
    degrees = number(element.get("rotation", 0), "rotation", where)
    if element.tag == "ellipse":
        x, y, rx, ry = values("cx", "cy", "rx", "ry")
        return around_ellipse(x, y, rx, ry, degrees)
    x1, y1, x2, y2 = values("xtl", "ytl", "xbr", "ybr")
    return rotated((x1, y1, x2, y2), degrees, ((x1 + x2) / 2, (y1 + y2) / 2)) if degrees else (x1, y1, x2, y2)
