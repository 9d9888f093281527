"""Video frames in and out, through PyAV."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from crowsight.core.errors import CrowsightError
from crowsight.core.files import atomic_file

_TICKS_PER_SECOND = 90_000
_SECONDS_OF_DOUBT = 0.25
"""How far the last frame of a sound file may end before its stated duration."""


class VideoFrame(NamedTuple):
    number: int
    """Counted from 0."""
    seconds: float
    """Since the first frame."""
    rgb: np.ndarray


def frame_count(path: Path) -> int:
    """From the header, and so an estimate."""
    with _opened(path) as container:
        stream = container.streams.video[0]
        return stream.frames or round((container.duration or 0) / av.time_base * _rate(stream)) or 1


def read_video(path: Path, first: int = 0) -> Iterator[VideoFrame]:
    """The upright frames from number `first` on. Damage raises, after the sound frames before it."""
    with _opened(path) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        rate, number, start, end = _rate(stream), -1, 0.0, 0.0
        for number, frame in enumerate(container.decode(stream)):
            if frame.is_corrupt:
                raise _unreadable(path, f"frame {number} is damaged")
            time = float(number / rate if frame.time is None else frame.time)
            start = time if number == 0 else start
            # Where the rate varies, as in a screen recording, the last frame may be held for long.
            seconds, end = time - start, time + max((frame.duration or 0) * (stream.time_base or 0), 2 / rate)
            if number >= first:
                rgb = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                yield VideoFrame(number, round(seconds, 6), np.ascontiguousarray(rgb))
        # FFmpeg takes the end of a cut file for the end of the film.
        if number < 0 or end + _SECONDS_OF_DOUBT < _stated_seconds(container):
            raise _unreadable(path, f"it is cut short after {number + 1} frames")


def write_video(path: Path, frames: Iterable[VideoFrame], like: Path) -> None:
    """Write H.264 at the frames' own times, with the nominal rate of the video `like`."""
    with _opened(like) as source:
        rate = _rate(source.streams.video[0])
    with atomic_file(path) as scratch, av.open(str(scratch.absolute()), "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "veryfast", "crf": "18"})
        stream.codec_context.time_base, tick = Fraction(1, _TICKS_PER_SECOND), -1
        for _, seconds, rgb in frames:
            even = np.pad(rgb, ((0, rgb.shape[0] % 2), (0, rgb.shape[1] % 2), (0, 0)), "edge")  # As players need.
            if tick < 0:
                stream.codec_context.height, stream.codec_context.width = even.shape[:2]
            frame = av.VideoFrame.from_ndarray(even, "rgb24")
            frame.pts = tick = max(round(seconds * _TICKS_PER_SECOND), tick + 1)
            frame.time_base = stream.codec_context.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    try:
        # A playlist may pose as a video; it must not reach the network.
        with av.open(str(path.absolute()), options={"protocol_whitelist": "file"}) as opened:
            if not opened.streams.video:
                raise _unreadable(path, "it holds no pictures")
            yield opened
    except av.FFmpegError as error:
        raise _unreadable(path, str(error.strerror)) from error


def _rate(stream: av.VideoStream) -> Fraction:
    rate = stream.guessed_rate or stream.average_rate
    return Fraction(rate.numerator, rate.denominator) if rate else Fraction(25)


def _stated_seconds(container: InputContainer) -> float:
    stream = container.streams.video[0]
    if container.format.name == "avi":  # FFmpeg scales an AVI's duration to the bytes that are left.
        return float(stream.frames * (stream.time_base or 0))
    if stream.duration and stream.time_base and container.format.name != "asf":  # WMV gives each stream the file's.
        return float(stream.duration * stream.time_base)
    # Otherwise the duration is that of the longest stream, which may be the sound.
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0


def _unreadable(path: Path, cause: str) -> CrowsightError:
    return CrowsightError(f"{path} is not a readable video: {cause}. Replace it or leave it out.")
