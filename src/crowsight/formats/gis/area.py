"""An area of interest, from a layer of polygons."""

from pathlib import Path

import numpy as np

from crowsight.core.errors import CrowsightError, needs_geo_extra
from crowsight.formats.gis.drivers import MAP_FORMATS
from crowsight.images.georeference import Georeference
from crowsight.images.raster import open_raster

with needs_geo_extra():
    import pyogrio
    import pyproj
    import shapely

_POINTS_ROUND_A_RASTER = 256


class Area:
    def __init__(self, path: Path) -> None:
        if not path.is_file() or path.suffix.lower()[1:] not in MAP_FORMATS:
            raise CrowsightError(f"The area {path} is not a .gpkg, .geojson or .shp file.")
        try:
            if len(layers := [name for name, shape in pyogrio.list_layers(path) if shape]) != 1:
                raise CrowsightError(f"{path} holds the layers {layers}. Save the area alone in a file.")
            meta, _, geometries, _ = pyogrio.raw.read(path, layer=layers[0], columns=[], force_2d=True)
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise CrowsightError(f"{path} is not a readable layer: {error}") from error
        self._shape = shapely.union_all(shapely.make_valid(shapely.from_wkb(geometries)))
        if not self._shape.area:
            raise CrowsightError(f"{path} holds no polygons. Draw the area as one or more polygons.")
        if not meta["crs"]:
            raise CrowsightError(f"{path} has no coordinate system. Save it with one; a Shapefile needs its .prj.")
        self._crs = pyproj.CRS(meta["crs"])

    def meets_raster(self, path: Path) -> bool:
        with open_raster(path) as raster:
            where = Georeference.require(raster, "leave out --area")
        return bool(self.touches(np.array([[0, 0, *where.size]]), where)[0])

    def touches(self, xyxy: np.ndarray, where: Georeference) -> np.ndarray:
        """Which of a raster's rectangles, in pixels, meet the area. A rectangle may be a point."""
        # The raster goes to the area's system, not the reverse: a large area may not fit the raster's projection.
        shapes = shapely.envelope(shapely.multipoints(xyxy.reshape(-1, 2, 2)))
        shapes = shapely.segmentize(shapes, 2 * sum(where.size) / _POINTS_ROUND_A_RASTER)
        shapely.prepare(self._shape)
        return shapely.intersects(self._shape, shapely.transform(shapes, lambda xy: where.to_map(xy, self._crs)))
