"""Georeferenced rasters with their labels in map layers. Importing this needs no geographic library."""

from contextlib import suppress
from pathlib import Path

from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.formats.documents import glimpse
from crowsight.formats.gis.drivers import MAP_FORMATS
from crowsight.formats.tree import Tree, suffix_of
from crowsight.images.read import RASTER_SUFFIXES

_SUFFIXES = (*(f".{name}" for name in MAP_FORMATS), ".json")
_JSON_FILES_TO_TRY = 12


def find(tree: Tree) -> list[str]:
    if tree.is_file:
        return _layer_files(tree.labels(*_SUFFIXES))
    files = _layer_files(tree.labels(*_SUFFIXES)) if tree.files(*RASTER_SUFFIXES) else []
    # An area or a model's output may lie beside labels of another format.
    return files if tree.layers.layer or any(map(_may_hold_labels, files)) else []


def read(tree: Tree, files: list[str]) -> Dataset:
    from crowsight.formats.gis.survey import read_survey

    beside = [file for file in _layer_files(tree.files(*_SUFFIXES)) if Path(file).parent == tree.source.parent]
    return read_survey(tree, files, [file for file in beside if file not in files] if tree.is_file else [])


def _layer_files(files: list[str]) -> list[str]:
    """Of plain `.json` files, which may be a million of another format's, a few must show that they are GeoJSON."""
    plain = [file for file in files if suffix_of(file) == ".json"]
    found = list(filter(_is_geojson, plain)) if any(map(_is_geojson, plain[:_JSON_FILES_TO_TRY])) else []
    return sorted([file for file in files if suffix_of(file) != ".json"] + found)


def _is_geojson(file: str) -> bool:
    return '"FeatureCollection"' in glimpse(file)


def _may_hold_labels(file: str) -> bool:
    with suppress(CrowsightError):  # Reading it again will say what is wrong.
        from crowsight.formats.gis.layers import read_layers
        from crowsight.formats.gis.roles import may_be_labels

        return any(map(may_be_labels, read_layers(Path(file))))
    return True
