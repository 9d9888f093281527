"""From a layer's features to boxes and areas in a raster's pixels."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import PurePosixPath

import numpy as np

from crowsight.core.errors import CrowsightError, needs_geo_extra
from crowsight.formats.gis.layers import Layer
from crowsight.images.georeference import Georeference

with needs_geo_extra():
    import shapely

_POINTS_ROUND_A_RASTER = 256


class Placer:
    """Finds a layer's features on each of many rasters. A layer without a coordinate system is in the raster's."""

    def __init__(self, layer: Layer, raster_names: Sequence[str] = ()) -> None:
        self.layer = layer
        self._raster_names = {PurePosixPath(name).name for name in raster_names}

    def boxes(self, where: Georeference, name: str, point_size: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The features that reach into a raster, and their boxes: one for a polygon, and one for each point."""
        size = np.array(where.size)
        half = self._point_sides(where, name, point_size) / 2 if point_size else np.zeros(2)
        features = np.sort(self._index.query(self._outline(where, half.max())))
        features = features[np.isin(self._sources[features], ("", PurePosixPath(name).name))]
        shapes = self._in_pixels(self.layer.shapes[features], where)
        dimensions = shapely.get_dimensions(shapes)
        points, owners = shapely.get_coordinates(shapes[dimensions == 0], return_index=True)
        xyxy = np.vstack([shapely.bounds(shapes[dimensions == 2]), np.hstack([points - half, points + half])])
        features = np.concatenate([features[dimensions == 2], features[dimensions == 0][owners]])
        inside = ((xyxy[:, :2] < size) & (xyxy[:, 2:] > 0)).all(axis=1)
        return features[inside], xyxy[inside].round(3)

    def area(self, where: Georeference) -> shapely.Geometry:
        """The union of the polygons, near a raster."""
        # Cut first, as a large area may not fit the raster's projection; then bend its long edges with the map.
        outline = self._outline(where, 0).envelope
        near = shapely.make_valid(self.layer.shapes[self._index.query(outline)])
        area = shapely.segmentize(shapely.union_all(near) & outline, (outline.length or 1) / _POINTS_ROUND_A_RASTER)
        return shapely.make_valid(self._in_pixels(area, where)).buffer(0)

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree(self.layer.shapes)

    @cached_property
    def _sources(self) -> np.ndarray:
        """The raster that each feature says it belongs to, as detections do; empty for any raster."""
        column = self.layer.column_named("source", "image_path")
        cells = self.layer.texts(column) if column else [""] * len(self.layer.shapes)
        names = (cell.replace("\\", "/").rpartition("/")[2] for cell in cells)
        return np.array([name if name in self._raster_names else "" for name in names], str)

    def _outline(self, where: Georeference, margin: float) -> shapely.Geometry:
        """The raster in the layer's coordinates, with a little to spare."""
        margin += 1 + max(where.size) / _POINTS_ROUND_A_RASTER
        outline = shapely.box(-margin, -margin, *np.add(where.size, margin))
        corners = shapely.get_coordinates(shapely.segmentize(outline, outline.length / _POINTS_ROUND_A_RASTER))
        corners = where.to_map(corners, self.layer.crs)
        return shapely.polygons(corners) if np.isfinite(corners).all() else shapely.Polygon()

    def _in_pixels(self, shapes: np.ndarray, where: Georeference) -> np.ndarray:
        return shapely.transform(shapes, lambda xy: where.to_pixels(xy, self.layer.crs) if len(xy) else xy)

    def _point_sides(self, where: Georeference, name: str, metres: float) -> np.ndarray:
        if (pixel := where.pixel_metres()) is None:
            raise CrowsightError(f"--point-size is in metres, but the coordinate system of {name} is not on the Earth.")
        return np.divide(metres, pixel)
