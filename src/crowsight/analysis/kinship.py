"""Which frames show the same thing: copies of one source image, and neighbours in a video. Decodes no pixels."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from crowsight.core.dataset import Dataset, Frame

_COPY_MARK = re.compile(
    r"""(?: (_(jpe?g|png|tiff?|bmp|webp))?\.rf\.\w+              # Roboflow
          | __[\d.]+__(\d+___\d+|frame)                          # DOTA's tiles, and ours
          | [ _-]+(aug(mented|mentation)?|[hv]?flip(ped)?(_?(h|v|lr|ud))?|mirror(ed)?|rot(ated?)?|blur(red)?
                  |nois[ey]|bright(ness)?|copy|orig(inal)?)([ _-]?\(?\d+\)?)?
        )$ | ^aug(mented)?(_?\d+(?=_.*\d))?_""",
    re.VERBOSE,
)
_SAHI_SLICE = re.compile(r"(.+?)(?:_\d+)?_(\d+)_(\d+)_(\d+)_(\d+)")
_VISDRONE = re.compile(r"(\d{7})_(\d{5})_d_\d{7}")
_COUNTER = re.compile(r"(.*\D|)(\d{1,18})\)?")
_CAMERA = re.compile(r"[ _-]*(dji|img[ep]?|image|dsc[nf]?|gopr|p|pic|photo|scene|(19|20)\d\d|coco_[a-z]+\d{4})?[ _-]*")


class Reel(NamedTuple):
    """Source images in the order they were taken. Each is the list of the frames that were made from it."""

    sources: list[list[int]]
    is_clip: bool
    """False for photos that merely share a counter, such as DJI_0001 and DJI_0002."""


def source_name(frame: Frame) -> str:
    """The frame's name without what tiling and augmenting tools append."""
    name = PurePosixPath(frame.file_name).stem.lower()
    while (shorter := _COPY_MARK.sub("", name)) not in (name, ""):
        name = shorter
    piece = _SAHI_SLICE.fullmatch(name)
    if piece and (int(piece[4]) - int(piece[2]), int(piece[5]) - int(piece[3])) == (frame.width, frame.height):
        return piece[1]
    return name


def find_reels(dataset: Dataset, originals: Iterable[int]) -> list[Reel]:
    """Group every frame into a source image, and those into clips or camera sequences.

    Each frame goes where the frame that `originals` gives for it does.
    """
    folders = [str((frame.path or PurePosixPath(frame.file_name)).parent) for frame in dataset.frames]
    # One folder a split says nothing about the images; more folders are flights or clips.
    if len(set(folders)) <= max(len(dataset.splits), 1):
        folders = [""] * len(folders)
    reels: dict[tuple[str, bool], dict[tuple, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, original in enumerate(originals):
        reel, is_clip, place = _locate(dataset.frames[original], folders[original])
        reels[reel, is_clip][place].append(index)
    return [
        Reel([sources[place] for place in sorted(sources)], is_clip) for (_, is_clip), sources in sorted(reels.items())
    ]


def _locate(frame: Frame, folder: str) -> tuple[str, bool, tuple[int, int, str]]:
    """A frame's reel, whether that is a clip, and its source image's place in it."""
    name = source_name(frame)
    if frame.origin is not None:
        return f"{folder}/{name}", True, (frame.origin[1], frame.origin[0], name)
    counted = _VISDRONE.fullmatch(name) or _COUNTER.fullmatch(name)
    prefix, number = (counted[1], int(counted[2])) if counted else (name, 0)
    if (video := frame.meta.get("video", "")) != "":
        position = frame.meta.get("frame_number")
        return f"video {video}", True, (position if isinstance(position, int) else number, 0, name)
    if counted and _CAMERA.fullmatch(prefix):
        return f"{folder}/{prefix}", bool(folder), (number, 0, name)
    return f"{folder}/{prefix}" if prefix.strip(" _-") == "frame" else prefix, True, (number, 0, name)
