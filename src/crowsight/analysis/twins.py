"""Frames whose image files are the same, byte for byte."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from crowsight.core.dataset import Frame


def first_twins(frames: Sequence[Frame]) -> list[int]:
    """For each frame, the index of the first frame that shows the same image; most often its own."""
    keys: dict[Path, tuple] = {frame.path: () for frame in frames if frame.path}
    # Each probe costs more than the last, and is spent only on files that still look alike.
    for probe in (_length, _middle, _digest):
        frequency = Counter(keys.values())
        for path, key in keys.items():
            try:
                keys[path] = (*key, probe(path)) if frequency[key] > 1 else key
            except OSError:  # Whoever needs its pixels reports it.
                keys[path] = (path,)
    first: dict[object, int] = {}
    return [first.setdefault((keys[f.path], f.origin), index) if f.path else index for index, f in enumerate(frames)]


def _length(path: Path) -> int:
    return path.stat().st_size


def _middle(path: Path) -> int:
    with path.open("rb") as file:
        file.seek(_length(path) // 2)
        return hash(file.read(4096))


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
