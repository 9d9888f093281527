"""An area of interest, from a layer of polygons."""

from pathlib import Path

import numpy as np

from crowsight.core.errors import CrowsightError, needs_geo_extra
from crowsight.formats.gis.drivers import MAP_FORMATS
from crowsight.formats.gis.layers import read_layers
from crowsight.formats.gis.roles import is_area
from crowsight.images.georeference import Georeference
from crowsight.images.raster import open_raster

with needs_geo_extra():
    import shapely

_POINTS_ROUND_A_RASTER = 256


class Area:
    def __init__(self, path: Path) -> None:
        if not path.is_file() or path.suffix.lower()[1:] not in MAP_FORMATS:
            raise CrowsightError(f"The area {path} is not a .gpkg, .geojson or .shp file.")
        layers = read_layers(path)
        if len(found := [layer for layer in layers if len(layers) == 1 or is_area(layer)]) != 1:
            names = [layer.name for layer in layers]
            raise CrowsightError(f"{path} holds the layers {names}. Save the area alone in a file, or name it area.")
        self._shape, self._crs = shapely.union_all(shapely.make_valid(found[0].shapes)), found[0].crs
        if not self._shape.area:
            raise CrowsightError(f"{path} holds no polygons. Draw the area as one or more polygons.")
        if self._crs is None:
            raise CrowsightError(f"{path} has no coordinate system. Save it with one; a Shapefile needs its .prj.")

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
