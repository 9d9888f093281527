import json
from pathlib import Path

import numpy as np
import pyogrio
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine

from crowsight.core.dataset import Frame
from crowsight.core.errors import CrowsightError
from crowsight.images.bands import measure_bands
from crowsight.images.raster import open_raster
from crowsight.images.read import read_frame
from crowsight.inference import raster as windows

UTM = Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)
TILED = {"tiled": True, "blockxsize": 128, "blockysize": 128}
# A diagonal of small objects crosses every seam at many offsets, and one object is larger than a window.
OBJECTS = sorted([*([x, x, x + 11, x + 11] for x in range(0, 1180, 13)), [620, 30, 1190, 560]])


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(windows, "_WINDOW_SIDE", 512)
    monkeypatch.setattr(windows, "_SWATH_BYTES", 2**20)


def save(name, image, transform=UTM, crs="EPSG:32617", driver="GTiff", **options):
    height, width, count = image.shape
    with rasterio.open(name, "w", driver, width, height, count, crs, transform, image.dtype, **options) as file:
        file.write(image.transpose(2, 0, 1))


def corners(rows):
    return sorted([x, y, x + w, y + h] for x, y, w, h in (row["bbox"] for row in rows))


def vrt(source, relative=1):
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}"><SimpleSource><SourceFilename relativeToVRT="{relative}">'
        f"{source}</SourceFilename><SourceBand>{band}</SourceBand></SimpleSource></VRTRasterBand>"
        for band in (1, 2, 3)
    )
    Path("a.vrt").write_text(f'<VRTDataset rasterXSize="96" rasterYSize="64">{bands}</VRTDataset>')


@pytest.mark.parametrize("layout", [{}, TILED | {"compress": "deflate", "bigtiff": "yes"}, {"driver": "COG"}])
def test_one_box_an_object_wherever_the_windows_fall(survey, layout):
    save("a.tif", survey.scene(OBJECTS, (1200, 1200)), **layout)
    assert corners(survey.rows("a.tif", "--draw", "pictures")) == OBJECTS and survey.network.calls == 9
    assert Path("pictures/a.tif.jpg").is_file()


def test_vrt_and_jpeg_2000_open_and_a_vrt_reaches_only_files(survey):
    save("a.jp2", survey.scene([(10, 20, 20, 30)]), driver="JP2OpenJPEG", quality=100, reversible=True)
    vrt("a.jp2")
    assert corners(survey.rows("a.jp2", "a.vrt")) == [[10, 20, 20, 30]] * 2
    vrt("/vsimem/a.tif", relative=0)
    assert "not a file on this machine" in survey("a.vrt", "--out", "x.json").err


