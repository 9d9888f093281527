import json
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
import shapely
from affine import Affine

import crowsight
from crowsight import CrowsightError, load_dataset

BOXES = [[10, 20, 40, 60], [300, 200, 320, 230], [500, 350, 530, 380]]
CLASSES = ["seal", "pup", "seal"]


def classes(dataset):
    return [dataset.names[label] for label in dataset.boxes.labels]


@pytest.mark.parametrize("crs", [32617, 4326, 3857])
@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "shp"])
@pytest.mark.parametrize("degrees", [0, 30])
def test_any_format_system_and_rotation(site, suffix, crs, degrees):
    site.transform = site.transform @ Affine.rotation(degrees)
    site.raster()
    file = site.layer(f"seals.{suffix}", BOXES, crs, Species=CLASSES)
    for data in (site.folder, file):
        dataset = load_dataset(data)
        assert (dataset.format, classes(dataset)) == ("gis", CLASSES)
        np.testing.assert_allclose(dataset.boxes.xyxy, BOXES, atol=0.01)
    assert dataset.frames[0].meta["metres_per_pixel"] == pytest.approx(0.5, abs=0.001)


def test_points_need_a_size_and_polygons_give_their_bounds(site, cli):
    site.raster()
    site.layer(shapes=[shapely.Point(100, 100).buffer(10), shapely.MultiPoint([(50, 60), (200, 300)]), None])
    assert "--point-size" in cli("stats", site.folder).err
    dataset = load_dataset(site.folder, point_size=5)
    np.testing.assert_allclose(
        dataset.boxes.xyxy, [[90, 90, 110, 110], [45, 55, 55, 65], [195, 295, 205, 305]], atol=0.01
    )
    assert dataset.names == ("seals",)
    assert any("1 features" in note for note in dataset.notes)


@pytest.mark.parametrize(
    "command", ["train", "eval", "compare", "stats", "check", "convert", "tile", "split", "subset"]
)
def test_every_command_has_the_flags(cli, command):
    assert "--labelled-area" in cli(command, "--help").out


def test_the_class_column_is_found_or_asked_for(site):
    site.raster()
    art, colour = ["Robbe", "Robbe", "Möwe", "Möwe"], ["grey"] * 4
    shapes = [*BOXES, [1, 1, 9, 9]]
    file = site.layer(shapes=shapes, art=art, observer=colour, tag=list("abcd"))
    assert classes(load_dataset(file)) == art
    file = site.layer("other.gpkg", shapes, art=art, colour=colour, code=[1.0, 2.0, 1.0, 1.0])
    with pytest.raises(CrowsightError, match="art, colour"):
        load_dataset(file)
    assert load_dataset(file, class_column="CODE").names == ("1", "2")
    assert load_dataset(file, class_column="none").names == ("other",)
    with pytest.raises(CrowsightError, match="no column 'kind'"):
        load_dataset(file, class_column="kind")


def test_faulty_features_are_named(site, cli):
    site.raster()
    site.layer(shapes=[*BOXES[:2], shapely.LineString([(0, 0), (9, 9)])], label=["seal", " ", "seal"])
    assert "feature 2: expected a class" in cli("stats", site.folder).err
    outcome = cli("check", site.folder)
    assert outcome.status == 1
    assert "feature 2" in outcome.out and "feature 3: expected a polygon" in outcome.out


def test_layers_are_not_guessed_among(site):
    site.raster()
    site.layer(shapes=BOXES, label=CLASSES)
    site.layer("found.gpkg", BOXES, label=CLASSES, score=[0.5] * 3)
    assert len(load_dataset(site.folder).boxes) == 3
    site.layer("beach.geojson", [[0, 0, 100, 100]])
    with pytest.raises(CrowsightError, match="Several layers"):
        load_dataset(site.folder)
    assert len(load_dataset(site.folder, layer="seals").boxes) == 3
    assert len(load_dataset(site.folder, labelled_area="beach").boxes) == 1
    site.layer("copy.shp", BOXES, label=CLASSES)
    with pytest.raises(CrowsightError, match="the same objects"):
        load_dataset(site.folder, labelled_area=site.folder / "beach.geojson")


def test_labels_go_to_the_rasters_that_show_them(site):
    site.raster("train/west.tif", hide=(480, 0, 600, 400))
    site.raster("val/east.tif", transform=site.transform @ Affine.translation(480, 0))
    site.raster("unseen.tif", transform=site.transform @ Affine.translation(5000, 0))
    site.layer(shapes=[*BOXES, [-500, 0, -490, 10], [-18, 100, 2, 120]])
    dataset = load_dataset(site.folder)
    assert dataset.split("val").boxes.xyxy.tolist() == [[20, 350, 50, 380]]
    assert dataset.split("train").boxes.is_object.tolist() == [True, True, False]
    assert len(dataset) == 2
    assert any("1 labels" in note and "feature 4" in note for note in dataset.notes)


