"""Can each of the papers' detectors learn a few real images by heart, from scratch, through the ordinary loop?

python benchmarks/overfit.py [NAME...] [--steps N] [--device cuda] [--processes N]
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image
from timing import DATA, print_table

import crowsight
from crowsight.inference.load import live_model
from crowsight.models.registry import model_names
from crowsight.models.store import load_detector

IMAGES, SIDE, BATCH = 4, 256, 8


def few_images(folder: Path, copies: int) -> crowsight.Dataset:
    """The most crowded tile of each of four thermal drone frames. They validate, and their copies fill one epoch."""
    frames = crowsight.load_dataset(DATA / "hit-uav")
    frames = frames.select(range(0, len(frames), len(frames) // IMAGES)[:IMAGES])
    labelled = []
    for index in range(IMAGES):
        plan = crowsight.crow(frames.select([index]), tile_size=SIDE, frame_scale=0)
        pixels, boxes = max(plan, key=lambda sample: sample[1].is_object.sum())
        Image.fromarray(np.asarray(pixels)).save(path := folder / f"{index}.png")
        for copy, split in enumerate(["val"] + ["train"] * copies):
            labelled.append((crowsight.Frame(f"{index}-{copy}.png", path, SIDE, SIDE, split), boxes))
    return crowsight.Dataset.from_frames(labelled)


def overfit(name: str, steps: int, device: str) -> list[object]:
    import torch

    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        data, run = few_images(Path(scratch), steps * BATCH // IMAGES), Path(scratch, "run")
        settings = {"strategy": "frames", "tile_size": SIDE, "augment": "none", "batch_size": BATCH}
        crowsight.train(data, run, model=name, pretrained=False, epochs=1, device=device, **settings)
        detector, card = load_detector(run)
        model = live_model(detector.to(device), card, torch.device(device))
        scores = crowsight.evaluate(data, model, protocol="coco").scores
    row = [name, scores.objects, f"{scores.AP50:.3f}", f"{scores.AP:.3f}", round(time.monotonic() - started)]
    print(*row, flush=True)
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[name for name in model_names() if "crownet" not in name])
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--processes", type=int, default=1)
    asked = parser.parse_args()
    with ProcessPoolExecutor(asked.processes, get_context("spawn")) as pool:
        rows = list(pool.map(partial(overfit, steps=asked.steps, device=asked.device), asked.names))
    print_table(("model", "objects", "AP50", "AP", "seconds"), rows)
