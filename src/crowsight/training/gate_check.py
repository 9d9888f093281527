"""Set the gate's threshold on validation data, and keep the gate only if it is both safe and worth its time."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import msgspec
import numpy as np

from crowsight.core.dataset import Dataset
from crowsight.core.geometry import area
from crowsight.core.threads import map_ahead
from crowsight.evaluation.score import score
from crowsight.evaluation.thresholds import best_threshold, found_objects
from crowsight.inference.fast_path import Gate
from crowsight.inference.model import Model
from crowsight.inference.regions import cells_at_centres
from crowsight.inference.skipping import LEAST_PIXELS, Skipper, is_busy, least_pixels, worthwhile_regions
from crowsight.tiling.cut import scale_boxes
from crowsight.tiling.plan import Plan, resized_sides
from crowsight.training.trial import MOST_AP_LOST

MOST_OBJECTS_LOST = 0.005
_LEAST_GROUP = 200
_BAND_SIDES = (8, 16, 32, 96)
_LEAST_FOUND = 400
_LEAST_FRAMES = 8
_MOST_KEPT = 0.95
"""Of all pixels, with frames that take the single pass counted whole. Looking at those costs about the rest."""
_HIGHEST_THRESHOLD = 0.05
"""Objects that always come in groups would allow more, and one that lies alone would then be missed."""
_TRIES = 6
_WIDENING = 1.15


class Verdict(NamedTuple):
    gate: Gate | None
    found: Dataset
    """What the model finds on its final path."""
    note: str


def reason_not_to_skip(plan: Plan, truth: Dataset, is_found: np.ndarray) -> str | None:
    """What rules skipping out before any gate is trained. Only frames large enough to be skipped are evidence."""
    sides = resized_sides(truth, plan.settings)
    is_large = sides.prod(axis=1) >= LEAST_PIXELS
    if not is_large.any():
        return "the frames are too small for a saving"
    frames, objects = is_large.sum(), (is_found & is_large[truth.frame_index]).sum()
    if frames < _LEAST_FRAMES or objects < _LEAST_FOUND:
        return (
            f"it takes {_LEAST_FOUND} objects found in {_LEAST_FRAMES} large validation frames "
            f"to tell that it is safe, and there are {objects} in {frames}"
        )
    return None


def check_gate(gate: Gate, model: Model, truth: Dataset, found: Dataset) -> Verdict:
    """`found` is what `model` finds without skipping. The gate is widened until it loses little enough of that."""
    skipper, threshold = Skipper(gate), best_threshold(truth, found)

    def look(index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, int]:
        array, size = model.scaled(truth.frames[index])
        cells = skipper.scores(array)
        xyxy = scale_boxes(truth.boxes_of(index).xyxy, np.array(size), np.array(array.shape[1::-1]))
        at_objects = cells_at_centres(cv2.dilate(cells, np.ones((3, 3))), xyxy, gate.cell)
        return cells, at_objects, skipper.spot_scores(array), array[..., 0].size

    maps, at_objects, spots, pixels = zip(*map_ahead(look, range(len(truth))), strict=True)
    is_found, scores = found_objects(truth, found, threshold), np.concatenate([cells.ravel() for cells in maps])
    # Even the first try marks more cells than it must: on clean backgrounds, that safety is nearly free.
    highest = min(np.quantile(np.concatenate(at_objects)[is_found], MOST_OBJECTS_LOST), _HIGHEST_THRESHOLD)
    share = (scores >= highest).mean()
    ap, reason = score(truth, found, "coco").AP, ""
    for _ in range(_TRIES):
        share = min(share * _WIDENING + 0.003, 1)
        gate = msgspec.structs.replace(gate, threshold=float(np.quantile(scores, 1 - share)))
        kept = sum(_kept_pixels(*each, gate, model) for each in zip(maps, spots, pixels, strict=True)) / sum(pixels)
        if kept > _MOST_KEPT:
            reason = f"{kept:.0%} of the pixels would remain"
            break
        skipped = replace(model, skipper=Skipper(gate)).detect(truth)
        ap_lost = ap - score(truth, skipped, "coco").AP
        is_kept = found_objects(truth, skipped, threshold)
        losses = f"finds {is_kept.sum()} objects in place of {is_found.sum()} and loses {max(ap_lost, 0):.3f} AP"
        if ap_lost <= MOST_AP_LOST and worst_loss(truth, is_found, is_kept) <= MOST_OBJECTS_LOST:
            return Verdict(gate, skipped, f"Background skipping is on: it keeps {kept:.0%} of the pixels, {losses}.")
        reason = f"it {losses}, which is too much overall or in some class or size"
    return Verdict(None, found, f"Background skipping is off: {reason}.")


def worst_loss(truth: Dataset, is_found: np.ndarray, is_kept: np.ndarray) -> float:
    """The largest share by which any class or size band has fewer objects found. Small groups are pooled."""
    boxes, shares = truth.boxes, []
    for groups in (boxes.labels.clip(0), np.digitize(np.sqrt(area(boxes.xyxy)), _BAND_SIDES)):
        pooled = np.where(np.bincount(groups, is_found)[groups] < _LEAST_GROUP, 0, groups + 1)
        before, after = np.bincount(pooled, is_found), np.bincount(pooled, is_kept)
        shares.append(((before - after) / np.maximum(before, 1)).max())
    return float(max(shares))


def _kept_pixels(cells: np.ndarray, spots: np.ndarray | None, pixels: int, gate: Gate, model: Model) -> int:
    may_skip = pixels >= least_pixels(gate.shrink) and not is_busy(spots, gate)
    regions = worthwhile_regions(cells, gate, model.network.traits.size_divisor) if may_skip else None
    return pixels if regions is None else regions.pixels
