"""From a dataset and a user's flags to a trainer that is ready to run."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path
from platform import python_version
from typing import Any

import msgspec
import torch

from crowsight.core.card import ModelCard
from crowsight.core.dataset import Dataset
from crowsight.core.errors import CrowsightError
from crowsight.core.model_file import read_arrays, read_record, rebuilding
from crowsight.core.progress import log
from crowsight.core.settings import flag_for, make_settings
from crowsight.images.bands import measure_bands, parse_bands
from crowsight.models.detector import Blueprint, Detector
from crowsight.models.registry import build
from crowsight.tiling.defaults import choose_tiling, object_sides
from crowsight.tiling.foreground import dataset_ratio, plan_ratio
from crowsight.tiling.plan import Plan, make_plan
from crowsight.training.allocator import keep_freed_memory
from crowsight.training.choose import choose_settings, with_recipe
from crowsight.training.data import TrainingData, prepare_data
from crowsight.training.extra_tiles import large_object_tiles, with_tiles
from crowsight.training.learner import Learner
from crowsight.training.loader import Loader
from crowsight.training.loop import Trainer
from crowsight.training.origin import Origin
from crowsight.training.run_folder import RunFolder, RunRecord
from crowsight.training.settings import TrainSettings
from crowsight.training.state import State
from crowsight.training.team import Team
from crowsight.training.validation import Validation

_RECORDED_PACKAGES = ("crowsight", "torch", "timm", "numpy", "opencv-python-headless", "openvino")
_OPTIONS = ("anchors", "loss")
"""The settings that a family reads from its blueprint."""


@contextmanager
def open_job(
    dataset: Dataset, folder: RunFolder, flags: Mapping[str, Any], resume: bool, started: float
) -> Iterator[Trainer]:
    """Check everything first, so that a mistake leaves the folder as it was. The folder is locked inside the block."""
    record = folder.read_record() if resume else None
    flags = (record.settings if record else {}) | dict(flags)
    if record:
        with rebuilding(folder.record):
            msgspec.convert(record.settings, TrainSettings)
    team = Team(flags.get("device", "auto"))
    if record:
        _check_same_settings(record, flags, team, folder.path)
    seed = flags.get("seed", TrainSettings.seed)
    data = prepare_data(dataset, seed, with_recipe(flags, None).get("max_side"))
    if record and record.fingerprint != data.fingerprint:
        raise CrowsightError(
            f"The images or labels differ from those that {folder.path} was started on ({record.data}). "
            f"Restore them, or start a new run with --init {folder.path}."
        )

    torch.manual_seed(seed)
    if record and folder.checkpoint.exists():
        settings, state = make_settings(TrainSettings, flags), read_record(folder.checkpoint, State)
        blueprint = Blueprint(len(state.card.names), len(state.card.bands.order), options=state.card.options)
        with rebuilding(folder.checkpoint):
            detector = build(state.card.architecture, blueprint)
        log.info("Resuming at %.0f%%, in epoch %d.", 100 * state.progress, state.epoch + 1)
    else:
        settings, state, detector = _begin(data, flags, team)
    plan = make_plan(data.train, settings, state.card.bands, seed)
    _describe(plan)
    if settings.large_tiles and (tiles := large_object_tiles(plan)):
        log.info("Adding %d larger tiles, round the objects that tiles of %d px cut.", len(tiles), settings.tile_size)
        plan = with_tiles(plan, tiles)
    if team.device.type == "cpu":
        keep_freed_memory()
    learner = Learner(detector, settings, team)

    with ExitStack() as stack:

        def claim() -> None:
            stack.enter_context(folder.lock())
            if not record:
                folder.start(_record(settings, flags.get("model", settings.model), data, team))

        team.follow_leader(claim)
        if state.steps:
            with rebuilding(folder.checkpoint):
                learner.restore(read_arrays(folder.checkpoint))
        loader = Loader(plan, settings, detector.size_divisor, pin_memory=team.device.type == "cuda")
        validation = Validation(data.val, settings, state.card)
        yield Trainer(settings, state, plan, loader, learner, validation, folder, team, started - state.seconds)


def _begin(data: TrainingData, flags: Mapping[str, Any], team: Team) -> tuple[TrainSettings, State, Detector]:
    origin = Origin(flags)
    given = with_recipe(flags, origin.name)
    asked = make_settings(TrainSettings, given)
    bands = measure_bands(data.train.frames, parse_bands(asked.bands) if asked.bands else None)
    blueprint = Blueprint(
        classes=len(data.train.names),
        bands=len(bands.order),
        pretrained=asked.pretrained,
        options={name: value for name in _OPTIONS if (value := getattr(asked, name)) != getattr(TrainSettings, name)},
        object_sides=object_sides(data.train, choose_tiling(data.train, {"frame_scale": 0} | given)[0]),
    )
    detector = origin.start(blueprint, data.train.names)
    settings, reasons = choose_settings(data.train, given, detector, blueprint.bands, team)
    for reason in reasons:
        log.info("Chose %s.", reason)
    card = ModelCard(
        architecture=settings.model,
        options=detector.options(),
        names=data.train.names,
        category_ids=tuple(data.train.category_ids),
        bands=bands,
        resize=settings.resize,
        metres_per_pixel=data.metres_per_pixel,
        # A model gets shared, and a path on this machine should not travel with it.
        recipe=asdict(settings) | {"init": settings.init and Path(settings.init).name},
    )
    return settings, State(card=card), detector


def _describe(plan: Plan) -> None:
    if not len(plan):
        raise CrowsightError(
            "No tile holds an object and whole frames are left out. Raise --tile-size or --frame-scale."
        )
    log.info(
        "Training on %d of %d tiles and %d whole frames. Foreground: %.2f%% of the frames, %.2f%% of these samples.",
        *(plan.is_tile.sum(), plan.grid_size, (~plan.is_tile).sum()),
        *(100 * dataset_ratio(plan.dataset), 100 * plan_ratio(plan)),
    )


def _record(settings: TrainSettings, model: str, data: TrainingData, team: Team) -> RunRecord:
    """`model` is as the user named it, so that the same command resumes: a `.cfg` is not its architecture's name."""
    versions = {name: found.version for name in _RECORDED_PACKAGES for found in distributions(name=name)}
    return RunRecord(
        settings=asdict(settings) | {"model": model},
        processes=team.size,
        data=str(data.train.source or "labels in memory"),
        fingerprint=data.fingerprint,
        held_out=data.held_out,
        versions={"python": python_version()} | versions,
    )


def _check_same_settings(record: RunRecord, flags: Mapping[str, Any], team: Team, folder: Path) -> None:
    stored = asdict(make_settings(TrainSettings, record.settings))
    changes = [
        f"{flag_for(name)} was {stored[name]} and is now {value}"
        for name, value in flags.items()
        if name != "device" and value != stored[name]
    ]
    if record.processes != team.size:
        changes.append(f"it ran in {record.processes} processes and now in {team.size}")
    if changes:
        raise CrowsightError(
            f"{folder} cannot resume with other settings: {'; '.join(changes)}. "
            f"Leave them as they were, or start a new run with --init {folder}."
        )
