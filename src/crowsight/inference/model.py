"""From an image to its boxes."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import msgspec
import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.core.card import ModelCard, Resize
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import area, centres_of
from crowsight.core.progress import track
from crowsight.core.threads import map_ahead
from crowsight.images.header import is_windowed
from crowsight.images.pixels import Pixels, resize, scaled_size
from crowsight.images.read import ImageSource, frame_path, read_frame, read_image
from crowsight.inference.network import Network, padded_batch
from crowsight.inference.settings import InferenceSettings, score_threshold
from crowsight.inference.skipping import Skipper
from crowsight.inference.tiled import detect_tiled
from crowsight.inference.voting import LEAST_VOTER, vote
from crowsight.tiling.cut import scale_boxes
from crowsight.tiling.merge import WEAKEST_SHARE, nms
from crowsight.tiling.resolution import find_rasters

Reader = Callable[[Any], Pixels]
_WINDOW_OVERLAP = 0.125
_TILE_BATCH_PIXELS = 1 << 21
"""Even on a CPU, a few small tiles at once keep the cores busier than one does."""


class _Input(NamedTuple):
    pixels: Pixels
    """At the scale that the network works at."""
    size: tuple[int, int]
    """Width and height of the original."""


_Batch = list[_Input] | CrowsightError


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained detector, ready to use. `crowsight.load_model` makes one."""

    least_score: ClassVar[float] = 0.01
    """The threshold for scoring a model: low enough that AP no longer depends on it."""

    card: ModelCard
    network: Network
    settings: InferenceSettings
    skipper: Skipper | None = None
    path: Path | None = None
    """The file that it was loaded from."""
    lanes: int = 1
    """How many frames share the cores with the one that this copy of the model is searching, itself included."""

    def __repr__(self) -> str:
        return f"Model({self.description}, names={self.names})"

    @property
    def description(self) -> str:
        """What runs, in words for the user."""
        mode = ", tiled" if self._is_tiled else ", skipping background" if self.skipper else ""
        return f"{self.card.architecture}, {self.network.description}{mode}"

    @property
    def names(self) -> tuple[str, ...]:
        return self.card.names

    @property
    def resize(self) -> Resize:
        """How frames are scaled: as in training, unless the settings say otherwise."""
        rule = self.card.resize.with_max_side(self.settings.max_side)
        return Resize(max(rule.stretch), letterbox=True) if rule.stretch and self._is_tiled else rule

    def score_before_merging(self, min_score: float) -> float:
        """The threshold for tiles and windows that leaves `min_score` only filtering what is merged from them."""
        return min(min_score, max(self.least_score, WEAKEST_SHARE * min_score))

    def with_resize(self, rule: Resize) -> Self:
        """The same network under another rule; `Resize()` takes pixels as they are."""
        card = msgspec.structs.replace(self.card, resize=rule)
        return replace(self, card=card, settings=replace(self.settings, max_side=None))

    def predict(self, image: ImageSource, min_score: float | None = None) -> Boxes:
        """The objects in a file, a PIL image or an RGB array, best first. The default threshold is the model's."""
        threshold = score_threshold(self.card, min_score)
        if isinstance(image, str | Path) and is_windowed(Path(image)):
            from crowsight.inference.raster import detect_raster  # GDAL is optional, and slow to import.

            return detect_raster(self, Path(image), threshold)
        return self._detect([self._prepare(self._read(image))], threshold)[0]

    def predict_many(
        self, images: Iterable[Any], min_score: float | None = None, read: Reader | None = None
    ) -> Iterator[Boxes]:
        """Each image's objects, in order and in flat memory. Other threads `read` ahead while the network runs."""
        for result in self.try_many(images, min_score, read):
            if isinstance(result, CrowsightError):
                raise result
            yield result

    def try_many(
        self, images: Iterable[Any], min_score: float | None = None, read: Reader | None = None
    ) -> Iterator[Boxes | CrowsightError]:
        """Like `predict_many`, but an image that cannot be read yields its error, and the rest go on."""
        threshold = score_threshold(self.card, min_score)

        def prepare(image: Any) -> _Input | CrowsightError:
            try:
                return self._prepare((read or self._read)(image))
            except CrowsightError as error:
                return error

        batches = _batches(map_ahead(prepare, images), self.network.batch_pixels)
        for lanes, group in groupby(_with_lanes(batches, self.network), itemgetter(0)):
            detect = partial(replace(self, lanes=lanes)._outcomes, min_score=threshold)
            run: Callable[..., Iterator[Any]] = partial(map_ahead, threads=lanes) if lanes > 1 else map
            yield from chain.from_iterable(run(detect, (batch for _, batch in group)))

    def detect(self, dataset: Dataset, min_score: float | None = None) -> Dataset:
        """The dataset's frames with what the model finds, in its own class names, from `least_score` up."""
        min_score = self.least_score if min_score is None else min_score
        rasters = find_rasters(dataset)
        photos = self.predict_many((frame for i, frame in enumerate(dataset.frames) if i not in rasters), min_score)
        found = (self._in_raster(f, min_score) if i in rasters else next(photos) for i, f in enumerate(dataset.frames))
        results = zip(dataset.frames, track(found, "Detecting", len(dataset)), strict=True)
        return Dataset.from_frames(results, self.names, category_ids=self.card.category_ids)

    def scaled(self, frame: Frame) -> tuple[np.ndarray, tuple[int, int]]:
        """A whole frame at the scale that the network works at, and its original width and height."""
        pixels, size = self._scaled(self._read(frame))
        return pixels.array, size

    @property
    def _is_tiled(self) -> bool:
        return self.settings.tiled or self.settings.grid is not None

    def _in_raster(self, frame: Frame, min_score: float) -> Boxes:
        from crowsight.inference.raster import detect_raster  # GDAL is optional, and slow to import.

        return detect_raster(self, frame_path(frame), min_score, needed=frame.labelled_area)

    def _read(self, image: ImageSource | Frame) -> Pixels:
        return read_frame(image, self.card.bands) if isinstance(image, Frame) else read_image(image, self.card.bands)

    def _prepare(self, pixels: Pixels) -> _Input:
        if self._is_tiled and self.resize.letterbox:  # A network with a fixed input gets each tile fitted to it.
            return _Input(pixels, _size(pixels.array))
        return self._scaled(pixels)

    def _scaled(self, pixels: Pixels) -> _Input:
        size = _size(pixels.array)
        if stretch := self.resize.stretch:
            return _Input(resize(pixels, *stretch, average=False), size)
        return _Input(resize(pixels, *scaled_size(*size, self.resize.factor(*size))), size)

    def _outcomes(self, batch: _Batch, min_score: float) -> Sequence[Boxes | CrowsightError]:
        return [batch] if isinstance(batch, CrowsightError) else self._detect(batch, min_score)

    def _detect(self, inputs: Sequence[_Input], min_score: float) -> list[Boxes]:
        arrays = [each.pixels.array for each in inputs]
        if self._is_tiled or math.prod(_size(arrays[0])) > self.network.max_pixels:
            found = [self._in_tiles(array, min_score) for array in arrays]
        else:
            found = self._skipping(arrays, min_score)
        return [_in_original(boxes, each) for boxes, each in zip(found, inputs, strict=True)]

    def _in_tiles(self, array: np.ndarray, min_score: float) -> Boxes:
        """Through the tiles that were asked for, or else through the largest windows that fit in memory."""
        low_score = self.score_before_merging(min_score)

        def detect(tiles: list[np.ndarray]) -> list[Boxes]:
            if not self._is_tiled:
                return [self._skipping([tile], low_score)[0] for tile in tiles]
            fit = self.resize.letterbox
            inputs = [self._scaled(Pixels(tile)) if fit else _Input(Pixels(tile), _size(tile)) for tile in tiles]
            found = self._single_pass([each.pixels.array for each in inputs], low_score)
            return [_in_original(boxes, each) for boxes, each in zip(found, inputs, strict=True)]

        side, overlap = math.isqrt(self.network.max_pixels), _WINDOW_OVERLAP
        if self._is_tiled:
            side, overlap = min(self.settings.tile_size, side), self.settings.overlap
        few = 1 if self.settings.grid else int(np.clip(_TILE_BATCH_PIXELS // side**2, 1, 8))
        count = max(self.network.batch_pixels // side**2, few)
        merged = detect_tiled(
            array,
            detect,
            tile_size=side,
            overlap=overlap,
            grid=self.settings.grid,
            batch_size=count,
            min_score=min_score,
        )
        return merged.replace(names=self.names)

    def _skipping(self, arrays: Sequence[np.ndarray], min_score: float) -> list[Boxes]:
        if self.skipper is None:
            return self._single_pass(arrays, min_score)
        (array,) = arrays
        regions = self.skipper.regions(array, self.network.traits.size_divisor, self.lanes)
        if regions is None:
            return self._single_pass(arrays, min_score)
        if not regions.pixels:
            return [Boxes(names=self.names)]
        return [self._to_boxes(regions.to_frame(self._run(regions.canvas(array)[None], min_score)), array, min_score)]

    def _single_pass(self, arrays: Sequence[np.ndarray], min_score: float) -> list[Boxes]:
        square = self.resize.max_side if self.resize.letterbox else None
        rows = self._run(padded_batch(arrays, self.network.traits.size_divisor, square or 0), min_score)
        # The images have one size. With classes of their own, they can all be suppressed in one go.
        rows[:, 5] += rows[:, 6] * len(self.names)
        boxes = self._to_boxes(rows, arrays[0], min_score)
        images, boxes.labels = np.divmod(boxes.labels, len(self.names))
        return [boxes[images == index] for index in range(len(arrays))]

    def _run(self, images: np.ndarray, min_score: float) -> np.ndarray:
        least = min_score if self.network.traits.vote_iou is None else min(min_score, LEAST_VOTER)
        return self.network(images, least, self.lanes)

    def _to_boxes(self, rows: np.ndarray, array: np.ndarray, min_score: float) -> Boxes:
        xyxy = np.clip(rows[:, :4], 0, np.array(_size(array) * 2, np.float32))
        candidates = Boxes(xyxy, rows[:, 5], rows[:, 4], names=self.names)[area(xyxy) > 0]
        boxes = candidates[candidates.scores >= min_score]
        if self.network.traits.nms_iou is not None:
            boxes = nms(boxes, self.network.traits.nms_iou)
        return boxes if self.network.traits.vote_iou is None else vote(boxes, candidates, self.network.traits.vote_iou)


def _size(array: np.ndarray) -> tuple[int, int]:
    return array.shape[1], array.shape[0]


def _batches(items: Iterable[_Input | CrowsightError], pixels: int) -> Iterator[_Batch]:
    """Group neighbours of one size: padding to another would change what is found at a frame's edges."""
    batch: list[_Input] = []
    for item in items:
        if batch and (isinstance(item, CrowsightError) or item.pixels.array.shape != batch[0].pixels.array.shape):
            yield batch
            batch = []
        if isinstance(item, CrowsightError):
            yield item
            continue
        batch.append(item)
        if (len(batch) + 1) * math.prod(_size(item.pixels.array)) > pixels:
            yield batch
            batch = []
    if batch:
        yield batch


def _with_lanes(batches: Iterator[_Batch], network: Network) -> Iterator[tuple[int, _Batch]]:
    """How many frames to run side by side. Together they take no more memory than the largest single pass.

    Each count costs a compilation, so it only ever falls, and by halves.
    """
    first = deque(islice(batches, network.most_lanes))
    lanes = network.most_lanes if len(first) == network.most_lanes else 1  # A short stream would leave lanes idle.
    for batch in chain((first.popleft() for _ in range(len(first))), batches):
        pixels = 0 if isinstance(batch, CrowsightError) else math.prod(_size(batch[0].pixels.array))
        while lanes > 1 and lanes * pixels > network.max_pixels:
            lanes //= 2
        yield lanes, batch


def _in_original(boxes: Boxes, source: _Input) -> Boxes:
    """The boxes outside any mask, best first, in pixels of the original image."""
    array, valid = source.pixels
    sides = np.array(_size(array))
    if valid is not None:
        x, y = np.minimum(centres_of(boxes.xyxy), sides - 1).astype(int).T
        boxes = boxes[valid[y, x]]
    boxes = boxes[np.argsort(-boxes.scores, kind="stable")]
    return boxes.replace(xyxy=scale_boxes(boxes.xyxy, sides, np.array(source.size)))
