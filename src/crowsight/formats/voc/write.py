"""Writing Pascal VOC."""

from pathlib import Path
from xml.sax.saxutils import escape

from crowsight.core.boxes import Ignore
from crowsight.core.dataset import Dataset
from crowsight.formats.class_lists import one_line, write_names
from crowsight.formats.tree import stem_of
from crowsight.formats.writing import by_frame, by_split, class_of_each, level, rounded, write_labels

IMAGE_FOLDER = "JPEGImages"
KEEPS_SUBFOLDERS = False
HOLDS = frozenset({"crowd", "difficult", "region", "size", "occlusion", "truncation"})

_FILE = """<annotation>
  <folder>JPEGImages</folder>
  <filename>{}</filename>
  <size><width>{}</width><height>{}</height><depth>3</depth></size>
  <segmented>0</segmented>
{}</annotation>
"""
_OBJECT = """  <object>
    <name>{}</name>
    <pose>Unspecified</pose>
    <truncated>{:d}</truncated>
    <occluded>{:d}</occluded>
    <difficult>{:d}</difficult>{}
    <bndbox><xmin>{:.12g}</xmin><ymin>{:.12g}</ymin><xmax>{:.12g}</xmax><ymax>{:.12g}</ymax></bndbox>
  </object>
"""
_KINDS = {Ignore.CROWD: "<ignore_kind>crowd</ignore_kind>", Ignore.REGION: "<ignore_kind>region</ignore_kind>"}


def write(dataset: Dataset, folder: Path) -> list[str]:
    boxes = dataset.boxes
    rows = zip(
        class_of_each(boxes, [escape(one_line(name)) for name in dataset.names]),
        level(boxes, "truncation"),
        level(boxes, "occlusion"),
        boxes.ignore.tolist(),
        (rounded(boxes.xyxy) + (1, 1, 0, 0)).tolist(),  # noqa: RUF005 (VOC's pixels count from 1)
        strict=True,
    )
    objects = [
        _OBJECT.format(name, truncation > 0, occlusion > 0, ignore > 0, _KINDS.get(ignore, ""), *corners)
        for name, truncation, occlusion, ignore, corners in rows
    ]
    for frame, text in by_frame(dataset, objects):
        document = _FILE.format(escape(frame.file_name), frame.width, frame.height, text)
        write_labels(folder / "Annotations", frame, ".xml", document)
    for split, part in by_split(dataset).items():
        if split:
            (folder / "ImageSets/Main").mkdir(parents=True, exist_ok=True)
            write_names(folder / f"ImageSets/Main/{split}.txt", (stem_of(frame.file_name) for frame in part.frames))
    write_names(folder / "labelmap.txt", (f"{name}:::" for name in dataset.names))
    marked = sum(int((boxes.ignore == kind).sum()) for kind in _KINDS)
    return [f"{marked:,} crowds and ignore regions are marked difficult, VOC's only way to ignore a box."] * (
        marked > 0
    )
