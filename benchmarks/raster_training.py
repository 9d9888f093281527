"""Training from one mosaic of the oil training frames and a GeoPackage, against the same frames as photos.

Both arms train on the same number of pixels, and are scored on the oil validation photos.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import from_origin
from timing import CROWSIGHT, DATA, print_table, run

import crowsight
from crowsight import Boxes, Dataset, Frame
from crowsight.formats.gis.write import write_layer
from crowsight.images.read import read_frame

FRAME, COLUMNS = 2560, 8
ARMS = ["photos", "mosaic"]
LAYOUT = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 95, "bigtiff": "yes"}


def write_survey(frames: Dataset, folder: Path) -> Path:
    """The frames side by side in a GeoTIFF, and their labels in a GeoPackage."""
    path, size, parts = folder / "mosaic.tif", (COLUMNS * FRAME, len(frames) // COLUMNS * FRAME), []
    place = {"crs": "EPSG:32617", "transform": from_origin(400_000, 4_000_000, 1.2, 1.2)}
    with rasterio.open(path, "w", "GTiff", *size, 3, dtype="uint8", **place, **LAYOUT) as raster:
        for index, (frame, boxes) in enumerate(frames):
            top, left = np.multiply(divmod(index, COLUMNS), FRAME).tolist()
            raster.write(read_frame(frame).array.transpose(2, 0, 1), window=((top, top + FRAME), (left, left + FRAME)))
            parts.append(boxes.replace(xyxy=boxes.xyxy + np.array([left, top] * 2)))
    write_layer(folder / "tanks.gpkg", [(Frame(path.name, path), Boxes.concatenate(parts))])
    return folder / "tanks.gpkg"


def measure(arm: str, megapixels: float, seed: int) -> list[object]:
    oil = crowsight.load_dataset(DATA / "oil")
    with tempfile.TemporaryDirectory() as scratch:
        data = write_survey(oil.split("train"), Path(scratch)) if arm == "mosaic" else DATA / "oil"
        out = Path(scratch, "run")
        wall, peak = run(*CROWSIGHT, "train", data, "--out", out, "--megapixels", megapixels, "--seed", seed)
        first, *_, last = csv.DictReader((out / "metrics.csv").read_text().splitlines())
        pixels, minutes = (float(last[name]) - float(first[name]) for name in ("megapixels", "minutes"))
        return [arm, crowsight.evaluate(oil, out).AP, pixels / minutes / 60, wall, peak]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megapixels", type=float, default=700)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    chosen = parser.parse_args()
    header = ["trained from", "AP on oil val", "megapixels a second after epoch 1", "whole command, s", "peak MB"]
    print_table(header, [measure(arm, chosen.megapixels, chosen.seed) for arm in chosen.arms])
