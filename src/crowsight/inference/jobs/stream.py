"""A stream of predictions from each kind of input. An unreadable input yields its error, and the rest go on."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal, TypeVar

import numpy as np
from PIL import Image

from crowsight.core.boxes import Boxes
from crowsight.core.errors import CrowsightError
from crowsight.formats.tree import suffix_of
from crowsight.images.capture import read_capture
from crowsight.images.header import is_raster, is_windowed, open_photo, orientation
from crowsight.images.read import image_size
from crowsight.inference.jobs.prediction import Prediction
from crowsight.inference.jobs.settings import RasterSettings
from crowsight.inference.jobs.sources import Input, printable
from crowsight.inference.jobs.window_store import WindowStore
from crowsight.inference.model import Model

T = TypeVar("T")
Item = Input | np.ndarray | Image.Image


@dataclass(frozen=True)
class Predictor:
    model: Model
    min_score: float
    rasters: RasterSettings = field(default_factory=RasterSettings)
    on_map: bool = False
    """Whether results go on a map, so that even a JPEG is a raster, placed by its world file."""

    def stream(self, items: Iterable[Item]) -> Iterator[Prediction]:
        for kind, group in groupby(enumerate(items), lambda numbered: self.kind(numbered[1])):
            if kind == "photo":
                yield from (prediction for _, prediction in self.photos(group))
                continue
            for _, item in group:
                assert isinstance(item, Input)
                yield from self.video(item) if kind == "video" else [self.raster(item)]

    def kind(self, item: Item) -> Literal["photo", "video", "raster"]:
        if not isinstance(item, Input):
            return "photo"
        if item.is_video:
            return "video"
        if self.on_map or self.rasters != RasterSettings():
            return "raster"
        try:
            return "raster" if suffix_of(item.file) not in (".jpg", ".jpeg") and is_windowed(item.path) else "photo"
        except CrowsightError:
            return "photo"  # Reading it reports what is wrong.

    def photos(self, numbered: Iterable[tuple[int, Item]]) -> Iterator[tuple[int, Prediction]]:
        for (number, item), found in self._paired(numbered, lambda pair: getattr(pair[1], "path", pair[1])):
            name, path = (item.name, item.path) if isinstance(item, Input) else (str(number), None)
            if isinstance(found, CrowsightError):
                yield number, _failure(item, found) if isinstance(item, Input) else Prediction(name, error=str(found))
            elif isinstance(item, Input):
                yield number, Prediction(name, path, found, *image_size(item.path), read_capture(item.path))
            else:
                yield number, Prediction(name, path, found, *_size_in_memory(item))

    def video(self, video: Input, first: int = 0) -> Iterator[Prediction]:
        from crowsight.images.video import VideoFrame, read_video

        errors = []

        def sound_frames() -> Iterator[VideoFrame]:
            try:
                yield from read_video(video.path, first)
            except CrowsightError as error:  # Raised here, it would take the frames still in flight with it.
                errors.append(error)

        for (number, seconds, rgb), found in self._paired(sound_frames(), lambda frame: frame.rgb):
            if isinstance(found, CrowsightError):
                errors.append(CrowsightError(f"Frame {number} of {video.path}: {found}"))
                break
            yield Prediction(video.name, video.path, found, *_size_in_memory(rgb), frame=number, seconds=seconds)
        if errors:
            yield _failure(video, errors[-1])

    def raster(self, raster: Input, store: WindowStore | None = None) -> Prediction:
        from crowsight.inference.raster import detect_raster

        try:
            if not is_raster(raster.path):
                with open_photo(raster.path) as image:
                    if orientation(image) != 1:
                        raise CrowsightError(f"{raster.path} is a photo turned by its EXIF orientation, not a raster.")
            found = detect_raster(self.model, raster.path, self.min_score, self.rasters, store)
            return Prediction(raster.name, raster.path, found, *image_size(raster.path))
        except CrowsightError as error:
            return _failure(raster, error)

    def _paired(self, items: Iterable[T], image: Callable[[T], Any]) -> Iterator[tuple[T, Boxes | CrowsightError]]:
        # `itertools.tee` would hold on to dozens of decoded frames.
        in_flight: deque[T] = deque()

        def images() -> Iterator[Any]:
            for item in items:
                in_flight.append(item)
                yield image(item)

        for found in self.model.try_many(images(), self.min_score):
            yield in_flight.popleft(), found


def _failure(source: Input, error: CrowsightError) -> Prediction:
    return Prediction(source.name, source.path, error=printable(str(error)))


def _size_in_memory(image: np.ndarray | Image.Image) -> tuple[int, int]:
    if isinstance(image, np.ndarray):
        return image.shape[1], image.shape[0]
    return (image.height, image.width) if orientation(image) > 4 else image.size
