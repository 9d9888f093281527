"""Scoring a detector on whole frames while it trains, shared between the ranks."""

from dataclasses import replace

import numpy as np
import torch

from crowsight.core.card import ModelCard
from crowsight.core.dataset import Dataset
from crowsight.inference.load import live_model
from crowsight.tiling.plan import make_plan, resized_sides
from crowsight.training.learner import Learner
from crowsight.training.loader import Loader
from crowsight.training.settings import TrainSettings
from crowsight.training.team import Team


def detect_together(dataset: Dataset, learner: Learner, card: ModelCard, team: Team) -> Dataset:
    """Each rank runs its share of the frames, and all get every result."""
    share = dataset.select(np.array_split(np.arange(len(dataset)), team.size)[team.rank])
    model = live_model(learner.averaged, card, team.device)
    found = model.predict_many(share.frames, model.least_score)
    boxes = [frame_boxes for part in team.gather(list(found)) for frame_boxes in part]
    return Dataset.from_frames(zip(dataset.frames, boxes, strict=True), dataset.names)


class Validation:
    """The validation frames, in a seeded order, so that a short run can afford the first few."""

    def __init__(self, val: Dataset, settings: TrainSettings, card: ModelCard) -> None:
        order = np.random.default_rng(settings.seed).permutation(len(val))
        first_with_objects = np.isin(order, val.frame_index[val.boxes.is_object]).argmax()
        self.dataset, self._order = val, np.roll(order, -first_with_objects)
        self._pixels = np.cumsum(resized_sides(val, settings).prod(axis=1)[self._order])
        self._settings, self._card = settings, card

    def frames_within(self, pixels: float) -> int:
        return max(int(np.searchsorted(self._pixels, pixels, side="right")), 1)

    def pixels(self, frames: int) -> int:
        return int(self._pixels[frames - 1])

    def first(self, frames: int) -> Dataset:
        return self.dataset.select(np.sort(self._order[:frames]))

    @torch.no_grad()
    def loss(self, frames: int, learner: Learner, team: Team) -> float:
        """The mean loss on whole frames."""
        plain = replace(
            self._settings, strategy="frames", augment="none", mosaic=False, balance_classes=False, memory=0
        )
        loader = Loader(make_plan(self.first(frames), plain, self._card.bands), plain, learner.detector.size_divisor)
        batches = loader.stream(loader.epoch(0)[team.rank :: team.size], team.loading_threads)
        learner.averaged.eval()
        losses = [float(sum(learner.losses(learner.averaged, batch).values())) for batch in batches]
        learner.detector.train()
        return float(np.mean(np.concatenate(team.gather(losses))))
