"""Measuring, on training images, how their values become a network's channels."""

from collections.abc import Sequence

import numpy as np

from crowsight.core.card import Bands
from crowsight.core.dataset import Frame
from crowsight.core.errors import CrowsightError
from crowsight.core.threads import map_ahead
from crowsight.images.blocks import block_window, seekable
from crowsight.images.header import file_kind, is_raster, is_windowed
from crowsight.images.photo import decode_photo
from crowsight.images.read import frame_path
from crowsight.images.values import value_range

_FRAMES_MEASURED = 24


def parse_bands(text: str) -> tuple[int, ...]:
    """Band numbers from text such as `4,3,2`."""
    numbers = text.replace(",", " ").split()
    if not numbers or not all(number.isdecimal() and int(number) > 0 for number in numbers):
        raise CrowsightError(f"--bands is {text!r}; expected band numbers counted from 1, such as 4,3,2.")
    return tuple(map(int, numbers))


def measure_bands(frames: Sequence[Frame], order: Sequence[int] | None = None) -> Bands:
    """The bands of a model for these frames: all that they have, or those in `order`.

    A single band is shown to the network three times, as grey, so that pretrained weights apply as they are.
    """
    chosen = [frames[i] for i in np.linspace(0, len(frames) - 1, min(len(frames), _FRAMES_MEASURED), dtype=int)]
    samples = list(map_ahead(_sample, chosen)) or [np.empty((0, 3), np.uint8)]
    kinds = [(sample.shape[1], sample.dtype == np.uint8) for sample in samples]
    for index, kind in enumerate(kinds):
        if kind != kinds[0]:
            first, other = (f"{chosen[i].path} has {kinds[i][0]} band(s) of {samples[i].dtype}" for i in (0, index))
            raise CrowsightError(f"{first}, but {other}. One model needs one kind of image.")
    count, is_8_bit = kinds[0]
    order = tuple(order or range(1, count + 1))
    if max(order) > count:
        raise CrowsightError(f"--bands asks for band {max(order)}, but {chosen[0].path} has {count}, besides alpha.")
    order = order * 3 if len(order) == 1 else order
    if is_8_bit:
        return Bands(order, count=count)
    return Bands(order, *value_range(np.concatenate(samples)[:, np.subtract(order, 1)]), count=count)


def _sample(frame: Frame) -> np.ndarray:
    path = frame_path(frame)
    if is_windowed(path):
        from crowsight.images.raster import open_raster

        with open_raster(seekable(path) if frame.origin else path) as raster:
            window = block_window(frame) if frame.origin else (0, 0, raster.width, raster.height)
            sample = raster.values(window, frame.zoom).sample()
    elif file_kind(path) == "jpeg":
        return np.empty((0, 3), np.uint8)
    else:
        sample = decode_photo(path).sample()
    return (
        sample if is_raster(path) else np.broadcast_to(sample, (len(sample), 3))
    )  # Grey and colour photos mix freely.
