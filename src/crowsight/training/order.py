"""The order of an epoch: well mixed, in batches of one shape, with each frame decoded once."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from crowsight.core.geometry import round_up
from crowsight.tiling.plan import Plan, heaviest_objects, make_grid, resized_sides

_LARGEST_BOOST = 10


class BatchOrder(NamedTuple):
    """What goes into one batch."""

    samples: list[int]
    width: int
    height: int
    seed: tuple[int, ...] = ()

    @property
    def pixels(self) -> int:
        return len(self.samples) * self.width * self.height


def canvas_sides(plan: Plan, divisor: int) -> np.ndarray:
    """Each sample's size once padded for the network."""
    sides = plan.sides
    if plan.settings.letterbox:
        sides = np.where(plan.is_tile[:, None], sides, sides.max(axis=1, keepdims=True))
    # Batch normalisation needs more than one value a channel, also from a batch of one.
    return np.maximum(round_up(sides, divisor), 2 * divisor)


def shuffle(plan: Plan, samples: np.ndarray, memory_bytes: float, rng: np.random.Generator) -> np.ndarray:
    """Mix the samples as far as the memory allows.

    Frames queue in random order, and each sample lands somewhere in a stretch behind its frame's place. A stretch of
    under half the memory means that a cache which drops the least recently used frame never drops one too early.
    """
    frame_bytes = resized_sides(plan.dataset, plan.settings).prod(axis=1) * len(plan.bands.order)
    if frame_bytes.sum() <= memory_bytes:
        return rng.permutation(samples)
    queue = rng.permutation(len(frame_bytes))
    place = np.empty(len(queue))
    place[queue] = np.cumsum(frame_bytes[queue])
    return samples[np.argsort(place[plan.frame_index[samples]] + rng.uniform(0, 0.45 * memory_bytes, len(samples)))]


def make_batches(samples: np.ndarray, sides: np.ndarray, batch_pixels: int) -> list[BatchOrder]:
    """Group samples by shape, so that none is padded to its neighbour's size and all batches cost about the same."""
    batches, waiting = [], defaultdict[tuple[int, int], list[int]](list)
    for sample, (width, height) in zip(samples.tolist(), sides[samples].tolist(), strict=True):
        group = waiting[width, height]
        group.append(sample)
        if (len(group) + 0.5) * width * height > batch_pixels:
            batches.append(BatchOrder(waiting.pop((width, height)), width, height))
    return batches + [BatchOrder(group, *shape) for shape, group in waiting.items()]


def deal(batches: list[BatchOrder], ranks: int, accumulate: int) -> list[list[BatchOrder]]:
    """Give each rank as many batches, in one stretch so that it decodes its own frames. The first ones fill the gap."""
    each = round_up(len(batches), ranks * accumulate) // ranks
    return [[batches[(rank * each + place) % len(batches)] for place in range(each)] for rank in range(ranks)]


def repeat_factors(plan: Plan) -> np.ndarray:
    """How often an epoch draws each sample: by the root of the scarcity of its rarest class, and once on average."""
    dataset, settings = plan.dataset, plan.settings
    objects = dataset.select_boxes(dataset.boxes.is_object)
    counts = np.bincount(objects.boxes.labels, minlength=len(dataset.names))
    boosts = np.minimum(np.sqrt(counts.max() / np.maximum(counts, 1)), _LARGEST_BOOST)
    if settings.strategy in ("crow", "tiles"):
        grid = make_grid(resized_sides(dataset, settings), settings)
        weights = heaviest_objects(dataset, grid, settings.min_visibility, boosts)
        weights = weights[weights > 0] if settings.strategy == "crow" else np.maximum(weights, 1)
    else:
        by_frame = np.ones(len(dataset))
        np.maximum.at(by_frame, objects.frame_index, boosts[objects.boxes.labels])
        weights = by_frame[plan.frame_index]
    return weights * len(weights) / max(weights.sum(), 1)
