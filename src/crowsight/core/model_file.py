"""Safetensors files with one JSON record as metadata. Nothing in them is ever unpickled, and reading needs no torch."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from crowsight.core.card import FORMAT_VERSION, ModelCard
from crowsight.core.errors import CrowsightError
from crowsight.core.files import write_file

T = TypeVar("T")

MODEL_FILE = "model.safetensors"
"""The best model of a run folder."""
CHECKPOINT_FILE = "resume.safetensors"
_RECORD = "crowsight"
_ATTACHMENT = "attachment/"


class _Versioned(msgspec.Struct):
    format_version: int


def decode_record(text: str | bytes, kind: type[T], path: Path) -> T:
    """Parse a stored record, refusing one from a newer release before looking at its fields."""
    try:
        version = msgspec.json.decode(text, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise CrowsightError(
                f"{path} has format version {version}, and this Crowsight reads up to {FORMAT_VERSION}. "
                "Upgrade Crowsight to open it."
            )
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise CrowsightError(f"{path} is damaged: {error}.") from error


@contextmanager
def rebuilding(path: Path) -> Iterator[None]:
    """Wraps building on what a file stores, where no type says which values fit, as with a family's options."""
    try:
        yield
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError, msgspec.DecodeError) as error:
        raise CrowsightError(f"{path} is damaged, or does not fit its architecture: {error!s:.300}") from error


def write_arrays(
    path: Path, record: object, arrays: Mapping[str, np.ndarray], attachments: Mapping[str, bytes] | None = None
) -> None:
    attached = {_ATTACHMENT + name: np.frombuffer(content, np.uint8) for name, content in (attachments or {}).items()}
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_file(path, save(contiguous | attached, {_RECORD: msgspec.json.encode(record).decode()}))


def read_record(path: Path, kind: type[T]) -> T:
    with _opened(path) as file:
        text = (file.metadata() or {}).get(_RECORD)
    if text is None:
        raise CrowsightError(f"{path} holds weights, but is not a Crowsight model: it has no {_RECORD!r} metadata.")
    return decode_record(text, kind, path)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with _opened(path) as file:
        return {name: file.get_tensor(name) for name in file.offset_keys() if not name.startswith(_ATTACHMENT)}


def read_attachment(path: Path, name: str) -> bytes | None:
    with _opened(path) as file:
        return file.get_tensor(_ATTACHMENT + name).tobytes() if _ATTACHMENT + name in file.offset_keys() else None


def read_card(path: Path) -> ModelCard:
    return read_record(find_model_file(path), ModelCard)


def find_model_file(path: Path) -> Path:
    """The file itself, or a run folder's best model."""
    if not path.exists():
        raise CrowsightError(f"There is no model at {path}. Give a run folder or a model file.")
    if path.is_dir() and not (path / MODEL_FILE).is_file():
        raise CrowsightError(f"{path} holds no {MODEL_FILE}. Give the folder that `crowsight train` wrote.")
    if path.name in ("run.json", CHECKPOINT_FILE):
        raise CrowsightError(f"{path} is a part of a run, but not its model. Give the run's folder, {path.parent}.")
    if path.suffix.lower() in (".pt", ".pth", ".ckpt"):
        raise CrowsightError(
            f"{path} is another tool's PyTorch file, which Crowsight cannot run. Train a model with `crowsight train`, "
            "or score that tool's results with `crowsight eval --results`."
        )
    return path / MODEL_FILE if path.is_dir() else path


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, framework="numpy") as file:
            yield file
    except (SafetensorError, TypeError) as error:
        raise CrowsightError(f"{path} is not a Crowsight model file, or is damaged ({error}).") from error
