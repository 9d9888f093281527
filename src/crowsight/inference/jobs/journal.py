"""A job's results so far: one JSON line each, written as they come, and read back to resume or to finish."""

import errno
import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
from filelock import FileLock, Timeout

from crowsight.core.boxes import Boxes
from crowsight.core.errors import CrowsightError
from crowsight.images.capture import Capture
from crowsight.inference.jobs.prediction import Prediction
from crowsight.inference.jobs.sources import Input


class _Line(msgspec.Struct, omit_defaults=True):
    file_name: str
    key: int
    boxes: list[tuple[float, float, float, float, float, int]] | None
    """Rows of `x1 y1 x2 y2 score label`."""
    width: int = 0
    height: int = 0
    capture: Capture = Capture()
    frame: int | None = None
    seconds: float | None = None
    error: str | None = None


class Journal:
    """An input has one entry of its own. A video's frames and a raster's windows are numbered parts of it."""

    def __init__(self, file: BinaryIO, names: Sequence[str], inputs: Sequence[Input], is_resumed: bool) -> None:
        self.is_resumed = is_resumed
        self._file, self._names, self._inputs = file, names, inputs
        self._versions = np.fromiter((file_version(each.path) for each in inputs), np.int64, len(inputs))
        self._offsets: dict[int, int] = {}
        offset = file.tell()
        for text in file:
            try:
                key = msgspec.json.decode(text, type=_Line).key
            except (msgspec.DecodeError, UnicodeError):
                break
            if not text.endswith(b"\n"):
                break
            self._offsets[key] = offset
            offset += len(text)
        file.truncate(offset)  # A kill or a power cut may have left half a line.

    def put(self, index: int, prediction: Prediction, part: int = -1) -> None:
        found, rows = prediction.found, None
        if found is not None:
            columns = *found.xyxy.T.tolist(), found.scores.tolist(), found.labels.tolist()
            rows = list(zip(*columns, strict=True))
        facts = {name: getattr(prediction, name) for name in _Line.__struct_fields__[3:]}
        line = _Line(prediction.file_name, self._key(index, part), rows, **facts)
        self._offsets[line.key] = self._file.seek(0, os.SEEK_END)
        self._file.write(msgspec.json.encode(line) + b"\n")
        self._file.flush()

    def get(self, index: int, part: int = -1) -> Prediction | None:
        if (offset := self._offsets.get(self._key(index, part))) is None:
            return None
        self._file.seek(offset)
        line = msgspec.json.decode(self._file.readline(), type=_Line)
        rows = np.array(line.boxes or [], np.float32).reshape(-1, 6)
        found = None if line.boxes is None else Boxes(rows[:, :4], rows[:, 5], rows[:, 4], names=self._names)
        facts = {name: getattr(line, name) for name in _Line.__struct_fields__[3:]}
        return Prediction(self._inputs[index].name, self._inputs[index].path, found, **facts)

    def frames(self, index: int) -> Iterator[Prediction]:
        """A video's frames so far."""
        for number in count():
            if (frame := self.get(index, number)) is None:
                return
            yield frame

    def results(self) -> Iterator[tuple[int, Prediction]]:
        """Every image and failure, in the order of the inputs, with its input's index."""
        for index, source in enumerate(self._inputs):
            if source.is_video:
                yield from ((index, frame) for frame in self.frames(index))
            if (own := self.get(index)) and (own.error or not source.is_video):
                yield index, own

    def _key(self, index: int, part: int) -> int:
        return int(self._versions[index]) + part


def journal_path(out: Path) -> Path:
    return out.resolve().with_name(f"{out.resolve().name}.progress")


@contextmanager
def open_journal(
    out: Path, job: object, names: Sequence[str], inputs: Sequence[Input], overwrite: bool
) -> Iterator[Journal]:
    """Continue the journal of this output if `job`, its model and settings, is the same; else start one."""
    path = journal_path(out)
    header = msgspec.json.encode({"crowsight_job": f"{_digest(msgspec.json.encode(job)):x}"}) + b"\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise CrowsightError(f"Another job is writing {out}. Give each job, and each shard, its own --out.") from error
    try:
        with path.open("a+b") as file:
            file.seek(0)
            if not (is_resumed := file.readline() == header):
                if file.readline() and not overwrite:
                    raise CrowsightError(
                        f"{path} holds an unfinished job with another model or other settings. "
                        "Repeat that command to finish it, or pass --overwrite to start afresh."
                    )
                file.truncate(0)
                file.write(header)
                file.flush()
            yield Journal(file, names, inputs, is_resumed)
    except OSError as error:
        if error.errno == errno.ENOSPC and not error.filename:
            error.filename = str(path)
        raise
    finally:
        if path.exists() and path.stat().st_size == len(header):
            path.unlink()
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)


def file_version(path: Path) -> int:
    """A number for a file as it is now, so that one which changed since is searched again."""
    try:
        status = path.stat()
    except OSError:
        return _digest(os.fsencode(path))
    return _digest(os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns}"))


def _digest(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest()) >> 2
