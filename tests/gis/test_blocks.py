import json

import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import crowsight
from crowsight import Boxes, CrowsightError, Dataset, Frame, load_dataset
from crowsight.analysis.spatial_split import hold_out_cells
from crowsight.core.geometry import intersection
from crowsight.images.blocks import block_window
from crowsight.images.read import RGB, read_frame
from crowsight.tiling.blocks import as_blocks
from crowsight.tiling.plan import make_plan
from crowsight.training.data import prepare_data
from crowsight.training.loader import Loader
from crowsight.training.settings import TrainSettings

QUICK = {"megapixels": 0.05, "batch_size": 2, "pretrained": False, "tile_size": 96, "device": "cpu"}


@pytest.fixture(autouse=True, scope="module")
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("crowsight.tiling.blocks._SIDE", 256)
        yield


def objects_in_raster(blocks):
    objects = blocks.select_boxes(blocks.boxes.is_object)
    origins = np.array([frame.origin or (0, 0) for frame in blocks.frames])
    return sorted((objects.boxes.xyxy + np.tile(origins, 2)[objects.frame_index]).tolist())


def windows(dataset):
    return np.array([block_window(frame) for frame in dataset.frames])


def assert_boxes_are_on_their_objects(blocks):
    for frame, boxes in blocks:
        pixels = read_frame(frame, RGB).array
        assert pixels.shape[:2] == (frame.height, frame.width)
        for x1, y1, x2, y2 in boxes.xyxy[boxes.is_object].astype(int):
            assert pixels[y1 + 2 : y2 - 1, x1 + 2 : x2 - 1].min() > 200


def test_each_object_is_whole_in_exactly_one_block(site):
    boxes = site.scattered((1000, 700))
    site.raster(size=(1000, 700), boxes=boxes)
    site.layer(shapes=boxes)
    blocks = as_blocks(load_dataset(site.folder))
    assert len(blocks) == 12 and not blocks.boxes.is_object.all()
    assert objects_in_raster(blocks) == sorted(boxes.tolist())
    assert_boxes_are_on_their_objects(blocks)
    assert as_blocks(blocks) is blocks


def test_blocks_of_nodata_or_outside_the_area_are_dropped(site):
    site.raster(size=(1024, 256), hide=(500, 0, 1024, 256))
    site.layer(shapes=[[10, 10, 30, 30]])
    assert windows(as_blocks(load_dataset(site.folder))).tolist() == [[0, 0, 256, 256], [256, 0, 512, 256]]
    site.layer("area.gpkg", [[5, 5, 100, 90]])
    assert windows(as_blocks(load_dataset(site.folder))).tolist() == [[5, 5, 100, 90]]


@pytest.mark.parametrize(("max_side", "side"), [(None, 20), (300, 10)])
def test_rasters_come_to_one_resolution(site, max_side, side):
    boxes = site.scattered((600, 400))
    for name, factor in (("a.tif", 1), ("b.tif", 1), ("fine.tif", 2)):
        transform = site.transform @ Affine.scale(1 / factor)
        site.raster(name, (600 * factor, 400 * factor), boxes * factor, transform=transform)
    site.layer(shapes=boxes)
    blocks = as_blocks(load_dataset(site.folder), max_side)
    assert len({frame.meta["metres_per_pixel"] for frame in blocks.frames}) == 1
    np.testing.assert_allclose(blocks.boxes.sides[blocks.boxes.is_object], np.full((3 * len(boxes), 2), side), atol=0.1)
    assert_boxes_are_on_their_objects(blocks)


@given(st.integers(0, 999), st.integers(300, 1500), st.integers(300, 1500), st.integers(8, 60))
def test_no_training_block_meets_a_validation_block(seed, width, height, side):
    corners = np.random.default_rng(seed).integers(0, (width - side, height - side), (80, 2))
    boxes = Boxes(np.hstack([corners, corners + side]), names=["a"])
    divided, _ = hold_out_cells(Dataset.from_frames([(Frame("a.png", None, width, height), boxes)]), 0.15, seed, None)
    train, val = divided.split("train"), divided.split("val")
    assert not intersection(windows(train)[:, None], windows(val)).any()
    assert val.boxes.is_object.any() and train.boxes.is_object.any()
    assert 50 < divided.boxes.is_object.sum() <= 80


