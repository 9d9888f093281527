"""Running a YOLO model with the labels at hand, so that it can count its anchor slots as the YOLOv3 study does."""

import numpy as np

from crowsight.core.dataset import Dataset
from crowsight.core.names import join_names
from crowsight.core.progress import log, track
from crowsight.core.threads import map_ahead
from crowsight.evaluation.slots import Slots
from crowsight.inference.device import select_device
from crowsight.inference.model import Model
from crowsight.inference.network import padded_batch
from crowsight.inference.stored import is_export, read_detector
from crowsight.tiling.cut import scale_boxes


def count_slots(model: Model, truth: Dataset) -> Slots | None:
    """Over whole frames, in PyTorch. None for a model without anchor slots."""
    if model.path is None or is_export(model.path):
        log.info("Accuracies over anchor slots need a YOLO model's run folder or weights, and are left out.")
        return None
    detector, _ = read_detector(model.path)
    import torch

    from crowsight.models.detector import MASK_STRIDE, Targets

    device = select_device(model.settings.device)
    detector.to(device).eval()
    model_labels = join_names(truth.names, model.names)
    square = (model.resize.letterbox and model.resize.max_side) or 0
    per_box, quiet, negative = np.zeros((len(truth.boxes), 3), np.int64), 0, 0
    for index, (array, size) in enumerate(track(map_ahead(model.scaled, truth.frames), "Counting slots", len(truth))):
        images, boxes = padded_batch([array], detector.size_divisor, square), truth.boxes_of(index)
        xyxy = scale_boxes(boxes.xyxy, np.array(size), np.array(array.shape[1::-1])).astype(np.float32)
        # The padding counts as background, as the study's letterbox does.
        unlabelled = np.zeros((1, *(side // MASK_STRIDE for side in images.shape[1:3])), bool)
        for x1, y1, x2, y2 in xyxy[~boxes.is_object] / MASK_STRIDE:
            unlabelled[0, int(y1) : int(np.ceil(y2)), int(x1) : int(np.ceil(x2))] = True
        rows = np.flatnonzero(boxes.is_object)
        arrays = images, xyxy[rows], model_labels[boxes.labels[rows]], np.zeros(len(rows), np.int64), unlabelled
        batch, *targets = (torch.tensor(each, device=device) for each in arrays)
        with torch.no_grad():
            counts = detector.slot_counts(detector(batch.permute(0, 3, 1, 2).float()), Targets(*targets))
        if counts is None:
            return None
        per_box[truth.offsets[index] + rows] = counts["per_object"].cpu().numpy()
        quiet, negative = np.add((quiet, negative), counts["no_object_accuracy"].tolist()).tolist()
    return Slots(per_box, negative, quiet)
