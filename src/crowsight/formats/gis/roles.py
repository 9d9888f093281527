"""Which layers of a folder hold labels, which the labelled area, and which column the classes."""

import re
from collections.abc import Sequence
from pathlib import Path

from crowsight.core.errors import CrowsightError
from crowsight.formats.gis.drivers import MAP_FORMATS
from crowsight.formats.gis.layers import Layer, read_layers
from crowsight.formats.gis.settings import LayerSettings
from crowsight.formats.splits import split_named

NONE = "none"
_AREA = re.compile(r"(?<![a-z])(areas?|aois?|rois?|extents?|boundary|boundaries)(?![a-z])", re.IGNORECASE)
_CLASS_COLUMNS = ("class", "class_name", "label", "species", "category", "type", "kind", "class_id", "category_id")
_NOT_CLASSES = re.compile(r"source|image|file|path|layer|split|note|comment|remark|observer|author|date|time|site")


def is_area(layer: Layer) -> bool:
    return bool(_AREA.search(layer.name))


def may_hold_area(path: Path, settings: LayerSettings) -> bool:
    return bool(_AREA.search(path.stem)) or path.stem == settings.labelled_area


def may_be_labels(layer: Layer) -> bool:
    """Neither an area nor, by its scores, a model's output."""
    return not is_area(layer) and not layer.column_named("score")


def area_layers(layers: Sequence[Layer], settings: LayerSettings) -> list[Layer]:
    wanted = settings.labelled_area
    if wanted is None:
        return [layer for layer in layers if is_area(layer) and layer.name != settings.layer]
    if wanted.lower() == NONE:
        return []
    path = Path(wanted).expanduser()
    if path.is_file() and path.suffix.lower()[1:] in (*MAP_FORMATS, "json"):
        found = [layer for layer in layers if layer.path.samefile(path)] or read_layers(path)
        found = [layer for layer in found if len(found) == 1 or is_area(layer)]
        if not found:
            raise CrowsightError(f"{path} holds several layers. Give --labelled-area the name of one.")
        return found
    return _named(layers, wanted, "--labelled-area")


def label_layers(layers: Sequence[Layer], settings: LayerSettings, rasters: Sequence[str]) -> list[Layer]:
    """Several layers count together only where they are plainly parts of one set of labels."""
    if settings.layer:
        return _named(layers, settings.layer, "--layer")
    found = [layer for layer in layers if may_be_labels(layer)] or [layer for layer in layers if not is_area(layer)]
    found = [layer for layer in found if len(layer.shapes)] or found
    is_part = (
        layer.column_named(settings.class_column or "", *_CLASS_COLUMNS)
        or split_named(layer.name)
        or any(Path(raster).stem in layer.name for raster in rasters)
        for layer in found
    )
    if len(found) > 1 and not (all(is_part) and len({frozenset(layer.columns) for layer in found}) == 1):
        raise CrowsightError(
            f"Several layers could hold the labels: {', '.join(map(str, found))}. Choose with --layer NAME, or "
            "NAME,NAME for several, and name the area that was labelled, if any, with --labelled-area."
        )
    return found


def class_column(layer: Layer, wanted: str | None) -> str | None:
    """The named column, one with a usual name, or the only text column that repeats itself; None if there is none."""
    if wanted:
        if (found := layer.column_named(wanted)) or wanted.lower() == NONE:
            return found
        raise CrowsightError(f"{layer} has no column {wanted!r}. Its columns are: {', '.join(layer.columns) or NONE}.")
    if found := layer.column_named(*_CLASS_COLUMNS):
        return found
    likely = [
        name
        for name, cells in layer.columns.items()
        if not _NOT_CLASSES.search(name.lower())
        and any(isinstance(cell, str) for cell in cells)
        and len(set(layer.texts(name))) <= len(cells) / 2
    ]
    if len(likely) > 1:
        raise CrowsightError(
            f"In {layer}, the classes could be in any of the columns {', '.join(likely)}. "
            f"Choose with --class-column NAME, or --class-column {NONE} for a single class."
        )
    return likely[0] if likely else None


def _named(layers: Sequence[Layer], names: str, flag: str) -> list[Layer]:
    chosen = []
    for name in names.split(","):
        found = [layer for layer in layers if name.strip().lower() in (layer.name.lower(), layer.path.name.lower())]
        if not found:
            known = ", ".join(layer.name for layer in layers)
            raise CrowsightError(f"{flag} is {name!r}, but there is no such file or layer. The layers are: {known}.")
        chosen += found
    return list(dict.fromkeys(chosen))
