"""supervision's InferenceSlicer over a raster, with an Ultralytics model."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import rasterio
import supervision
from ultralytics import YOLO


def export_int8(weights: Path, side: int | tuple[int, int], calibration: Sequence[Path]) -> Path:
    """OpenVINO int8 at a fixed size, the fastest that Ultralytics offers on a CPU. It is kept beside the weights."""
    folder = weights.with_name(f"slicer-{side}")
    if not (export := folder / f"{weights.stem}_int8_openvino_model").exists():
        (folder / "images").mkdir(parents=True, exist_ok=True)
        for image in calibration:
            shutil.copyfile(image, folder / "images" / image.name)
        model, config = YOLO(shutil.copy(weights, folder)), folder / "data.yaml"
        config.write_text(json.dumps({"train": "images", "val": "images", "names": list(model.names.values())}))
        model.export(format="openvino", int8=True, imgsz=side, data=str(config), max_det=3000)
    return export


class Slicer:
    def __init__(self, export: Path, side: int, overlap: int) -> None:
        self._model, self._side = YOLO(export, task="detect"), side
        self._slicer = supervision.InferenceSlicer(self._detect, side, overlap)
        self._detect(np.zeros((side, side, 3), np.uint8))

    def count(self, path: Path) -> int:
        with rasterio.open(path) as raster:
            return len(self._slicer(raster))

    def _detect(self, rgb: np.ndarray) -> supervision.Detections:
        bgr = np.ascontiguousarray(rgb[..., ::-1])
        (result,) = self._model(bgr, imgsz=self._side, max_det=3000, device="cpu", verbose=False)
        return supervision.Detections.from_ultralytics(result)
