"""The accuracy peer: Ultralytics YOLO26n, trained from scratch on SAHI's slices."""

import json
import os
from collections import defaultdict
from pathlib import Path

import torch
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
from sahi.slicing import slice_coco
from ultralytics import YOLO

from crowsight import Boxes, Dataset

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


def train(data: Path, out: Path, seed: int, **budget: float) -> Path:
    """Train for some `epochs`, or for a `time` in hours that leaves start-up out. Returns the weights."""
    model = YOLO("yolo26n.yaml")
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(os.cpu_count()))
    model.train(
        data=str(data),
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
        **budget,
    )
    return out / "yolo26n" / "weights" / "last.pt"


def detect_whole(weights: Path, dataset: Dataset) -> Dataset:
    """One pass at each frame's own size, with the cap on detections lifted."""
    model, found = YOLO(weights), []
    for frame in dataset.frames:
        size = (frame.height, frame.width)
        boxes = model.predict(frame.path, imgsz=size, conf=0.001, max_det=5000, verbose=False)[0].boxes.numpy()
        found.append((frame, Boxes(boxes.xyxy, boxes.cls, boxes.conf, names=list(model.names.values()))))
    return Dataset.from_frames(found)


def detect_sliced(weights: Path, dataset: Dataset) -> Dataset:
    """SAHI on slices of the training size."""
    model = AutoDetectionModel.from_pretrained(
        "ultralytics", model_path=str(weights), confidence_threshold=0.01, image_size=SLICE, device="cpu"
    )
    found = []
    for frame in dataset.frames:
        objects = get_sliced_prediction(
            str(frame.path),
            model,
            slice_height=SLICE,
            slice_width=SLICE,
            perform_standard_pred=False,
            postprocess_type="NMS",
            postprocess_match_metric="IOS",
            force_postprocess_type=True,
            batch_size=16,
            verbose=0,
        ).object_prediction_list
        columns = [each.bbox.to_xyxy() for each in objects], [each.category.id for each in objects]
        found.append((frame, Boxes(*columns, [each.score.value for each in objects], names=model.category_names)))
    return Dataset.from_frames(found)


WAYS_TO_DETECT = (detect_whole, detect_sliced)
