"""What training costs besides the network: loading tiles, waiting for them, starting up, and memory.

python benchmarks/training.py [loading | scale | gpu]
"""

import csv
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from timing import DATA, print_table, run

import crowsight
from crowsight.scenes.scene import NAMES, draw_scene

# The command, stopped after the given number of steps.
FIRST_STEPS = """
import os, sys
from crowsight.cli.app import main
from crowsight.training.learner import Learner

learn = Learner.step
def step(self, batches, rate, steps_done):
    if steps_done == int(sys.argv[1]):
        os._exit(0)
    return learn(self, batches, rate, steps_done)
Learner.step = step
main(sys.argv[2:])
"""


def write_copies(folder: Path, count: int, size: tuple[int, int], objects: int) -> Path:
    """A COCO dataset of many images, which are hard links to a few generated scenes."""
    (folder / "train").mkdir(parents=True)
    scenes, images, rows = [], [], []
    for number in range(4):
        pixels, boxes = draw_scene(np.random.default_rng(number), size, (12, 36))
        Image.fromarray(pixels).save(folder / f"{number}.source", "JPEG", quality=90)
        scenes.append(boxes[np.random.default_rng(number).permutation(len(boxes))[:objects]])
    for number in range(count):
        name, boxes = f"{hash((number, 1)) % 16**12:012x}.jpg", scenes[number % 4]
        os.link(folder / f"{number % 4}.source", folder / "train" / name)
        images.append({"id": number, "file_name": name, "width": size[0], "height": size[1]})
        for corner, sides, label in zip(boxes.xyxy.tolist(), boxes.sides.tolist(), boxes.labels.tolist(), strict=True):
            rows.append({"id": len(rows) + 1, "image_id": number, "category_id": label, "bbox": corner[:2] + sides})
    categories = [{"id": label, "name": name} for label, name in enumerate(NAMES)]
    (folder / "instances_train.json").write_text(
        json.dumps({"images": images, "annotations": rows, "categories": categories})
    )
    return folder


def loading(work: Path) -> None:
    from crowsight.tiling.plan import make_plan
    from crowsight.training.loader import Loader
    from crowsight.training.settings import TrainSettings

    cv2.setNumThreads(1)
    rows = []
    for objects in (6, 40):
        dataset = crowsight.load_dataset(write_copies(work / str(objects), 100, (3840, 2160), objects))
        speeds = []
        for memory, most in ((10 * 3840 * 2160 * 3 / 1e9, None), (0, 12)):
            settings = TrainSettings(tile_size=512, frame_scale=0, memory=memory)
            loader = Loader(make_plan(dataset, settings), settings, divisor=32)
            orders = loader.epoch(0)
            if most:  # Tiles in random order with no cache: each decodes its frame.
                tiles = np.random.default_rng(0).permutation(len(loader.plan))[: 8 * most].reshape(most, 8)
                orders = [orders[0]._replace(samples=samples) for samples in tiles.tolist()]
            started = time.process_time()
            speeds.append(sum(len(loader.load(order).images) for order in orders) / (time.process_time() - started))
        rows.append([len(loader.plan) / len(dataset), *speeds, speeds[0] / speeds[1]])
    print_table(["Tiles a 4K frame", "Tiles a second a core", "Decoding for each tile", "Ratio"], rows)


def scale(work: Path) -> None:
    rows = []
    for count in (1000, 10_000):
        data = write_copies(work / str(count), count, (1920, 1080), 20)
        train = ("train", data, "--out", work / "run", "--epochs", 1, "--overwrite")
        seconds = run(sys.executable, "-c", FIRST_STEPS, 1, *train)[0]
        rows.append([count, seconds, run(sys.executable, "-c", FIRST_STEPS, 400, *train)[1]])
    print_table(["Images", "Seconds to the first step", "Peak MB after 400 steps"], rows)


def gpu(work: Path) -> None:
    import torch

    from crowsight.api.train import write_run

    if not torch.cuda.is_available():
        print("Skipped the GPU benchmark: there is no CUDA device.")
        return
    rows = []
    for model, half in (("crownet-s", True), ("crownet-l", True), ("yolov4", True), ("yolov4", False)):
        write_run(
            DATA / "oil",
            work,
            model=model,
            epochs=3,
            mixed_precision=half,
            device="cuda",
            fast_path=False,
            overwrite=True,
        )
        first, *_, last = csv.DictReader((work / "metrics.csv").read_text().splitlines())
        megapixels, minutes = (float(last[name]) - float(first[name]) for name in ("megapixels", "minutes"))
        rows.append([model, "mixed" if half else "float32", megapixels / minutes / 60, float(last["waiting_share"])])
    print(torch.cuda.get_device_name())
    print_table(["Model", "Precision", "Megapixels a second", "Share spent waiting"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("loading", "scale", "gpu"):
        with tempfile.TemporaryDirectory() as scratch:
            {"loading": loading, "scale": scale, "gpu": gpu}[part](Path(scratch))
