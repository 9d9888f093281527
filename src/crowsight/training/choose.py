"""Settings that the user left open, chosen from the labels, the model and the machine."""

import copy
import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from crowsight.core.dataset import Dataset
from crowsight.core.settings import make_settings
from crowsight.core.threads import core_count
from crowsight.models.detector import Detector
from crowsight.tiling.defaults import choose_tiling
from crowsight.tiling.plan import make_plan
from crowsight.training.settings import BUDGETS, TrainSettings, recipe_settings
from crowsight.training.team import Team

_PASSES = 100
_MINUTES = (2, 120)
_CPU_BATCH_PIXELS = 16 * 160**2
_GPU_BATCH_PIXELS = 128 * 160**2
_STEPS_AN_EPOCH = 50
_SMALLEST_TILE = 256
"""For a family that names none: most have a wide view and coarse strides."""


def with_recipe(flags: Mapping[str, Any], model: str | None) -> dict[str, Any]:
    """The user's flags over their recipe. `model` is the architecture of `--init`, if there is one."""
    values = recipe_settings(flags.get("recipe"), model or flags.get("model", ""))
    if flags.keys() & set(BUDGETS):
        values.pop("epochs", None)
    return values | dict(flags) | ({"model": model} if model else {})


def choose_settings(
    train: Dataset, given: Mapping[str, Any], detector: Detector, bands: int, team: Team
) -> tuple[TrainSettings, list[str]]:
    """Complete the settings, with a reason for each choice."""
    family = dict(detector.training_defaults)
    tiling, reasons = choose_tiling(train, given, smallest_tile=family.pop("tile_size", _SMALLEST_TILE))
    has_chosen_tiles = tiling.strategy in ("crow", "tiles") and not given.keys() & {"tile_size", "grid"}
    values = family | asdict(tiling) | {"large_tiles": has_chosen_tiles} | dict(given)
    pixels = int(make_plan(train, tiling).sides.prod(axis=1).sum())

    if "batch_size" not in given:
        wanted = _CPU_BATCH_PIXELS
        if team.device.type != "cpu":
            wanted = int(np.clip(pixels / team.size / _STEPS_AN_EPOCH, _CPU_BATCH_PIXELS, _GPU_BATCH_PIXELS))
        values["batch_size"] = max(round(wanted / tiling.tile_size**2), 2)
        reasons.append(f"batches of {values['batch_size']}: enough to keep the {team.device.type.upper()} busy")
    if team.device.type == "cuda" and "accumulate" not in given:
        needed = values["batch_size"] * tiling.tile_size**2 * _share_of_gpu_memory_a_pixel(detector, bands, team)
        if (parts := math.ceil(team.highest(needed)[0])) > 1:
            values |= {"batch_size": max(values["batch_size"] // parts, 1), "accumulate": parts}
            reasons.append(f"each step in {parts} batches of {values['batch_size']}: one would not fit the GPU")

    if not given.keys() & set(BUDGETS):
        megapixels_a_second = 6 * core_count() if team.device.type == "cpu" else 50 * team.size
        values["minutes"] = float(np.clip(round(_PASSES * pixels / 1e6 / megapixels_a_second / 60), *_MINUTES))
        reasons.append(
            f"{values['minutes']:g} minutes: time for about {_PASSES} passes of the default model on this machine, "
            f"kept between {_MINUTES[0]} and {_MINUTES[1]}; --minutes sets it"
        )
    return make_settings(TrainSettings, values), reasons


def _share_of_gpu_memory_a_pixel(detector: Detector, bands: int, team: Team) -> float:
    """From one trial pass in float32, which leaves room for the loss and for what half precision does not save."""
    trial, side = copy.deepcopy(detector).to(team.device), 256
    before = torch.cuda.memory_allocated(team.device)
    outputs = trial(torch.zeros(2, bands, side, side, device=team.device))
    activations = torch.cuda.memory_allocated(team.device) - before
    del outputs
    optimizer_state = 5 * sum(parameter.nbytes for parameter in trial.parameters())
    free = max(0.85 * torch.cuda.mem_get_info(team.device)[0] - optimizer_state, activations)
    return activations / (2 * side**2) / free
