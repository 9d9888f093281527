"""The folder that a study writes."""

import shutil
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from crowsight.core.errors import CrowsightError
from crowsight.core.files import check_free, claim, write_file
from crowsight.core.model_file import decode_record
from crowsight.studies.plan import Run, Trial
from crowsight.studies.record import Record


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    @property
    def records(self) -> Path:
        return self.path / "records"

    @property
    def presplit(self) -> Path:
        return self.path / "presplit"

    def of_run(self, run: Run) -> Path:
        return self.path / "runs" / run.name

    def check_usable(self, overwrite: bool, inputs: Iterable[Path]) -> None:
        """A study's own folder is continued; any other must be empty."""
        if self.path.is_file():
            raise CrowsightError(f"{self.path} is a file, but a study writes a folder. Choose another --out.")
        # One listing, because another process may be starting in this folder right now.
        entries = list(self.path.iterdir()) if self.path.is_dir() else []
        check_free(self.path, overwrite or not entries or self.records in entries, inputs)

    def claim(self, run: Run) -> AbstractContextManager[None]:
        return claim(self.path / f".{run.name}.lock", f"Another process is working on {run.name}.")

    def read(self, trial: Trial) -> Record | None:
        path = self._record(trial)
        return decode_record(path.read_bytes(), Record, path) if path.exists() else None

    def write(self, trial: Trial, record: Record) -> None:
        write_file(self._record(trial), msgspec.json.format(msgspec.json.encode(record)) + b"\n")
        self._failure(trial).unlink(missing_ok=True)

    def read_failure(self, trial: Trial) -> str | None:
        path = self._failure(trial)
        return path.read_text("utf-8") if path.exists() and not self._record(trial).exists() else None

    def write_failure(self, trial: Trial, message: str) -> None:
        write_file(self._failure(trial), message.encode(errors="replace"))

    def forget(self, run: Run) -> None:
        """Remove one run and all its records."""
        for path in self.records.glob(f"{run.name}.*"):
            path.unlink()
        shutil.rmtree(self.of_run(run), ignore_errors=True)

    def _record(self, trial: Trial) -> Path:
        return self.records / f"{trial.name}.json"

    def _failure(self, trial: Trial) -> Path:
        return self.records / f"{trial.name}.failed"
