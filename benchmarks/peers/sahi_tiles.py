"""SAHI's sliced prediction around a Crowsight model, so that only the slicing and the merging differ."""

from pathlib import Path

import numpy as np
from sahi.models.base import DetectionModel
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction

from crowsight.core.boxes import Boxes
from crowsight.core.card import Resize
from crowsight.inference.model import Model


class _Wrapped(DetectionModel):
    def set_model(self, model: Model) -> None:
        self.model = model

    def perform_inference(self, image: np.ndarray) -> None:
        self._original_predictions = self.model.predict(image, self.confidence_threshold)

    def _create_object_prediction_list_from_original_predictions(
        self, shift_amount_list: list, full_shape_list: list
    ) -> None:
        boxes = self._original_predictions
        place = {"shift_amount": np.ravel(shift_amount_list).tolist(), "full_shape": np.ravel(full_shape_list).tolist()}
        rows = zip(boxes.xyxy.tolist(), boxes.labels.tolist(), boxes.scores.tolist(), strict=True)
        self._object_prediction_list_per_image = [
            [ObjectPrediction(box, label, boxes.names[label], score=score, **place) for box, label, score in rows]
        ]


def predict(model: Model, path: Path, tile_size: int, overlap: float, min_score: float, **merging: object) -> Boxes:
    """The whole frame is shrunk to one tile, as it is by `--tiled` and by SAHI's own models."""
    wrapped = _Wrapped(model=model.with_resize(Resize(tile_size)), confidence_threshold=min_score, device="cpu")
    result = get_sliced_prediction(str(path), wrapped, tile_size, tile_size, overlap, overlap, verbose=0, **merging)
    rows = [[*each.bbox.to_xyxy(), each.category.id, each.score.value] for each in result.object_prediction_list]
    table = np.reshape(rows, (-1, 6))
    return Boxes(table[:, :4], table[:, 4], table[:, 5], names=model.names)
