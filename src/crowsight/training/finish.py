"""The last step of training: build the fast path, check it on validation data, and store what passes."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
import torch
from msgspec.structs import replace

from crowsight.core.card import ModelCard
from crowsight.core.dataset import Dataset
from crowsight.core.model_file import MODEL_FILE
from crowsight.core.progress import log
from crowsight.evaluation.score import score
from crowsight.evaluation.thresholds import best_threshold, found_objects, with_thresholds
from crowsight.inference.fast_path import FLOAT_GRAPH, INT8_GRAPH, RECORD, Traits
from crowsight.inference.load import graph_model, live_model
from crowsight.inference.model import Model
from crowsight.inference.network import padded_batch
from crowsight.inference.quantize import quantize
from crowsight.inference.settings import InferenceSettings
from crowsight.inference.torch_network import measure_traits
from crowsight.inference.trace import ExportError, trace_detector
from crowsight.models.detector import Detector
from crowsight.models.store import save_detector
from crowsight.tiling.plan import Plan
from crowsight.training.gate import train_gate
from crowsight.training.gate_check import Verdict, check_gate, reason_not_to_skip
from crowsight.training.trial import MOST_AP_LOST, Trial

_GATE_STEPS_A_SECOND = 100
_LONGEST_GATE_SECONDS = 120
_GATE_CHECKING_SECONDS = 6
_CALIBRATION_FRAMES = 12
_TILES_A_FRAME = 4
_LARGEST_TILE = 256


def finish_model(
    run_folder: Path,
    detector: Detector,
    card: ModelCard,
    plan: Plan,
    val: Dataset,
    device: torch.device,
    seed: int,
    seconds: float = 20.0,
) -> ModelCard:
    """Save the run's model with its fast path. Thresholds are measured on that path, if all of `val` is affordable.

    `seconds` is a nominal budget. Fixed rates turn it into amounts of work, so no result depends on the clock.
    """
    trial = _trial(measure_traits(detector, len(card.bands.order)), plan, val, seed, seconds)
    # Tiles with objects, or a few frames, say less about false alarms than training's own validation did.
    keeps_thresholds = trial.tiles is not None or (len(trial.truth) < len(val) and bool(card.recall_curve))
    try:
        floats = trace_detector(detector, card)
    except ExportError as error:
        log.info("%s will run in PyTorch, because it does not export to ONNX: %s", card.architecture, error)
        if not keeps_thresholds:
            card = with_thresholds(card, trial.truth, trial.detect(live_model(detector, card, device)))
        save_detector(run_folder / MODEL_FILE, detector, card)
        return card

    int8 = floats._replace(
        graph=quantize(floats.graph, list(_calibration(plan, detector.size_divisor, seed))), int8=True
    )
    models = [graph_model(stored, InferenceSettings()) for stored in (floats, int8)]
    found = [trial.detect(model) for model in models]
    float_ap, int8_ap = (score(trial.truth, each, "coco").AP for each in found)
    is_exact = bool(float_ap - int8_ap <= MOST_AP_LOST)
    verdict = _skipping(models[is_exact], plan, trial, found[is_exact], seed, seconds)
    notes = [
        f"Prediction runs in {'int8' if is_exact else 'float'}: AP {int8_ap:.3f} in int8, {float_ap:.3f} in float.",
        verdict.note,
    ]
    card = card if keeps_thresholds else with_thresholds(card, trial.truth, verdict.found)
    fast_path = replace(floats.fast_path, int8_is_exact=is_exact, gate=verdict.gate, notes=tuple(notes))
    for note in notes:
        log.info("%s", note)
    attachments = {RECORD: msgspec.json.encode(fast_path), FLOAT_GRAPH: floats.graph, INT8_GRAPH: int8.graph}
    save_detector(run_folder / MODEL_FILE, detector, card, attachments)
    return card


def finish_seconds(detector: Detector, card: ModelCard, plan: Plan, val: Dataset, seconds: float = 20.0) -> float:
    """How long `finish_model` takes on two cores of a recent processor; about `seconds` at most."""
    traits = measure_traits(detector, len(card.bands.order))
    trial = _trial(traits, plan, val, 0, seconds)
    exporting = 1.5 + traits.multiplications * 5e-5
    may_skip = trial.tiles is None and not reason_not_to_skip(plan, trial.truth, trial.truth.boxes.is_object)
    return (
        exporting
        + trial.pixels * _seconds_a_pixel(traits)
        + may_skip * (_gate_seconds(seconds) + _GATE_CHECKING_SECONDS)
    )


def _seconds_a_pixel(traits: Traits) -> float:
    """For all the passes over the trial."""
    return 1.5e-8 + traits.multiplications * 1.2e-11


def _gate_seconds(seconds: float) -> float:
    return min(seconds / 2, _LONGEST_GATE_SECONDS)


def _trial(traits: Traits, plan: Plan, val: Dataset, seed: int, seconds: float) -> Trial:
    return Trial.within(seconds / 2 / _seconds_a_pixel(traits), val, plan, seed)


def _skipping(model: Model, plan: Plan, trial: Trial, found: Dataset, seed: int, seconds: float) -> Verdict:
    threshold = best_threshold(trial.truth, found)
    is_found = found_objects(trial.truth, found, threshold)
    reason = reason_not_to_skip(plan, trial.truth, is_found)
    if trial.tiles is not None:
        reason = "the run was too short to check it with so heavy a model"
    if reason:
        return Verdict(None, found, f"Background skipping is off: {reason}.")
    share = _gate_seconds(seconds)
    steps, pixels = round(share * _GATE_STEPS_A_SECOND), share / _seconds_a_pixel(model.network.traits) * 2
    gate = train_gate(model, plan.dataset, 0.8 * threshold, steps, pixels, seed)
    return check_gate(gate, model, trial.truth, found)


def _calibration(plan: Plan, divisor: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Training tiles, a few from each of a few frames, since decoding a frame costs more than running its tiles."""
    rng = np.random.default_rng(seed)
    samples = np.flatnonzero(plan.is_tile) if plan.is_tile.any() else np.arange(len(plan))
    for frame in rng.permutation(np.unique(plan.frame_index[samples]))[:_CALIBRATION_FRAMES]:
        chosen = rng.permutation(samples[plan.frame_index[samples] == frame])[:_TILES_A_FRAME]
        tiles = [plan[index].pixels[:_LARGEST_TILE, :_LARGEST_TILE] for index in chosen]
        yield padded_batch(tiles, divisor), np.ones((), np.float32)
