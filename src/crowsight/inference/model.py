"""From an image to its boxes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.core.card import ModelCard
from crowsight.core.dataset import Dataset, Frame
from crowsight.core.errors import CrowsightError
from crowsight.core.geometry import area
from crowsight.core.progress import track
from crowsight.core.threads import map_ahead
from crowsight.images.pixels import Pixels, resize, scaled_size
from crowsight.images.read import read_frame, read_image
from crowsight.inference.network import Network, padded_batch
from crowsight.inference.settings import EVALUATION_SCORE, InferenceSettings
from crowsight.tiling.cut import scale_boxes

Reader = Callable[[Any], Pixels]


class _Input(NamedTuple):
    pixels: Pixels
    """At the scale that the network works at."""
    size: tuple[int, int]
    """Width and height of the original."""


class Model:
    """A trained detector, ready to use. `crowsight.load_model` makes one."""

    def __init__(self, card: ModelCard, network: Network, settings: InferenceSettings) -> None:
        self.card, self.network, self.settings = card, network, settings
        self._resize = card.resize
        if settings.max_side:
            self._resize = type(card.resize)(settings.max_side, card.resize.letterbox, card.resize.scale)

    def __repr__(self) -> str:
        return f"Model({self.card.architecture}, {self.network.description}, names={self.names})"

    @property
    def names(self) -> tuple[str, ...]:
        return self.card.names

    def predict(self, image: Any, min_score: float | None = None) -> Boxes:
        """The objects in a file, a PIL image or an RGB array, best first. The default threshold is the model's."""
        return self._detect([self._prepare(self._read(image))], self._threshold(min_score))[0]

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
        threshold = self._threshold(min_score)

        def prepare(image: Any) -> _Input | CrowsightError:
            try:
                return self._prepare((read or self._read)(image))
            except CrowsightError as error:
                return error

        batch: list[_Input] = []
        for item in map_ahead(prepare, images):
            # Only frames of one size share a batch: other padding would change what is found at their edges.
            if batch and (isinstance(item, CrowsightError) or item.pixels.array.shape != batch[0].pixels.array.shape):
                yield from self._detect(batch, threshold)
                batch = []
            if isinstance(item, CrowsightError):
                yield item
                continue
            batch.append(item)
            if (len(batch) + 1) * _pixel_count(item.pixels.array) > self.network.batch_pixels:
                yield from self._detect(batch, threshold)
                batch = []
        if batch:
            yield from self._detect(batch, threshold)

    def detect(self, dataset: Dataset, min_score: float = EVALUATION_SCORE) -> Dataset:
        """The dataset's frames with what the model finds in them, in the model's class names."""
        found = track(self.predict_many(dataset.frames, min_score), "Detecting", len(dataset))
        results = Dataset.from_frames(zip(dataset.frames, found, strict=True), self.names)
        return replace(results, category_ids=self.card.category_ids)

    def _threshold(self, min_score: float | None) -> float:
        if min_score is not None and not 0 <= min_score <= 1:
            raise CrowsightError(f"--min-score is {min_score}; it must be between 0 and 1.")
        return self.card.score_threshold if min_score is None else min_score

    def _read(self, image: Any) -> Pixels:
        if isinstance(image, np.ndarray):
            return Pixels(image)
        return read_frame(image, self.card.bands) if isinstance(image, Frame) else read_image(image, self.card.bands)

    def _prepare(self, pixels: Pixels) -> _Input:
        height, width = pixels.array.shape[:2]
        return _Input(resize(pixels, *scaled_size(width, height, self._resize.factor(width, height))), (width, height))

    def _detect(self, inputs: Sequence[_Input], min_score: float) -> list[Boxes]:
        found = self._single_pass([each.pixels.array for each in inputs], min_score)
        return [_in_original(boxes, each) for boxes, each in zip(found, inputs, strict=True)]

    def _single_pass(self, arrays: Sequence[np.ndarray], min_score: float) -> list[Boxes]:
        square = self._resize.max_side if self._resize.letterbox else None
        rows = self.network(padded_batch(arrays, self.network.size_divisor, square or 0), min_score)
        return [self._to_boxes(rows[rows[:, 6] == index], array) for index, array in enumerate(arrays)]

    def _to_boxes(self, rows: np.ndarray, array: np.ndarray) -> Boxes:
        height, width = array.shape[:2]
        xyxy = np.clip(rows[:, :4], 0, np.float32([width, height, width, height]))
        boxes = Boxes(xyxy, rows[:, 5], rows[:, 4], names=self.names)[area(xyxy) > 0]
        if self.network.nms_iou is None:
            return boxes
        from crowsight.tiling.merge import nms

        return nms(boxes, self.network.nms_iou)


def _pixel_count(array: np.ndarray) -> int:
    return array.shape[0] * array.shape[1]


def _in_original(boxes: Boxes, source: _Input) -> Boxes:
    """The boxes outside any mask, best first, in pixels of the original image."""
    array, valid = source.pixels
    sides = np.array(array.shape[1::-1])
    if valid is not None:
        x, y = np.minimum((boxes.xyxy[:, :2] + boxes.xyxy[:, 2:]) / 2, sides - 1).astype(int).T
        boxes = boxes[valid[y, x]]
    boxes = boxes[np.argsort(-boxes.scores, kind="stable")]
    return boxes.replace(xyxy=scale_boxes(boxes.xyxy, sides, np.array(source.size)))