def test_jittered_views_show_neither_validation_nor_unlabelled_ground(site):
    boxes = site.scattered((900, 700))
    site.raster(size=(900, 700))
    site.layer(shapes=boxes[boxes[:, 2] < 700])
    site.layer("area.gpkg", [[0, 0, 700, 350], [0, 350, 500, 700]])
    data = prepare_data(load_dataset(site.folder), seed=0)
    site.raster(size=(900, 700), boxes=[*windows(data.val), [702, 0, 900, 700], [525, 375, 900, 700]])
    settings = TrainSettings(tile_size=96, frame_scale=0.5)
    loader = Loader(make_plan(data.train, settings), settings, 32)
    for views in map(loader.views, loader.epoch(0)):
        assert views.pixels.max() < 180
    block = next(frame for frame in [*data.train.frames, *data.val.frames] if frame.labelled_area)
    assert read_frame(block).valid.sum() == pytest.approx(block.labelled_area.area, rel=0.03)


def test_rasters_of_the_same_ground_hold_out_the_same_ground(site):
    site.raster("may.tif", (900, 700))
    site.raster("june.tif", (900, 700))
    site.layer(shapes=site.scattered((900, 700)))
    data = prepare_data(load_dataset(site.folder), seed=0)
    assert not intersection(windows(data.train)[:, None], windows(data.val)).any()


def test_one_object_is_too_few(site):
    site.raster()
    site.layer(shapes=[[10, 10, 30, 30]])
    with pytest.raises(CrowsightError, match="several places"):
        prepare_data(load_dataset(site.folder), seed=0)


@pytest.mark.parametrize(("name", "is_huge"), [("scene.png", True), ("scene.png", False), ("turned.jpg", False)])
def test_one_image_of_another_format_is_divided(site, monkeypatch, name, is_huge):
    boxes = site.scattered((700, 500))
    image, exif = Image.fromarray(read_frame(Frame("", site.raster(size=(700, 500), boxes=boxes))).array), Image.Exif()
    (site.folder / "ortho.tif").unlink()
    if name == "turned.jpg":
        image, exif[0x112] = image.rotate(90, expand=True), 6
    image.save(site.folder / name, exif=exif, quality=98)
    rows = "".join(f"{name},{x1},{y1},{x2},{y2},tank\n" for x1, y1, x2, y2 in boxes)
    (site.folder / "labels.csv").write_text(f"image_path,xmin,ymin,xmax,ymax,label\n{rows}")
    if is_huge:
        monkeypatch.setattr("crowsight.images.header._LARGEST_WHOLE_PNG", 1000)
        monkeypatch.setattr("crowsight.tiling.resolution._SURELY_A_PHOTO", 1000)
        monkeypatch.setattr("crowsight.images.blocks.decode_photo", None)
        assert len(crowsight.crow(load_dataset(site.folder)).dataset) == 6
    data = prepare_data(load_dataset(site.folder), seed=0)
    assert_boxes_are_on_their_objects(data.train)
    assert_boxes_are_on_their_objects(data.val)
    (site.folder / name).write_bytes((site.folder / name).read_bytes()[:-2000])
    with pytest.raises(CrowsightError, match="not a readable image"):
        prepare_data(load_dataset(site.folder), seed=0)


@pytest.mark.parametrize(("bands", "dtype"), [(1, "float32"), (3, "uint16"), (4, "uint8"), (8, "uint16")])
def test_any_bands_train_predict_and_score(site, cli, monkeypatch, bands, dtype):
    monkeypatch.setattr("crowsight.training.loop.finish_model", lambda *_, **__: None)
    boxes = site.scattered((500, 300))
    raster = site.raster(size=(500, 300), boxes=boxes, bands=bands, dtype=dtype)
    site.layer(shapes=boxes)
    model = crowsight.train(site.folder, "run", **QUICK)
    assert (model.card.bands.count, model.card.metres_per_pixel) == (bands, pytest.approx(0.5, abs=0.001))
    assert cli("predict", "run", raster, "--out", "found.gpkg").status == 0
    held_out, whole = (crowsight.evaluate(site.folder, "run", split=split).matching.truth for split in (None, "all"))
    assert held_out.boxes.is_object.sum() == prepare_data(whole, 0).val.boxes.is_object.sum() < len(boxes)
    assert json.loads(cli("eval", site.folder, "--results", "found.gpkg", "--json").out)["protocol"] == "coco"
