"""Where a raster lies on the Earth. Map coordinates are float64, and always x (east) before y (north)."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from crowsight.core.errors import CrowsightError, needs_geo_extra
from crowsight.images.raster import Raster

with needs_geo_extra():
    import pyproj
    from affine import Affine


@dataclass(frozen=True)
class Georeference:
    crs: pyproj.CRS
    transform: Affine
    """From pixels to map coordinates; it may rotate and shear."""
    size: tuple[int, int]

    @classmethod
    def find(cls, raster: Raster) -> Self | None:
        crs, transform = raster.dataset.crs, raster.dataset.transform
        if not crs or transform.is_identity or transform.is_degenerate:
            return None
        return cls(pyproj.CRS(crs.to_wkt()), transform, (raster.width, raster.height))

    @classmethod
    def require(cls, raster: Raster, advice: str) -> Self:
        found = cls.find(raster)
        if found is None:
            raise CrowsightError(
                f"{raster.path} is not georeferenced: it needs a coordinate system and a geotransform. "
                f"Give it both, for example with QGIS or gdalwarp, or {advice}."
            )
        return found

    def to_map(self, points: np.ndarray, crs: pyproj.CRS | None = None) -> np.ndarray:
        """Pixel positions of shape (n, 2) as map coordinates, in `crs` or else the raster's own."""
        return reproject(_apply(self.transform, points), self.crs, crs or self.crs)

    def to_pixels(self, points: np.ndarray, crs: pyproj.CRS | None = None) -> np.ndarray:
        """Map coordinates of shape (n, 2), in `crs` or else the raster's own, as pixel positions."""
        return _apply(~self.transform, reproject(points, crs or self.crs, self.crs))

    def pixel_metres(self) -> tuple[float, float] | None:
        """The width and height on the ground of the central pixel, whatever the map's units and distortion."""
        corners = np.divide(self.size, 2) + np.array([[0, 0], [1, 0], [0, 1]])
        globe, ellipsoid = self.crs.geodetic_crs, self.crs.get_geod()
        if globe is None or ellipsoid is None:
            return None
        east, north = self.to_map(corners, globe).T * math.degrees(globe.axis_info[0].unit_conversion_factor)
        width, height = (ellipsoid.line_length(east[[0, side]], north[[0, side]]) for side in (1, 2))
        return (width, height) if 0 < width * height < math.inf else None

    def metres_per_pixel(self) -> float | None:
        """The side of a square as large as the central pixel, to four digits."""
        sides = self.pixel_metres()
        return float(f"{math.sqrt(sides[0] * sides[1]):.4g}") if sides else None


def reproject(points: np.ndarray, source: pyproj.CRS, target: pyproj.CRS) -> np.ndarray:
    if source == target:
        return points
    try:
        transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise CrowsightError(f"Coordinates in {source.name} cannot be converted to {target.name}.") from error
    return np.column_stack(transformer.transform(*points.T.tolist()))


def _apply(transform: Affine, points: np.ndarray) -> np.ndarray:
    matrix = np.array([[transform.a, transform.d], [transform.b, transform.e]])
    return points.astype(np.float64) @ matrix + (transform.c, transform.f)
