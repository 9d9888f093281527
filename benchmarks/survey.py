"""Prediction as a job: tiles against SAHI, the time to a first result, and memory against the number of images."""

import argparse
import logging
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from PIL import Image
from timing import CROWSIGHT, DATA, print_table, run, seconds

import crowsight
from crowsight.evaluation.score import score
from crowsight.tiling.cut import cut_boxes
from crowsight.tiling.merge import merge_tiles
from crowsight.tiling.windows import lay_windows

TILE, OVERLAP = 512, 0.2


def tiled(model_path: Path) -> None:
    from peers import sahi_tiles

    logging.getLogger("sahi").setLevel(logging.ERROR)
    truth = crowsight.load_dataset(DATA / "oil").split("val")
    paths = [frame.path for frame in truth.frames]
    plain = crowsight.load_model(model_path, skip=False)
    ours = crowsight.load_model(model_path, tiled=True, tile_size=TILE, overlap=OVERLAP, skip=False)

    def sahi(**merging: object) -> Callable[[list[Path], float], Iterable[crowsight.Boxes]]:
        return lambda some, least: (sahi_tiles.predict(plain, each, TILE, OVERLAP, least, **merging) for each in some)

    ways = {
        "single pass": plain.predict_many,
        "--tiled": ours.predict_many,
        "SAHI, its default merge": sahi(),
        "SAHI, NMS by IoU": sahi(postprocess_type="NMS", postprocess_match_metric="IOU"),
        "SAHI, NMS by IoS": sahi(postprocess_type="NMS", force_postprocess_type=True),
    }
    rows = []
    for name, predict in ways.items():
        list(predict(paths, plain.card.score_threshold))
        rows.append([name])
        for least in (plain.card.score_threshold, plain.least_score):
            started = time.perf_counter()
            found = crowsight.Dataset.from_frames(zip(truth.frames, predict(paths, least), strict=True), plain.names)
            rows[-1] += [1000 * (time.perf_counter() - started) / len(paths), score(truth, found).AP]
    print_table(["oil val", "ms a frame, own threshold", "AP", f"ms a frame, {plain.least_score}", "AP"], rows)


def merge(_: Path) -> None:
    random, size = np.random.default_rng(0), (8000, 8000)
    corners = random.uniform(0, size[0] - 30, (55_000, 2))
    truth = crowsight.Boxes(np.hstack([corners, corners + random.uniform(6, 30, corners.shape)]))
    windows = lay_windows(size, (TILE, TILE), TILE // 4).reshape(-1, 4)
    found = [cut_boxes(truth, window, 0) for window in windows]
    counts = sum(map(len, found)), len(truth), len(merge_tiles(found, windows, size))
    print_table(
        ["boxes", "objects", "merged", "seconds"], [[*counts, seconds(lambda: merge_tiles(found, windows, size))]]
    )


def start(model_path: Path) -> None:
    times = []
    for _ in range(6):
        with tempfile.TemporaryDirectory() as folder:
            out, journal = Path(folder, "found.json"), Path(folder, "found.json.progress")
            started = time.perf_counter()
            command = [*CROWSIGHT, "predict", model_path, DATA / "oil/val", "--out", out]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
                while job.poll() is None and not (journal.exists() and journal.read_bytes().count(b"\n") > 1):
                    time.sleep(0.005)
                first = time.perf_counter() - started
            if job.returncode:
                raise SystemExit(f"{command} failed.")
            times.append((first, time.perf_counter() - started))
    medians = [statistics.median(column) for column in zip(*times[1:], strict=True)]
    print_table(["seconds to the first result", "seconds for all of oil val"], [medians])


def memory(model_path: Path) -> None:
    """Small crops keep this short, and leave any growth the least to hide behind."""
    frame, boxes = max(crowsight.load_dataset(DATA / "oil").split("val"), key=lambda pair: len(pair[1]))
    x, y = np.maximum(boxes.xyxy[len(boxes) // 2, :2] - 64, 0)
    rows = []
    for count in (3_000, 30_000):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            Image.open(frame.path).crop((x, y, x + 128, y + 128)).save(folder / "crop.jpg")
            for index in range(count):
                photo = folder / "flight" / f"{index // 1000:03}MEDIA" / f"DJI_{index:05}.jpg"
                photo.parent.mkdir(parents=True, exist_ok=True)
                photo.hardlink_to(folder / "crop.jpg")
            outputs = "--out", folder / "found.json", "--summary", folder / "images.csv"
            wall, peak = run(*CROWSIGHT, "predict", model_path, folder / "flight", *outputs)
            rows.append([count, (folder / "found.json").read_bytes().count(b"bbox"), wall, peak])
    print_table(["images", "detections", "seconds", "peak MB"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tiled, merge, start, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a run folder trained on oil")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    for part in arguments.only:
        parts[part](arguments.model)
