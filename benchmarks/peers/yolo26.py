"""The accuracy peer: Ultralytics YOLO26n, trained from scratch on SAHI's slices."""

import json
import os
from collections import defaultdict
from pathlib import Path

import torch
from sahi.slicing import slice_coco
from ultralytics import YOLO

SLICE = 256


def write_slices(annotations: Path, images: Path, out: Path) -> Path:
    """Cut a COCO training set with SAHI, keep the slices with objects, and return their data.yaml."""
    sliced, _ = slice_coco(
        str(annotations),
        str(images),
        "slices",
        output_dir=str(out / "images"),
        ignore_negative_samples=True,
        slice_height=SLICE,
        slice_width=SLICE,
        out_ext=".png",
    )
    label_of = {category["id"]: label for label, category in enumerate(sliced["categories"])}
    rows = defaultdict(list)
    for annotation in sliced["annotations"]:
        x, y, width, height = (value / SLICE for value in annotation["bbox"])
        label = label_of[annotation["category_id"]]
        rows[annotation["image_id"]].append(f"{label} {x + width / 2} {y + height / 2} {width} {height}\n")
    (out / "labels").mkdir()
    kept = []
    for image in sliced["images"]:
        if image["id"] in rows:
            (out / "labels" / image["file_name"]).with_suffix(".txt").write_text("".join(rows[image["id"]]))
            kept.append(f"{out / 'images' / image['file_name']}\n")
    (out / "train.txt").write_text("".join(kept))
    # Ultralytics validates once at the end whatever it is told; one batch keeps that out of its budget.
    (out / "val.txt").write_text("".join(kept[:16]))
    names = [category["name"] for category in sliced["categories"]]
    config = out / "data.yaml"
    config.write_text(json.dumps({"path": str(out), "train": "train.txt", "val": "val.txt", "names": names}))
    return config


def train(data: Path, out: Path, minutes: float, seed: int) -> Path:
    """Train for the given time, with slicing and start-up not counted, and return the weights."""
    model = YOLO("yolo26n.yaml")
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(os.cpu_count()))
    model.train(
        data=str(data),
        time=minutes / 60,
        imgsz=SLICE,
        batch=16,
        nbs=16,
        warmup_epochs=1,
        close_mosaic=2,
        cache="ram",
        val=False,
        plots=False,
        device="cpu",
        seed=seed,
        project=str(out),
        name="yolo26n",
        exist_ok=True,
    )
    return out / "yolo26n" / "weights" / "last.pt"
