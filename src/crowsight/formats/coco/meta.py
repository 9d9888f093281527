"""What a COCO file says of an image besides its size, under one name for each fact."""

from typing import Any

import msgspec

from crowsight.formats.documents import Finite

# SeaDronesSee alone spells these in two ways.
_SYNONYMS = {
    "height_above_takeoff": "altitude",
    "gps_latitude": "latitude",
    "gps_longitude": "longitude",
    "datetime": "date_time",
    "frame_no": "frame_number",
    "frame_index": "frame_number",
    "frame_id": "frame_number",
    "video_id": "video",
}
_SPEEDS = ("speed", "xspeed", "yspeed", "zspeed")


class Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str = ""
    coco_url: str | None = None
    width: Finite | None = None
    height: Finite | None = None
    source: Any = None
    meta: Any = None
    date_time: Any = None
    video_id: Any = None
    frame_id: Any = None
    frame_index: Any = None


def flat_meta(image: Image) -> dict[str, Any]:
    if image.meta is image.source is image.date_time is image.video_id is None:
        return {}
    facts = {key: getattr(image, key) for key in ("date_time", "video_id", "frame_id", "frame_index")}
    for part in (image.source, image.meta):
        if isinstance(part, dict):
            facts |= part
    plain = ((key.partition("(")[0], value) for key, value in facts.items() if isinstance(value, str | int | float))
    meta = {_SYNONYMS.get(key, key): value for key, value in plain}
    if meta.get("speed") == -1:  # stands for "not recorded"
        meta = {key: value for key, value in meta.items() if key not in _SPEEDS}
    return meta
