"""Detections with their images in the format "CVAT for images 1.1", for people to correct."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from crowsight.core.boxes import Boxes
from crowsight.core.dataset import Frame
from crowsight.core.files import atomic_folder
from crowsight.images.read import frame_path


def write_cvat(out: Path, results: Iterable[tuple[Frame, Boxes]], names: Sequence[str]) -> None:
    """A folder with `annotations.xml` and `images`."""
    meta = Element("meta")
    labels = SubElement(SubElement(meta, "task"), "labels")
    for name in names:
        SubElement(SubElement(labels, "label"), "name").text = name
    with atomic_folder(out) as folder, (folder / "annotations.xml").open("w", encoding="utf-8") as file:
        file.write(f'<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n{_text(meta)}')
        for index, (frame, boxes) in enumerate(results):
            copy = folder / "images" / frame.file_name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(frame_path(frame), copy)
            image = Element(
                "image", id=str(index), name=frame.file_name, width=str(frame.width), height=str(frame.height)
            )
            for label, xyxy in zip(boxes.labels.tolist(), boxes.xyxy.tolist(), strict=True):
                corners = {key: f"{value:.2f}" for key, value in zip(("xtl", "ytl", "xbr", "ybr"), xyxy, strict=True)}
                SubElement(image, "box", corners, label=names[label], source="auto", occluded="0", z_order="0")
            file.write(_text(image))
        file.write("</annotations>\n")


def _text(element: Element) -> str:
    indent(element)
    return tostring(element, encoding="unicode") + "\n"
