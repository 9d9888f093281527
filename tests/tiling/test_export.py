import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from crowsight import Boxes, CrowsightError, Dataset, Frame, Ignore, load_dataset, tile
from crowsight.formats.save import save_dataset
from crowsight.tiling.presplit import presplit_boxes, presplit_plan


@pytest.fixture
def data(tmp_path):
    """A black frame of 400 x 240 with a white car, and a frame with nothing."""
    pixels = np.zeros((240, 400, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "empty.jpg")
    pixels[20:60, 100:140] = 255
    Image.fromarray(pixels).save(tmp_path / "full.png")
    return Dataset.from_frames(
        [
            (Frame("full.png", tmp_path / "full.png", 400, 240, "train"), Boxes([[100, 20, 140, 60]], names=["car"])),
            (Frame("empty.jpg", tmp_path / "empty.jpg", 400, 240, "val"), Boxes()),
        ]
    )


@pytest.mark.parametrize("format", ["coco", "yolo", "voc", "visdrone", "dota", "csv"])
def test_written_boxes_frame_the_written_pixels(data, tmp_path, format):
    counts = tile(data, tmp_path / "out", format=format, tile_size=128, frame_scale=0.5, min_visibility=0)
    written = load_dataset(tmp_path / "out").split("train")
    assert (counts.tiles, counts.kept, counts.frames, len(written)) == (24, 4, 2, 5)
    for frame, boxes in written:
        rows, columns = np.nonzero(np.asarray(Image.open(frame.path))[..., 0])
        assert boxes.xyxy[0] == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=0.01)


def test_each_tile_leads_back_to_its_frame(data, tmp_path):
    tile(data, tmp_path / "out", tile_size=64, max_side=200)
    rows = [json.loads(line) for line in (tmp_path / "out/tiles.jsonl").read_text().splitlines()]
    assert rows[0]["file"].endswith("/full__0.5__0___0.png") and rows[-1]["file"].endswith("/empty__0.5__frame.jpg")
    for row in rows:
        expected = np.asarray(Image.open(tmp_path / row["source_image"]).crop(row["window"]).reduce(2))
        assert np.array_equal(np.asarray(Image.open(tmp_path / "out" / row["file"])), expected)


def test_a_whole_jpeg_is_not_compressed_again(data, tmp_path):
    tile(data, tmp_path / "out")
    assert next((tmp_path / "out").rglob("empty__1__frame.jpg")).read_bytes() == (tmp_path / "empty.jpg").read_bytes()


def test_more_than_three_bands_need_a_choice_and_keep_their_contrast(tmp_path):
    rasterio = pytest.importorskip("rasterio")
    values = np.full((5, 64, 64), 1000, np.uint16)
    values[4, 10:20, 10:20] = 4000
    profile = {"width": 64, "height": 64, "count": 5, "dtype": "uint16", "transform": rasterio.Affine.scale(2, -2)}
    with rasterio.open(tmp_path / "a.tif", "w", **profile) as raster:
        raster.write(values)
    data = Dataset.from_frames([(Frame("a.tif", tmp_path / "a.tif", 64, 64), Boxes([[10, 10, 20, 20]], names=["x"]))])
    with pytest.raises(CrowsightError, match="--bands"):
        tile(data, tmp_path / "out")
    tile(data, tmp_path / "out", bands="5,2,1")
    written = Image.open(next((tmp_path / "out").rglob("a__1__0___0.png")))
    assert (written.getpixel((15, 15)), written.getpixel((0, 0))) == ((255, 0, 0), (0, 0, 0))


def test_a_dry_run_needs_no_images_and_counts_the_same(cli, data, tmp_path):
    save_dataset(data, tmp_path / "coco", "coco")
    flags = ("tile", tmp_path / "coco", "--tile-size", 128, "--json")
    written = json.loads(cli(*flags, "--out", tmp_path / "out").out)
    next((tmp_path / "coco").rglob("full.png")).unlink()
    assert json.loads(cli(*flags, "--dry-run").out) == pytest.approx(written)
    assert written["foreground_ratio_after"] > written["foreground_ratio_before"] == pytest.approx(1600 / 192000)
    assert "--dry-run" in cli(*flags).err


def test_a_damaged_image_leaves_no_output(data, tmp_path):
    (tmp_path / "empty.jpg").write_bytes((tmp_path / "empty.jpg").read_bytes()[:900])
    with pytest.raises(CrowsightError, match=r"empty\.jpg"):
        tile(data, tmp_path / "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty.jpg", "full.png"]


@pytest.mark.parametrize("name", ["../../../escape.png", "{folder}/escape.png", "."])
def test_names_in_labels_cannot_leave_the_output(data, tmp_path, name):
    frames = [replace(frame, file_name=name.format(folder=tmp_path)) for frame in data.frames]
    counts = tile(replace(data, frames=frames), tmp_path / "a/b/out")
    images = [path for path in tmp_path.rglob("*__*") if path.is_file()]
    assert len(images) == counts.kept + counts.frames
    assert all(path.is_relative_to(tmp_path / "a/b/out") for path in images)


def test_the_presplit_has_dotas_names_and_takes_crow_on_top(data, tmp_path):
    counts = tile(data.split("train"), tmp_path / "out", presplit=True, tile_size=128, gap=8)
    written = load_dataset(tmp_path / "out")
    names = {f"full__1__{left}___{top}" for left in (0, 120, 240, 272) for top in (0, 112)}
    assert written.format == "dota" and {frame.path.stem for frame in written.frames} == names
    rows = [next((tmp_path / "out").rglob(f"full__1__{left}___0.txt")).read_text().split() for left in (0, 120)]
    assert [row[-1] for row in rows] == ["2", "2"]  # 70% and 50% are left
    assert (counts.kept, tile(written, tile_size=64).frames) == (8, 8)


@pytest.mark.parametrize(
    ("centre", "xyxy", "ignore"),
    [
        (50, [30, 30, 70, 70], Ignore.NONE),
        (96, [76, 30, 100, 70], Ignore.REGION),
        (110, [90, 40, 100, 60], Ignore.REGION),
    ],
)
def test_the_presplit_cuts_polygons_not_their_rectangles(centre, xyxy, ignore):
    diamond = np.array([[0, -20], [20, 0], [0, 20], [-20, 0]]) + np.array([centre, 50])
    boxes = Boxes([[*diamond.min(0), *diamond.max(0)]], names=["ship"], columns={"polygon": diamond.reshape(1, 8)})
    plan = presplit_plan(Dataset.from_frames([(Frame("a", None, 200, 100), boxes)]), {"tile_size": 100}, gap=0)
    piece = presplit_boxes(plan, 0)
    assert piece.xyxy[0] == pytest.approx(xyxy, abs=2) and piece.ignore.tolist() == [ignore]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"gap": 9}, "--presplit"),
        ({"presplit": True, "overlap": 0.5}, "--gap"),
        ({"presplit": True, "gap": 999}, "921"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(data, settings, words):
    with pytest.raises(CrowsightError, match=words):
        tile(data, **settings)
