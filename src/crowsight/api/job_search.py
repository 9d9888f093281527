"""The long part of a prediction job: each input that the journal lacks is searched, drawn and recorded."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.core.errors import CrowsightError
from crowsight.core.progress import Progress, log
from crowsight.core.threads import map_ahead
from crowsight.images.read import image_size
from crowsight.inference.jobs.journal import Journal
from crowsight.inference.jobs.prediction import Prediction
from crowsight.inference.jobs.sources import Input
from crowsight.inference.jobs.stream import Predictor
from crowsight.inference.jobs.window_store import WindowStore
from crowsight.reports.pictures import Pictures

_MOST_RASTERS_MEASURED = 1000


class Search:
    """An input is recorded last, after its picture, so whatever the journal holds is complete."""

    def __init__(
        self, predictor: Predictor, inputs: Sequence[Input], journal: Journal, pictures: Pictures | None
    ) -> None:
        self._predictor, self._inputs, self._journal, self._pictures = predictor, inputs, journal, pictures
        self._is_done = np.fromiter(
            (bool(own and not own.error) for own in map(journal.get, range(len(inputs)))), np.bool_
        )
        in_pixels = len(inputs) <= _MOST_RASTERS_MEASURED and all(predictor.kind(each) == "raster" for each in inputs)
        self._work = np.fromiter((_work(each, in_pixels) for each in inputs), float, len(inputs))
        unit = "megapixels" if in_pixels else "images"
        self._progress = Progress("Detecting", self._work.sum(), unit, self._work[self._is_done].sum())

    def run(self) -> None:
        if self._journal.is_resumed:
            log.info("Resuming: %s of %s file(s) are done.", f"{self._is_done.sum():,}", f"{len(self._inputs):,}")
        waiting = ((index, each) for index, each in enumerate(self._inputs) if not self._is_done[index])
        with self._progress:
            for kind, group in groupby(waiting, lambda numbered: self._predictor.kind(numbered[1])):
                if kind == "photo":
                    self._photos(group)
                    continue
                for index, source in group:
                    self._record(index, (self._video if kind == "video" else self._raster)(index, source))

    def _photos(self, numbered: Iterable[tuple[int, Input]]) -> None:
        results = self._predictor.photos(numbered)
        for index, prediction in map_ahead(self._drawn, results) if self._pictures else results:
            self._record(index, prediction)
            self._progress.advance()

    def _drawn(self, result: tuple[int, Prediction]) -> tuple[int, Prediction]:
        index, prediction = result
        if self._pictures and prediction.found is not None:
            self._pictures.photo(self._inputs[index], prediction.found)
        return result

    def _video(self, index: int, video: Input) -> Prediction:
        done, ending = sum(1 for _ in self._journal.frames(index)), Prediction(video.name)
        self._progress.skip(done)
        for prediction in self._predictor.video(video, done):
            if prediction.frame is None:
                ending = prediction
            else:
                self._journal.put(index, prediction, prediction.frame)
                self._progress.advance()
        if self._pictures and self._journal.get(index, 0):
            log.info("Drawing %s.", video.name)
            self._pictures.video(video, self._journal.frames(index))
        return ending

    def _raster(self, index: int, raster: Input) -> Prediction:
        store = _JournalledWindows(self._journal, index, raster.name, self._progress, self._work[index])
        prediction = self._predictor.raster(raster, store)
        if self._pictures and prediction.found is not None:
            self._pictures.raster(raster, prediction.found)
        return prediction

    def _record(self, index: int, prediction: Prediction) -> None:
        if prediction.error:
            log.warning("%s", prediction.error)
        self._journal.put(index, prediction)


@dataclass
class _JournalledWindows(WindowStore):
    journal: Journal
    raster: int
    name: str
    progress: Progress
    work: float

    def recall(self, index: int, count: int) -> Boxes | None:
        if (window := self.journal.get(self.raster, index)) is None:
            return None
        self.progress.skip(self.work / count)
        return window.found

    def keep(self, index: int, count: int, boxes: Boxes) -> None:
        if count > 1:
            self.journal.put(self.raster, Prediction(f"{self.name}, window {index}", found=boxes), index)
        self.progress.advance(self.work / count)


def _work(source: Input, in_pixels: bool) -> float:
    """Megapixels, or else images, of which a video has many."""
    try:
        if source.is_video:
            from crowsight.images.video import frame_count

            return frame_count(source.path)
        return math.prod(image_size(source.path)) / 1e6 if in_pixels else 1
    except CrowsightError:
        return 0  # Its turn will come, and report what is wrong.
