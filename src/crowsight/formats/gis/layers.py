"""The layers of a GeoPackage, GeoJSON or Shapefile, read without a network request."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from crowsight.core.errors import CrowsightError, needs_geo_extra
from crowsight.formats.documents import read_json

with needs_geo_extra():
    import pyogrio
    import pyproj
    import shapely

# GDAL chooses its driver by a file's content, and some drivers fetch what the file names.
_SIGNATURES = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a"}


@dataclass(frozen=True, eq=False)
class Layer:
    path: Path
    name: str
    crs: pyproj.CRS | None
    shapes: np.ndarray
    """A geometry or None for each feature."""
    columns: Mapping[str, np.ndarray]
    rows: np.ndarray
    """The number by which a GIS knows each feature."""

    def __str__(self) -> str:
        return str(self.path) if self.name == self.path.stem else f"{self.path} (layer {self.name})"

    def column_named(self, *names: str) -> str | None:
        """The first of these columns that the layer has, in any letter case."""
        own = {_key(name): name for name in self.columns}
        return next((own[_key(name)] for name in names if _key(name) in own), None)

    def texts(self, column: str) -> list[str]:
        """A column's cells, with 2.0 as `2`, and an empty text for no value."""
        cells = ("" if cell is None or cell != cell else cell for cell in self.columns[column].tolist())
        return [f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip() for cell in cells]


def read_layers(path: Path) -> list[Layer]:
    """Every layer that has geometries."""
    if path.suffix.lower() not in _SIGNATURES:
        return [_read_geojson(path)]
    with path.open("rb") as file:
        if not file.read(16).startswith(_SIGNATURES[path.suffix.lower()]):
            raise CrowsightError(f"{path} does not start like a {path.suffix} file. Export the layer again.")
    with _reading(path):
        names = [name for name, geometry in pyogrio.list_layers(path.absolute()) if geometry]
        return [_read_by_gdal(path, name) for name in names]


def _read_by_gdal(path: Path, name: str) -> Layer:
    meta, rows, shapes, cells = pyogrio.raw.read(path.absolute(), layer=name, force_2d=True, return_fids=True)
    crs = pyproj.CRS(meta["crs"]) if meta["crs"] else None
    is_undefined = crs is None or crs.name.startswith("Undefined")  # A GeoPackage's way to have none.
    columns = dict(zip(meta["fields"], cells, strict=True))
    return Layer(path, name, None if is_undefined else crs, shapely.from_wkb(shapes, on_invalid="fix"), columns, rows)


class _Feature(msgspec.Struct):
    geometry: msgspec.Raw = msgspec.Raw(b"null")
    properties: dict[str, Any] | None = None


class _Collection(_Feature, kw_only=True):
    type: Literal["FeatureCollection", "Feature", "Polygon", "MultiPolygon"]
    features: Sequence[_Feature] = ()
    coordinates: Any = None
    crs: dict[str, Any] | None = None


def _read_geojson(path: Path) -> Layer:
    """Not by GDAL, which would download a coordinate system that is given as a link."""
    document: _Collection = read_json(path, _Collection)
    if document.coordinates is not None:
        document.geometry = msgspec.Raw(
            msgspec.json.encode({"type": document.type, "coordinates": document.coordinates})
        )
    features = document.features if document.type == "FeatureCollection" else [document]
    texts = [None if (text := bytes(each.geometry)) == b"null" else text for each in features]
    properties = [each.properties or {} for each in features]
    names = dict.fromkeys(name for each in properties for name in each)
    columns = {name: np.fromiter((each.get(name) for each in properties), object, len(features)) for name in names}
    with _reading(path):
        shapes = shapely.force_2d(shapely.from_geojson(np.array(texts, object)))
        crs = _geojson_crs(path, document.crs, shapes)
    return Layer(path, path.stem, crs, shapes, columns, np.arange(1, len(features) + 1))


def _geojson_crs(path: Path, stated: dict[str, Any] | None, shapes: np.ndarray) -> pyproj.CRS | None:
    if stated is None:  # WGS 84 by the standard, but many scripts write the raster's own coordinates.
        return pyproj.CRS(4326) if (np.abs(shapely.get_coordinates(shapes)) <= (360, 90)).all() else None
    match stated:
        case {"properties": {"name": str(name)} | {"code": int(name) | str(name)}}:
            return pyproj.CRS(name)
    raise CrowsightError(f"{path} does not name its coordinate system, and links are not followed. Save it in WGS 84.")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    faults = pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, pyproj.exceptions.CRSError
    try:
        yield
    except (*faults, shapely.errors.ShapelyError, UnicodeDecodeError) as error:
        raise CrowsightError(f"{path} is not a readable layer: {str(error).rstrip('.')}. Export it again.") from error


def _key(name: str) -> str:
    return name.casefold().replace("_", "").replace(" ", "")
