"""Tile export against SAHI, the CroW plan and its statistics at a million boxes, and the start of the CLI.

Usage: python benchmarks/tiling.py [export] [scale] [start]
"""

import shutil
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
from timing import CROWSIGHT, DATA, print_table, run, seconds

import crowsight
from crowsight.analysis.check_labels import check_labels
from crowsight.tiling.foreground import dataset_ratio

LABELS = DATA / "oil/annotations/instances_train.json"
# SAHI has no setting for it, and saves with Pillow's default.
JPEG_QUALITY = 75


def export() -> None:
    """Both tools are timed in this process, after their imports, from the label file to the last tile on disk."""
    import peers  # noqa: F401
    from sahi.slicing import slice_coco

    tile = crowsight.tile

    def sahi(out: Path) -> None:
        overlaps = {"overlap_height_ratio": 0.25, "overlap_width_ratio": 0.25}
        slice_coco(str(LABELS), str(DATA / "oil/train"), "tiles", str(out), out_ext=".jpg", **overlaps)

    arms: dict[str, Callable[[Path], object]] = {
        "SAHI `slice_coco`": sahi,
        "`tile`, every tile": lambda out: tile(LABELS, out, strategy="tiles", frame_scale=0, quality=JPEG_QUALITY),
        "`tile`, CroW's tiles and frames": lambda out: tile(LABELS, out, quality=JPEG_QUALITY),
    }
    times: dict[str, list[float]] = {name: [] for name in arms}
    written = {}
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"
        for name, arm in 3 * list(arms.items()):
            started = time.perf_counter()
            arm(out)
            times[name].append(time.perf_counter() - started)
            sizes = [path.stat().st_size for path in out.rglob("*.jpg")]
            written[name] = len(sizes), round(sum(sizes) / 1e6)
            shutil.rmtree(out)
    medians = [float(np.median(each)) for each in times.values()]
    rows = [[name, *written[name], median, medians[0] / median] for name, median in zip(arms, medians, strict=True)]
    print_table(["`oil` train, 512 px, overlap 0.25", "Images", "MB", "Seconds", "Speed-up"], rows)


def scale() -> None:
    work: dict[str, Callable[[crowsight.Dataset], object]] = {
        "CroW plan": crowsight.crow,
        "foreground ratio": dataset_ratio,
        "`tile --dry-run`": crowsight.tile,
        "label checks": check_labels,
        "`split`": crowsight.split,
    }
    datasets = [generated(frames) for frames in (1_000, 10_000)]
    rows = []
    for name, function in work.items():
        times = [seconds(lambda f=function, d=data: f(d), repeats=1, warm_up=data is datasets[0]) for data in datasets]
        rows.append([name, *times, *(peak_megabytes(function, data) for data in datasets)])
    print_table(["Work", "100,000 boxes, s", "1,000,000 boxes, s", "100,000, MB", "1,000,000, MB"], rows)


def start() -> None:
    print_table(["Command", "Seconds"], [["`crowsight --help`", seconds(lambda: run(*CROWSIGHT, "--help"), repeats=5)]])


def generated(frames: int) -> crowsight.Dataset:
    """4K frames with 100 boxes each, of 8 to 80 px."""
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, (3760, 2080), (100 * frames, 2))
    xyxy = np.hstack([corners, corners + rng.uniform(8, 80, corners.shape)])
    return crowsight.Dataset(
        [crowsight.Frame(f"{number}.jpg", Path(f"{number}.jpg"), 3840, 2160) for number in range(frames)],
        crowsight.Boxes(xyxy, rng.integers(10, size=len(xyxy)), names=list("abcdefghij")),
        np.arange(len(xyxy)) // 100,
    )


def peak_megabytes(function: Callable[[crowsight.Dataset], object], dataset: crowsight.Dataset) -> int:
    tracemalloc.start()
    function(dataset)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return round(peak / 1e6)


if __name__ == "__main__":
    for part in (export, scale, start):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
            print()