def test_a_wrong_coordinate_system_is_explained(site):
    site.raster(crs="EPSG:32633")
    site.layer(shapes=BOXES)
    with pytest.raises(CrowsightError, match=r"zone 17N.*zone 33N"):
        load_dataset(site.folder)


def test_a_layer_without_a_system_is_in_the_rasters(site):
    site.raster()
    site.layer("seals.shp", BOXES).with_suffix(".prj").unlink()
    assert load_dataset(site.folder).boxes.xyxy.tolist() == BOXES


@pytest.mark.parametrize("name", ["seals.gpkg", "seals.shp", "seals.geojson"])
def test_a_damaged_layer_is_named(site, cli, name):
    site.raster()
    file = site.layer(name, BOXES)
    file.write_bytes(file.read_bytes()[:90])
    outcome = cli("stats", site.folder)
    assert outcome.status == 1 and name in outcome.err


def test_layers_make_no_request(site):
    site.raster()
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/x"
        file = site.layer("seals.geojson", BOXES)
        file.write_text(
            json.dumps(json.loads(file.read_text()) | {"crs": {"type": "link", "properties": {"href": url}}})
        )
        source = f'<OGRVRTLayer name="a"><SrcDataSource>{url}</SrcDataSource></OGRVRTLayer>'
        for name in ("a.gpkg", "a.shp", "a.geojson"):
            (site.folder / name).write_text(f"<OGRVRTDataSource>{source}</OGRVRTDataSource>")
        for name in ("seals.geojson", "a.gpkg", "a.shp", "a.geojson"):
            with pytest.raises(CrowsightError, match=name):
                load_dataset(site.folder / name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_missing_extra_is_named(site, cli, monkeypatch):
    site.raster()
    site.layer(shapes=BOXES)
    for name in [name for name in sys.modules if name.startswith("crowsight.formats.gis.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pyogrio", None)
    assert "crowsight[geo]" in cli("stats", site.folder).err


def test_an_area_beside_other_labels_is_no_rival(site):
    site.raster()
    site.layer("aoi.geojson", [[0, 0, 100, 100]])
    (site.folder / "labels.csv").write_text("image_path,xmin,ymin,xmax,ymax,label\northo.tif,1,1,9,9,seal\n")
    assert load_dataset(site.folder).format == "csv"


@pytest.fixture
def partly_labelled(site):
    """The labelled area is a triangle, which holds the first two boxes."""
    site.raster(boxes=BOXES)
    site.layer(shapes=BOXES, layer="seals", label=CLASSES)
    site.layer(shapes=[shapely.Polygon([(0, 0), (640, 0), (0, 430)])], layer="labelled_area")
    return site


def test_detections_outside_the_area_are_not_scored(partly_labelled, cli):
    site = partly_labelled
    shapes, names, scores = [*BOXES[:2], [400, 300, 420, 320]], ["seal", "pup", "seal"], [0.5, 0.5, 0.9]
    for name, crs in (("found.gpkg", 32617), ("found.geojson", 4326), ("found.shp", 3857)):
        found = site.layer(name, shapes, crs, score=scores, **{"class": names})
        assert json.loads(cli("eval", site.folder, "--results", found, "--json").out)["AP"] == 1
    assert crowsight.evaluate(load_dataset(site.folder, labelled_area="none"), found).AP < 0.7
    assert "score" in cli("eval", site.folder, "--results", site.folder / "seals.gpkg").err


def test_converting_turns_the_outside_into_ignore_regions(partly_labelled, cli):
    assert json.loads(cli("stats", "survey", "--json").out)["boxes"] == 2
    assert cli("check", "survey").status == 0
    assert cli("convert", "survey", "--out", "coco", "--format", "coco").status == 0
    boxes = load_dataset("coco").boxes
    assert boxes.xyxy[boxes.is_object].tolist() == BOXES[:2]
    ignored = shapely.union_all(shapely.box(*boxes.xyxy[~boxes.is_object].T))
    outside = shapely.box(0, 0, 600, 400) - load_dataset("survey").frames[0].labelled_area
    assert (outside - ignored).area < 10 and ignored.area < 1.05 * outside.area


def test_tiles_show_nothing_outside_the_area(partly_labelled, cli):
    assert cli("tile", "survey", "--out", "tiles", "--frame-scale", 1).status == 0
    whole = crowsight.crow(load_dataset("tiles"), strategy="frames")[-1].pixels
    assert whole.shape == (400, 600, 3)
    assert (whole[350:380, 500:530] == 114).all() and (whole[200:230, 300:320] == 255).all()


def test_real_trees_as_a_layer(real_data, site):
    truth = load_dataset(real_data / "geo")
    from crowsight.formats.gis.write import write_layer

    write_layer(site.folder / "trees.geojson", truth)
    Path(site.folder, "OSBS_029.tif").symlink_to(truth.frames[0].path)
    np.testing.assert_allclose(load_dataset(site.folder / "trees.geojson").boxes.xyxy, truth.boxes.xyxy, atol=0.01)
    assert crowsight.evaluate(truth, site.folder / "trees.geojson").AP == 1
