"""Where and when a photo was taken, from its EXIF."""

import math
import re
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from PIL.ExifTags import GPS, IFD, Base

from crowsight.images.header import exif, open_photo


class Capture(msgspec.Struct, frozen=True, omit_defaults=True):
    latitude: float | None = None
    """Of the camera, in degrees north."""
    longitude: float | None = None
    altitude: float | None = None
    """Metres above sea level."""
    time: str | None = None
    """ISO 8601 by the camera's clock, with its offset from UTC if the camera knew it."""


def read_capture(path: Path) -> Capture:
    """What the photo says. A missing or broken field is None, since the pixels are sound without it."""
    with open_photo(path) as image:
        try:
            tags = exif(image)
            gps, details = tags.get_ifd(IFD.GPSInfo), {**tags, **tags.get_ifd(IFD.Exif)}
        except (SyntaxError, ValueError, TypeError, struct.error):
            return Capture()
    latitude = _signed(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef) in ("S", "s"))
    longitude = _signed(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef) in ("W", "w"))
    # A receiver without a fix writes zeros, or marks the position void.
    if latitude is None or longitude is None or latitude == longitude == 0 or gps.get(GPS.GPSStatus) == "V":
        return Capture(time=_time(details))
    altitude = _signed(gps.get(GPS.GPSAltitude), gps.get(GPS.GPSAltitudeRef) in (1, b"\x01"))
    return Capture(latitude, longitude, altitude, _time(details))


def _signed(value: Any, negative: bool) -> float | None:
    """A number, or degrees, minutes and seconds."""
    try:
        total = sum(
            float(part) / 60**place for place, part in enumerate(value if isinstance(value, tuple) else [value])
        )
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return round(-abs(total) if negative else total, 8) if math.isfinite(total) else None


def _time(tags: Mapping[int, Any]) -> str | None:
    text = str(tags.get(Base.DateTimeOriginal) or tags.get(Base.DateTime))
    time = re.match(r"([12]\d{3})\D(\d\d)\D(\d\d)\D(\d\d:\d\d:\d\d)", text)
    offset = re.match(r"[+-]\d\d:\d\d", str(tags.get(Base.OffsetTimeOriginal)))
    return "{}-{}-{}T{}".format(*time.groups()) + (offset[0] if offset else "") if time else None
