"""Detections as a map layer."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.core.dataset import Frame
from crowsight.core.errors import CrowsightError, needs_geo_extra
from crowsight.formats.gis.drivers import MAP_FORMATS, SHAPEFILE_PARTS
from crowsight.images.georeference import Georeference
from crowsight.images.raster import open_raster
from crowsight.images.read import frame_path

with needs_geo_extra():
    import pyogrio
    import pyproj
    import shapely

_FIELDS = ("class", "score", "source")
_ADVICE = "write results in pixels with --out NAME.json"
_FEATURES_AT_ONCE = 50_000
_OPTIONS: dict[str, dict[str, object]] = {
    # Readers older than GDAL 3.7 warn about the newest version of GeoPackage, which adds nothing needed here.
    "gpkg": {"VERSION": "1.2"},
    # The standard's seven decimals are a centimetre, which is a whole pixel of a drone survey.
    "geojson": {"RFC7946": "YES", "COORDINATE_PRECISION": 9},
    "shp": {},
}


def check_placed(path: Path) -> None:
    """Refuse an image that has no place on a map. One that cannot be read is left to fail in its turn."""
    with ExitStack() as stack:
        try:
            raster = stack.enter_context(open_raster(path))
        except CrowsightError:
            return
        Georeference.require(raster, _ADVICE)


def write_layer(out: Path, results: Iterable[tuple[Frame, Boxes]]) -> None:
    """Write each box as a polygon, in the first raster's coordinate system; GeoJSON is in WGS 84."""
    format = out.suffix.lower()[1:]
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out.parent) as scratch:
        layer, count = Path(scratch, f"{out.stem}.{format}"), 0
        for crs, (polygons, *fields) in _batches(results, pyproj.CRS(4326) if format == "geojson" else None):
            try:
                pyogrio.raw.write(
                    layer, polygons, fields, _FIELDS, driver=MAP_FORMATS[format], geometry_type="Polygon",
                    crs=crs.to_wkt(), append=layer.exists(), **_OPTIONS[format],
                )  # fmt: skip
            except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
                raise CrowsightError(f"{out} could not be written: {error}") from error
            count += len(polygons)
        if not _is_whole(layer, count):
            raise CrowsightError(f"{out} could not be written in full. Check that its disk has room.")
        if format == "shp":
            for suffix in SHAPEFILE_PARTS[:-1]:
                out.with_suffix(suffix).unlink(missing_ok=True)  # An old index would hide the new features.
                if layer.with_suffix(suffix).exists():
                    layer.with_suffix(suffix).replace(out.with_suffix(suffix))
        layer.replace(out)


def _is_whole(layer: Path, count: int) -> bool:
    """GDAL does not report a write that fails as it closes the file, so the last feature is read back."""
    try:
        about, _, last, fields = pyogrio.raw.read(layer, skip_features=max(count - 1, 0))
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError):
        return False
    return not count or bool(about["crs"] and len(last) == 1 and last[0] and len(fields) == len(_FIELDS))


def _batches(
    results: Iterable[tuple[Frame, Boxes]], crs: pyproj.CRS | None
) -> Iterator[tuple[pyproj.CRS, list[np.ndarray]]]:
    """Columns of polygons and fields. There is a batch even without boxes, so that the layer exists."""
    parts, count = [], 0
    for frame, boxes in results:
        with open_raster(frame_path(frame)) as raster:
            where = Georeference.require(raster, _ADVICE)
        crs = crs or where.crs
        corners = where.to_map(boxes.xyxy[:, [0, 3, 2, 3, 2, 1, 0, 1]].reshape(-1, 2), crs)
        polygons = shapely.to_wkb(shapely.polygons(corners.reshape(-1, 4, 2)))
        names, sources = np.array(boxes.names, object)[boxes.labels], np.full(len(boxes), frame.file_name, object)
        parts.append((polygons, names, boxes.scores.astype(np.float64).round(5), sources))
        count += len(boxes)
        if count >= _FEATURES_AT_ONCE:
            yield crs, [np.concatenate(column) for column in zip(*parts, strict=True)]
            parts, count = [], 0
    if parts and crs:
        yield crs, [np.concatenate(column) for column in zip(*parts, strict=True)]
