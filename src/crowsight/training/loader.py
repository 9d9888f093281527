"""From a plan to batches of tensors. A batch depends only on its order and seed, so any run can be replayed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from crowsight.core.geometry import round_up
from crowsight.core.threads import map_ahead
from crowsight.images.pixels import resize
from crowsight.models.detector import Targets
from crowsight.tiling.plan import Plan
from crowsight.training.augment import augmentation_at, random_transforms, recolour
from crowsight.training.cache import FrameCache
from crowsight.training.mosaic import mosaic
from crowsight.training.order import BatchOrder, canvas_sides, make_batches, repeat_factors, shuffle
from crowsight.training.settings import TrainSettings
from crowsight.training.views import Views, cut_views


@dataclass(frozen=True)
class Batch:
    images: torch.Tensor  # (batch, height, width, channels) uint8
    targets: Targets

    def to(self, device: torch.device) -> tuple[torch.Tensor, Targets]:
        """The network's input, channels last, and its targets."""
        images = self.images.to(device, non_blocking=True).permute(0, 3, 1, 2).float()
        return images, Targets(*(tensor.to(device, non_blocking=True) for tensor in vars(self.targets).values()))


class Loader:
    """Cuts samples on threads, which share one cache of decoded frames and start alike on every system."""

    def __init__(self, plan: Plan, settings: TrainSettings, divisor: int, pin_memory: bool = False) -> None:
        self.plan = plan
        self._settings, self._divisor, self._pin_memory = settings, divisor, pin_memory
        self.cache = FrameCache(plan, settings.memory * 1e9)
        self._repeats = repeat_factors(plan) if settings.balance_classes else np.ones(0)

    def epoch(self, number: int) -> list[BatchOrder]:
        settings = self._settings
        rng = np.random.default_rng([settings.seed, number])
        # Whole frames and fed-back tiles come after the weighted samples, and are drawn once.
        repeats = np.pad(self._repeats, (0, len(self.plan) - len(self._repeats)), constant_values=1)
        samples = np.repeat(np.arange(len(self.plan)), (repeats + rng.random(len(repeats))).astype(int))
        sides = canvas_sides(self.plan, self._divisor)
        tile_side = round_up(settings.tile_size, self._divisor)
        batches = make_batches(
            shuffle(self.plan, samples, settings.memory * 1e9, rng), sides, settings.batch_size * tile_side**2
        )
        return [batch._replace(seed=(settings.seed, number, place + 1)) for place, batch in enumerate(batches)]

    def stream(self, orders: Iterable[BatchOrder], threads: int, progress: float = 0) -> Iterator[Batch]:
        return map_ahead(lambda order: self.load(order, progress), orders, threads, ahead=2 * threads + 2)

    def load(self, order: BatchOrder, progress: float = 0) -> Batch:
        views = self.views(order, progress)
        objects = views.boxes.is_object
        images = torch.from_numpy(views.pixels)
        targets = Targets(
            boxes=torch.from_numpy(views.boxes.xyxy[objects]),
            labels=torch.from_numpy(views.boxes.labels[objects].astype(np.int64)),
            images=torch.from_numpy(views.owners[objects]),
            unlabelled=torch.from_numpy(views.unlabelled()),
        )
        return Batch(images.pin_memory() if self._pin_memory else images, targets)

    def views(self, order: BatchOrder, progress: float = 0) -> Views:
        plan, settings, samples = self.plan, self._settings, np.array(order.samples)
        rng, augmentation = np.random.default_rng(order.seed), augmentation_at(settings.augment, progress)
        windows, frame_sides = plan.windows[samples], plan.frame_sides[samples]
        if settings.strategy == "random-crop":
            sides = windows[:, 2:] - windows[:, :2]
            origins = rng.integers(0, frame_sides - sides, endpoint=True)
            windows = np.hstack([origins, origins + sides])
        frames = (
            resize(self.cache[frame], *size)
            for frame, size in zip(plan.frame_index[samples].tolist(), frame_sides.tolist(), strict=True)
        )
        transforms = random_transforms(windows, frame_sides, augmentation, rng)
        views = cut_views(plan, samples, frames, transforms, order.width, order.height)
        recolour(views.pixels, augmentation, rng)
        return mosaic(views, settings.min_visibility, rng) if settings.mosaic else views
