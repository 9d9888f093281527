"""Detections as Label Studio tasks with predictions, for people to correct."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import msgspec

from crowsight.core.boxes import Boxes
from crowsight.core.dataset import Frame
from crowsight.core.files import atomic_folder
from crowsight.formats.xywh import to_xywh
from crowsight.images.read import frame_path


def write_tasks(out: Path, results: Iterable[tuple[Frame, Boxes]], names: Sequence[str]) -> None:
    """A folder with `tasks.json` to import, and the labelling interface that fits it."""
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    labels = SubElement(view, "RectangleLabels", name="label", toName="image")
    labels.extend(Element("Label", value=name) for name in names)
    indent(view)
    with atomic_folder(out) as folder, (folder / "tasks.json").open("wb") as file:
        (folder / "interface.xml").write_bytes(tostring(view, encoding="utf-8"))
        file.write(b"[")
        for index, (frame, boxes) in enumerate(results):
            file.write((b",\n" if index else b"\n") + msgspec.json.encode(_task(frame, boxes)))
        file.write(b"\n]\n")


def _task(frame: Frame, boxes: Boxes) -> dict[str, Any]:
    # Label Studio serves local files from a folder below its document root: here, the source folder.
    served = "/".join(frame_path(frame).parts[-len(PurePosixPath(frame.file_name).parts) - 1 :]).lstrip("/")
    percent = (100 * to_xywh(boxes.xyxy) / ([frame.width, frame.height] * 2)).tolist()
    regions = [
        {
            "id": f"box{row}",
            "type": "rectanglelabels",
            "from_name": "label",
            "to_name": "image",
            "original_width": frame.width,
            "original_height": frame.height,
            "score": round(float(boxes.scores[row]), 5),
            "value": {"x": x, "y": y, "width": w, "height": h, "rectanglelabels": [boxes.names[boxes.labels[row]]]},
        }
        for row, (x, y, w, h) in enumerate(percent)
    ]
    return {
        "data": {"image": f"/data/local-files/?d={quote(os.fsencode(served))}", "file_name": frame.file_name},
        "predictions": [{"model_version": "crowsight", "result": regions}],
    }
