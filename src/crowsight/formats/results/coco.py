"""COCO results: a JSON list of rows. Ours also name their file and class, so that they fit any numbering."""

import codecs
import re
from itertools import chain
from operator import attrgetter
from pathlib import Path

import msgspec
import numpy as np

from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.formats.documents import read_bytes
from crowsight.formats.results.rows import ROWS_AT_ONCE, Parsed, Stream
from crowsight.formats.xywh import to_xywh


class _Row(msgspec.Struct, gc=False):
    bbox: tuple[float, float, float, float]
    score: float
    image_id: int | str | None = None
    file_name: str | None = None
    category_id: int | str | None = None
    category_name: str | None = None


def read(path: Path, truth: Dataset) -> Parsed:
    content, parsed, start = read_bytes(path).removeprefix(codecs.BOM_UTF8), Parsed("xywh"), 0
    try:
        raw = msgspec.json.decode(content, type=list[msgspec.Raw])
        for start in range(0, len(raw), ROWS_AT_ONCE):
            batch = b"[%b]" % b",".join(raw[start : start + ROWS_AT_ONCE])  # type: ignore[arg-type]
            rows = msgspec.json.decode(batch, type=list[_Row], strict=False)
            parsed.add(
                map(attrgetter("file_name", "image_id"), rows),
                map(attrgetter("category_name", "category_id"), rows),
                np.fromiter(chain.from_iterable(map(attrgetter("bbox"), rows)), float, 4 * len(rows)).reshape(-1, 4),
                np.fromiter(map(attrgetter("score"), rows), float, len(rows)),
            )
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        if special := re.search(rb"[:,\[]\s*-?(NaN|Infinity)\s*[,\]}]", content):
            found = f"{special[1].decode()} at byte {special.start(1):,}"
            raise CrowsightError(f"{path} holds {found}. Boxes and scores must be finite numbers.") from error
        cause = re.sub(r"`\$\[(\d+)\]", lambda row: f"`$[{start + int(row[1])}]", str(error))
        raise CrowsightError(
            f"{path} is not a COCO results file: {cause}. "
            "Expected a UTF-8 JSON list of rows with image_id or file_name, category_id, bbox and score."
        ) from error
    return parsed


def write(path: Path, stream: Stream) -> None:
    with path.open("wb") as file:
        file.write(b"[")
        separator = b"\n"
        for number, (frame, labels, scores, xyxy) in enumerate(stream, 1):
            image = {"image_id": number if frame.id is None else frame.id, "file_name": frame.file_name}
            image |= {key: frame.meta[key] for key in stream.meta if key in frame.meta}
            for label, score, bbox in zip(labels, scores, to_xywh(xyxy).round(3).tolist(), strict=True):
                category = {"category_id": stream.category_ids[label], "category_name": stream.names[label]}
                file.write(separator + msgspec.json.encode({**image, **category, "bbox": bbox, "score": score}))
                separator = b",\n"
        file.write(b"\n]\n")