@pytest.mark.parametrize("mask", ["nodata", "alpha"])
def test_hidden_pixels_yield_nothing_and_hidden_windows_are_not_run(survey, mask):
    image = survey.scene([(100, 100, 120, 120)], (1200, 300))
    image[:, 300:] = 255
    if mask == "alpha":
        save("a.tif", np.dstack([image, 255 - image[..., 2] // 255 * 255]), photometric="RGB", alpha="yes")
    else:
        save("a.tif", image, nodata=255)
    assert corners(survey.rows("a.tif")) == [[100, 100, 120, 120]] and survey.network.calls == 1


@pytest.mark.parametrize(("dtype", "count"), [("uint16", 1), ("int16", 4), ("uint16", 8), ("float32", 3)])
def test_any_bands_are_measured_and_then_searched(survey, dtype, count):
    image = np.full((64, 96, count), 3000, dtype)
    image[20:30, 10:20, -1], image[0, 0, :-1] = 3400, 3400
    if dtype == "float32":
        image[40:] = np.nan
    save("a.tif", image)
    block = Frame("a.tif", Path("a.tif"), 32, 32, origin=(8, 16))
    survey.card["bands"] = bands = measure_bands([block], [count])
    assert read_frame(block, bands).array[4, 2].tolist() == [255] * 3 and read_frame(block).array.shape == (32, 32, 3)
    assert corners(survey.rows("a.tif")) == [[10, 20, 20, 30]] * 2


def test_a_raster_that_does_not_fit_is_an_error_until_its_bands_are_chosen(survey):
    image = survey.scene([(10, 20, 20, 30)])
    save("deep.tif", image.astype(np.uint16))
    save("six.tif", np.dstack([image * 0, image[..., ::-1]]))
    assert "3 band(s) of uint16" in survey("deep.tif", "--out", "x.json").err
    assert "6 band(s) of uint8" in survey("six.tif", "--out", "x.json").err
    assert corners(survey.rows("six.tif", "--bands", "6,5,4")) == [[10, 20, 20, 30]]


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson"])
def test_a_layer_is_right_for_rotated_rasters_in_several_systems(survey, suffix):
    turned = UTM @ Affine.rotation(30)
    save("a.tif", survey.scene([(10, 20, 20, 30)]), turned)
    save("b.tif", survey.scene([(0, 0, 8, 8)]), crs="EPSG:32618")
    assert survey("a.tif", "b.tif", "--out", f"found.{suffix}").status == 0
    meta, _, shapes, (classes, scores, sources) = pyogrio.raw.read(f"found.{suffix}")
    assert meta["crs"] == ("EPSG:4326" if suffix == "geojson" else "EPSG:32617")
    assert (classes.tolist(), scores.tolist(), sources.tolist()) == (["boat"] * 2, [1, 1], ["a.tif", "b.tif"])
    truths = (32617, turned, shapely.box(10, 20, 20, 30)), (32618, UTM, shapely.box(0, 0, 8, 8))
    for shape, (crs, transform, box) in zip(shapely.from_wkb(shapes), truths, strict=True):
        back = pyproj.Transformer.from_crs(meta["crs"], crs, always_xy=True)
        pixels = shapely.Polygon([~transform @ back.transform(*point) for point in shape.exterior.coords])
        assert pixels.hausdorff_distance(box) < 0.01


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson"])
def test_no_detections_make_an_empty_layer(survey, suffix):
    save("a.tif", survey.scene([]))
    assert survey("a.tif", "--out", f"found.{suffix}").status == 0
    assert pyogrio.read_info(f"found.{suffix}")["features"] == 0


@pytest.mark.parametrize(("trained", "calls"), [(1.0, 1), (0.25, 12), (0.51, 2)])
def test_another_resolution_is_resampled_and_said(survey, trained, calls):
    survey.card["metres_per_pixel"] = trained
    save("a.tif", survey.scene([(400, 100, 440, 140)], (800, 500)), **TILED)
    outcome = survey("a.tif", "--out", "found.json")
    assert ("resampled" in outcome.err) == (trained != 0.51) and survey.network.calls == calls
    np.testing.assert_allclose(corners(json.loads(Path("found.json").read_text())), [[400, 100, 440, 140]], atol=1)


def test_an_area_limits_the_work_and_the_results(survey):
    save("a.tif", survey.scene(OBJECTS, (1200, 1200)), **TILED)
    to_degrees = pyproj.Transformer.from_crs(32617, 4326, always_xy=True)
    ring = [to_degrees.transform(*UTM @ point) for point in shapely.box(0, 0, 25, 200).exterior.coords]
    Path("area.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    assert corners(survey.rows("a.tif", "--area", "area.geojson")) == OBJECTS[:2] and survey.network.calls == 1
    save("far.tif", survey.scene([]), crs="EPSG:32618")
    assert "No raster lies in" in survey("far.tif", "--out", "x.json", "--area", "area.geojson").err


def test_a_stopped_raster_resumes_at_its_window(survey):
    save("a.tif", survey.scene(OBJECTS, (1200, 1200)))
    survey.network.dies_at = 4
    assert survey("a.tif", "--out", "found.json").status != 0
    survey.network.dies_at = None
    assert corners(survey.rows("a.tif")) == OBJECTS and survey.network.calls == 9


@pytest.mark.parametrize("layout", [{}, TILED | {"compress": "deflate"}])
def test_a_cut_raster_is_an_error(survey, layout):
    save("a.tif", np.random.default_rng(0).integers(0, 99, (600, 600, 3), np.uint8), **layout)
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:500_000])
    outcome = survey("a.tif", "--out", "found.json")
    assert outcome.status == 1 and "a.tif is not a readable image" in outcome.err


def test_a_model_takes_a_raster_by_window_in_python_too(survey):
    save("a.tif", survey.scene(OBJECTS, (1200, 1200)))
    assert sorted(survey.model().predict("a.tif").xyxy.tolist()) == OBJECTS and survey.network.calls == 9


def test_a_cut_png_is_an_error_when_it_is_copied_into_tiles(survey):
    save("a.png", np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8), driver="PNG")
    Path("a.png").write_bytes(Path("a.png").read_bytes()[:5000])
    with pytest.raises(CrowsightError, match=r"a\.png is not a readable"), open_raster(Path("a.png")) as raster:
        raster.save_tiled(Path("copy.tif"))
