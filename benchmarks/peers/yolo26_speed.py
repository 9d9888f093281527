"""The speed peers: YOLO26n through OpenVINO int8, on the whole frame and on SAHI's slices."""

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
from ultralytics import YOLO

from peers.slicer import export_int8

SLICE = 512


def predictors(weights: Path, side: int, calibration: Sequence[Path]) -> tuple[Callable, Callable, Callable]:
    """A decoder, a whole-frame predictor for paths or its images, and a sliced one for paths."""
    model = YOLO(export_int8(weights, side, calibration), task="detect")
    for_slices = str(export_int8(weights, SLICE, calibration))
    wrapped = AutoDetectionModel.from_pretrained("ultralytics", model_path=for_slices, device="cpu", image_size=SLICE)
    return (
        lambda path: cv2.imread(str(path)),
        lambda source: model(source, imgsz=side, max_det=3000, device="cpu", verbose=False)[0],
        lambda path: get_sliced_prediction(str(path), wrapped, SLICE, SLICE, verbose=0).object_prediction_list,
    )
