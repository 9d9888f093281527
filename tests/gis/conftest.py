from pathlib import Path

import numpy as np
import pyogrio
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine

UTM = pyproj.CRS(32617)
NORTH_UP = Affine(0.5, 0, 400_000, 0, -0.5, 3_300_000)


class Site:
    """Writes rasters and layers into a folder. Shapes are given in the pixels of `transform`."""

    def __init__(self, folder):
        self.folder, self.transform = folder, NORTH_UP
        folder.mkdir()

    def raster(self, name="ortho.tif", size=(600, 400), boxes=(), bands=3, dtype="uint8", transform=None, **options):
        """Dim noise with bright boxes. `hide` is a window of nodata."""
        white = {"uint8": 255, "uint16": 4095, "float32": 1}[dtype]
        pixels = np.tile(np.random.default_rng(0).uniform(0.1, 0.2, (bands, 1, size[0])) * white, (1, size[1], 1))
        for x1, y1, x2, y2 in np.array(boxes, int).reshape(-1, 4):
            pixels[:, y1:y2, x1:x2] = white
        if hide := options.pop("hide", None):
            pixels[:, hide[1] : hide[3], hide[0] : hide[2]], options["nodata"] = 0, 0
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        options = {"crs": UTM.to_wkt(), "transform": transform or self.transform, "photometric": "minisblack"} | options
        with rasterio.open(path, "w", "GTiff", *size, bands, dtype=dtype, **options) as raster:
            raster.write(pixels.astype(dtype))
        return path

    def layer(self, name="seals.gpkg", shapes=(), crs=UTM, layer=None, **columns):
        """A shape may be four corners."""
        shapes = [each if each is None or hasattr(each, "wkb") else shapely.box(*each) for each in shapes]
        project = pyproj.Transformer.from_crs(UTM, crs, always_xy=True).transform
        shapes = shapely.transform(shapes, lambda xy: np.column_stack(project(*(self.transform @ xy.T))))
        cells = [np.array(each, object if isinstance(each[0], str) else None) for each in columns.values()]
        path, crs = self.folder / name, pyproj.CRS(crs).to_wkt()
        pyogrio.raw.write(
            path, shapely.to_wkb(shapes), cells, list(columns), layer=layer, crs=crs, geometry_type="Unknown"
        )
        return path

    @staticmethod
    def scattered(size, step=70, side=20):
        """Boxes all over, some of which lie across any line."""
        corners = np.mgrid[5 : size[0] - 2 * side - step : step, 5 : size[1] - 2 * side - step : step].reshape(2, -1).T
        corners = corners + np.random.default_rng(0).integers(0, step - side - 2, corners.shape)
        return np.hstack([corners, corners + side])


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Site(Path("survey"))
