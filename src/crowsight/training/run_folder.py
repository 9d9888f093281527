"""The folder that a run writes: its record, its lock and the names of its files."""

import csv
import io
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from crowsight.core.card import FORMAT_VERSION
from crowsight.core.errors import CrowsightError
from crowsight.core.files import SCRATCH, check_free, claim, write_file
from crowsight.core.model_file import CHECKPOINT_FILE, MODEL_FILE, decode_record
from crowsight.formats.tree import OUTPUT_MARKER

_LOCK = ".lock"


class RunRecord(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    settings: dict[str, Any]
    processes: int
    data: str
    fingerprint: str
    held_out: list[str]
    """The images that were set aside for validation, if the dataset had none."""
    versions: dict[str, str]
    finished: bool = False


@dataclass(frozen=True)
class RunFolder:
    path: Path
    _first_seen: list[int] = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_first_seen", self._last_written())

    @property
    def record(self) -> Path:
        return self.path / "run.json"

    @property
    def model(self) -> Path:
        return self.path / MODEL_FILE

    @property
    def last(self) -> Path:
        return self.path / "last.safetensors"

    @property
    def replaced(self) -> Path:
        """The model that `--overwrite` replaces, until the new run has finished."""
        return self.path / "replaced.safetensors"

    @property
    def checkpoint(self) -> Path:
        return self.path / CHECKPOINT_FILE

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.csv"

    @property
    def curves(self) -> Path:
        return self.path / "curves.png"

    @property
    def samples(self) -> Path:
        return self.path / "samples.jpg"

    @property
    def epochs(self) -> Path:
        return self.path / "epochs"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    def check_usable(self, resume: bool, overwrite: bool, inputs: Iterable[Path | None]) -> None:
        """Refuse a folder whose contents a new run would harm."""
        if resume and overwrite:
            raise CrowsightError("--resume continues a run and --overwrite replaces it. Give one of them.")
        if self.path.is_file():
            raise CrowsightError(f"{self.path} is a file, but a run is a folder. Choose another --out.")
        if self.record.exists() and not (resume or overwrite):
            raise CrowsightError(
                f"{self.path} already holds a run. Choose another --out, or pass --resume to continue it or "
                "--overwrite to replace it."
            )
        if not (resume and self.record.exists()):
            is_blank = self.path.is_dir() and all(self._is_scratch(entry) for entry in self.path.iterdir())
            check_free(self.path, overwrite or is_blank, inputs)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Claim the folder, which must still be as it was when it was checked: images take long to check."""
        with claim(self.path / _LOCK, f"Another command is training in {self.path}. Wait for it, or stop it."):
            if self._last_written() != self._first_seen:
                raise CrowsightError(f"Another command trained in {self.path} while this one started. Try again.")
            for leftover in filter(Path.is_file, self.path.glob(f"{SCRATCH}*")):
                leftover.unlink()
            yield

    def start(self, record: RunRecord) -> None:
        """Begin a new run, removing an earlier run's files and nothing else."""
        if self.record.exists():
            for folder in (self.epochs, self.tensorboard):
                shutil.rmtree(folder, ignore_errors=True)
        if self.model.exists() and not self.replaced.exists():
            self.model.replace(self.replaced)
        for file in (self.checkpoint, self.model, self.last, self.metrics, self.curves, self.samples):
            file.unlink(missing_ok=True)
        (self.path / OUTPUT_MARKER).touch()  # A run inside its dataset must not become a part of the data.
        self._write_record(record)

    def mark_finished(self) -> None:
        if record := self.read_record():
            self._write_record(msgspec.structs.replace(record, finished=True))
        self.replaced.unlink(missing_ok=True)

    def read_record(self) -> RunRecord | None:
        return decode_record(self.record.read_bytes(), RunRecord, self.record) if self.record.exists() else None

    def _write_record(self, record: RunRecord) -> None:
        write_file(self.record, msgspec.json.format(msgspec.json.encode(record)) + b"\n")

    def write_metrics(self, rows: Sequence[Mapping[str, float]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows({name: f"{value:.7g}" for name, value in row.items()} for row in rows)
        write_file(self.metrics, text.getvalue())

    def _last_written(self) -> list[int]:
        return [file.stat().st_mtime_ns for file in (self.record, self.checkpoint) if file.exists()]

    @staticmethod
    def _is_scratch(entry: Path) -> bool:
        return entry.name in (_LOCK, OUTPUT_MARKER) or entry.name.startswith(SCRATCH)
