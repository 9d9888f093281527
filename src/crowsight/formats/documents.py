"""Label files as bytes, text, JSON and XML, within the limits. Entities are never expanded."""

import codecs
import os
import re
from pathlib import Path
from typing import Annotated, Any
from xml.etree import ElementTree

import msgspec

from crowsight.core.errors import CrowsightError
from crowsight.formats.limits import MAX_FILE_BYTES, MAX_NESTING, MAX_XML_BYTES

Finite = Annotated[float, msgspec.Meta(ge=-1e30, le=1e30)]
"""A number in JSON, where "nan" in quotes would otherwise pass."""

_GLIMPSE_BYTES = 16_384


def read_bytes(path: str | Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (no Path is made for each small file)
            size = os.fstat(file.fileno()).st_size
            if size > limit:
                raise CrowsightError(f"{path} has {size:,} bytes; the limit for such a file is {limit:,}.")
            return file.readall()
    except OSError as error:
        raise CrowsightError(f"{path} cannot be read: {error.strerror}.") from error


def read_text(path: str | Path, limit: int = MAX_FILE_BYTES) -> str:
    content = read_bytes(path, limit)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_utf8(path, content, error.start) from error


def glimpse(path: str) -> str:
    """The start of a file, to tell its format by."""
    if not Path(path).is_file():
        return ""
    with Path(path).open("rb") as file:
        # Without its zero bytes, UTF-16 is recognised too, and its reader can then say what is wrong.
        return file.read(_GLIMPSE_BYTES).replace(b"\0", b"").replace(b"\r", b"\n").decode("utf-8-sig", "ignore")


def read_json(path: str | Path, shape: Any = Any) -> Any:
    """Parse a file into the given type. Numbers in quotes count as numbers."""
    content = read_bytes(path)
    start = len(codecs.BOM_UTF8) if content.startswith(codecs.BOM_UTF8) else 0
    try:
        return msgspec.json.decode(memoryview(content)[start:], type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise CrowsightError(f"{path}: {error}.") from error
    except RecursionError as error:
        raise CrowsightError(f"{path} is nested too deeply to be a label file.") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if isinstance(error, UnicodeDecodeError) or b"\0" in content[:4]:
            raise _not_utf8(path, content, content.find(getattr(error, "object", b""))) from error
        byte = re.search(r"\(byte (\d+)\)", str(error))
        line = content.count(b"\n", 0, int(byte[1]) if byte else None) + 1
        raise CrowsightError(f"{path}, line {line}: not valid JSON. {error}. Repair or export it again.") from error


def read_xml(path: str, limit: int = MAX_XML_BYTES) -> ElementTree.Element:
    content = read_bytes(path, limit).lstrip()
    if b"<!ENTITY" in content.replace(b"\0", b""):
        raise CrowsightError(f"{path} declares XML entities, which are never expanded. Remove its DOCTYPE.")
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise CrowsightError(f"{path} is not valid XML: {error}. Repair or export it again.") from error
    level = [root]
    for _ in range(MAX_NESTING):
        if not (level := [child for element in level for child in element]):
            return root
    raise CrowsightError(f"{path} is nested over {MAX_NESTING} levels deep, as no label file is.")


def _not_utf8(path: str | Path, content: bytes, byte: int) -> CrowsightError:
    line = content.count(b"\n", 0, max(byte, 0)) + 1
    return CrowsightError(f"{path}, line {line}: the text is not UTF-8. Save the file with the UTF-8 encoding.")
