"""A job's pictures: each photo, video or piece of a raster with its detections."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from crowsight.core.boxes import Boxes
from crowsight.core.errors import CrowsightError
from crowsight.core.files import check_free, write_file
from crowsight.formats.tree import PICTURES_MARKER, suffix_of
from crowsight.images.encode import LONGEST_JPEG_SIDE, encode
from crowsight.images.read import read_image
from crowsight.inference.jobs.prediction import Prediction
from crowsight.inference.jobs.sources import Input
from crowsight.reports.draw import draw_boxes
from crowsight.tiling.cut import cut_boxes
from crowsight.tiling.windows import lay_windows

_PIECE_SIDE = 4096
_PIECE_OVERLAP = 64


class Pictures:
    """A folder that mirrors the source's. It may be shared between shards, so it is never emptied."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def prepare(self, inputs: Sequence[Input], overwrite: bool) -> None:
        if self.folder.is_file():
            raise CrowsightError(f"--draw needs a folder, but {self.folder} is a file.")
        if self.folder.exists() and any(self.folder.iterdir()):
            own = self.folder.resolve()
            for source in inputs:
                if source.path.resolve().is_relative_to(own):
                    raise CrowsightError(f"{self.folder} holds {source.name}, a source. Draw into another folder.")
                check_free(self._target(source), overwrite)
                check_free(self._pieces(source), overwrite)
        else:
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / PICTURES_MARKER).touch()

    def photo(self, source: Input, boxes: Boxes) -> None:
        _save(self._target(source), draw_boxes(read_image(source.path).array, boxes))

    def video(self, source: Input, predictions: Iterable[Prediction]) -> None:
        from crowsight.images.video import read_video, write_video

        pairs = zip(predictions, read_video(source.path), strict=False)  # A damaged video ends with its predictions.
        frames = (frame._replace(rgb=draw_boxes(frame.rgb, prediction.boxes)) for prediction, frame in pairs)
        write_video(self._target(source), frames, like=source.path)

    def raster(self, source: Input, boxes: Boxes) -> None:
        """A large raster is drawn at full resolution, in the pieces that hold a detection."""
        from crowsight.images.raster import open_raster

        with open_raster(source.path) as raster:
            windows = lay_windows((raster.width, raster.height), (_PIECE_SIDE,) * 2, _PIECE_OVERLAP).reshape(-1, 4)
            for stale in self._pieces(source).glob("x*_y*.jpg"):
                stale.unlink()
            for window in windows:
                if (inside := cut_boxes(boxes, window, 0)) or len(windows) == 1:
                    piece = self._pieces(source) / f"x{window[0]}_y{window[1]}.jpg"
                    picture = draw_boxes(raster.read(tuple(window.tolist()), None).array, inside)
                    _save(piece if len(windows) > 1 else self._target(source), picture)

    def _target(self, source: Input) -> Path:
        """Where a picture changes type, its old suffix stays, so that `a.tif` and `a.jpg` do not collide."""
        kept, added = ((".mp4",), ".mp4") if source.is_video else ((".jpg", ".jpeg", ".png"), ".jpg")
        return self.folder / (source.name + ("" if suffix_of(source.file) in kept else added))

    def _pieces(self, source: Input) -> Path:
        return self.folder / f"{source.name}.pieces"


def _save(path: Path, rgb: np.ndarray) -> None:
    write_file(path, encode(rgb, path.suffix if max(rgb.shape) <= LONGEST_JPEG_SIDE else ".png", quality=92))
