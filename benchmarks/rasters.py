"""Prediction on mosaics of the oil validation frames: against the frames themselves, and against supervision."""

import argparse
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, product
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import from_origin
from timing import CROWSIGHT, DATA, print_table, run, seconds

import crowsight
from crowsight import Boxes, Dataset, Frame
from crowsight.evaluation.score import score
from crowsight.images.read import read_frame
from crowsight.tiling.cut import cut_boxes

FRAME = 2560
TILED = {"tiled": True, "blockxsize": 512, "blockysize": 512}
LAYOUTS = {
    "tiled": TILED,
    "striped": {},
    "tiled-jpeg": TILED | {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 95},
    "striped-jpeg": {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 95},
    "tiled-deflate": TILED | {"compress": "deflate", "zlevel": 1},
    "striped-deflate": {"compress": "deflate", "zlevel": 1},
}


def places(side: int, frames: Dataset) -> Iterator[tuple[tuple[int, int], int]]:
    """The top and left of each place in the mosaic, and the index of its frame."""
    return zip(product(range(0, side, FRAME), repeat=2), cycle(range(len(frames))), strict=False)


@contextmanager
def mosaic(frames: Dataset, side: int, layout: str) -> Iterator[Path]:
    pixels, row = [read_frame(frame).array for frame in frames.frames], np.empty((FRAME, side + FRAME, 3), np.uint8)
    options = {"crs": "EPSG:32617", "transform": from_origin(400_000, 4_000_000, 1.2, 1.2), "dtype": "uint8"}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mosaic.tif")
        with rasterio.open(path, "w", "GTiff", side, side, 3, bigtiff="yes", **options, **LAYOUTS[layout]) as raster:
            for (top, left), index in places(side, frames):
                row[:, left : left + FRAME] = pixels[index]
                if left + FRAME >= side:
                    part = row[: side - top, :side].transpose(2, 0, 1)
                    raster.write(part, window=((top, top + part.shape[1]), (0, side)))
        yield path


def pasted(frames: Dataset, side: int) -> Boxes:
    """The frames' boxes where they lie in the mosaic."""
    parts = [(frames.boxes_of(index), corner[::-1] * 2) for corner, index in places(side, frames)]
    boxes = Boxes.concatenate([part.replace(xyxy=part.xyxy + shift) for part, shift in parts])
    inside = cut_boxes(boxes, np.array([0, 0, side, side]), min_visibility=0.5)
    return inside[inside.is_object]


def huge(arguments: argparse.Namespace, truth: Dataset) -> None:
    """Whole commands, start-up included, on as many photos as the mosaic has places."""
    side, model = arguments.side, crowsight.load_model(arguments.model)
    own = len(pasted(model.detect(truth, model.card.score_threshold), side))
    with tempfile.TemporaryDirectory() as folder:
        photos, out = [truth.frames[index].path for _, index in places(side, truth)], Path(folder, "found.json")
        for number, photo in enumerate(photos):
            Path(folder, f"{number}.jpg").symlink_to(photo)
        command = *CROWSIGHT, "predict", arguments.model, "--out", out, "--overwrite"
        wall, peak = run(*command, folder)
        rows = [["photos", len(photos) * FRAME**2 / 1e6 / wall, peak, own, ""]]
        for layout in arguments.layouts:
            with mosaic(truth, side, layout) as path:
                wall, peak = run(*command, path)
            count = len(json.loads(out.read_bytes()))
            rows.append([layout, side**2 / 1e6 / wall, peak, count, f"{count / own - 1:+.1%}"])
    print_table([f"{side:,} px", "megapixels a second", "peak MB", "detections", "against the frames"], rows)


def seams(arguments: argparse.Namespace, truth: Dataset) -> None:
    """Windows against one pass over the same pixels, at a size whose seams do not follow the frames' edges."""
    side, rows = 6400, []
    labels = Dataset.from_frames([(Frame("mosaic", None, side, side), pasted(truth, side))])
    model = crowsight.load_model(arguments.model, skip=False)
    model.network.max_pixels = side**2
    with mosaic(truth, side, "tiled") as path, rasterio.open(path) as raster:
        (windowed,) = crowsight.predict(model, path, min_score=model.least_score)
        single = model.predict(raster.read().transpose(1, 2, 0), model.least_score)
    for name, boxes in (("one pass", single), ("windows", windowed.boxes)):
        found = Dataset.from_frames([(labels.frames[0], boxes)])
        rows.append([name, score(labels, found).AP, int((boxes.scores >= model.card.score_threshold).sum())])
    print_table([f"{side:,} px", "AP", "detections"], rows)


def peer(arguments: argparse.Namespace, truth: Dataset) -> None:
    """File to boxes, with the models loaded."""
    from peers.slicer import Slicer, export_int8

    model = crowsight.load_model(arguments.model)
    with mosaic(truth, 10_000, "tiled") as path:
        ours = seconds(lambda: list(crowsight.predict(model, path)))
        rows = [["Crowsight", ours, 1.0]]
        for side in arguments.slices:
            export = export_int8(arguments.peer, side, [frame.path for frame in truth.frames[:3]])
            slicer = Slicer(export, side, overlap=128)
            theirs = seconds(lambda slicer=slicer: slicer.count(path), repeats=1, warm_up=False)
            rows.append([f"InferenceSlicer, {side} px", theirs, theirs / ours])
    print_table(["10,000 px", "seconds", "ratio"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (huge, seams, peer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("model", type=Path, help="a run folder trained on oil")
    parser.add_argument("--side", type=int, default=40_000)
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=["tiled", "striped"])
    parser.add_argument("--peer", type=Path, help="the weights of a YOLO26n trained on oil")
    parser.add_argument("--slices", type=int, nargs="+", default=[640, 1120, 2112])
    chosen = parser.parse_args()
    parts[chosen.part](chosen, crowsight.load_dataset(DATA / "oil").split("val"))
