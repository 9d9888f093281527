"""Outputs that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from crowsight.core.errors import CrowsightError


def check_free(path: Path, overwrite: bool, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse an output that exists, unless asked, and one that would replace an input, even when asked."""
    target = path.resolve()
    for source in (Path.cwd(), *inputs):
        if source is not None and source.resolve().is_relative_to(target):
            raise CrowsightError(f"Writing {path} would replace {source}, which is in use. Choose another output.")
    taken = any(path.iterdir()) if path.is_dir() else path.exists()
    if taken and not overwrite:
        raise CrowsightError(f"{path} already exists. Choose another name, or pass --overwrite to replace it.")


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix; it replaces `path` once the block ends well."""
    if path.is_dir():
        raise CrowsightError(f"{path} is a folder, but this output is a file. Choose another name.")
    scratch = _scratch_beside(path)
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty scratch folder; it replaces `path` once the block ends well."""
    if path.is_file():
        raise CrowsightError(f"{path} is a file, but this output is a folder. Choose another name.")
    path = path.resolve()
    scratch, previous = _scratch_beside(path), _scratch_beside(path)
    scratch.mkdir()
    try:
        yield scratch
        if path.exists():
            path.rename(previous)
        scratch.rename(path)
        shutil.rmtree(previous, ignore_errors=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_file(path: Path, content: str | bytes) -> None:
    with atomic_file(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def _scratch_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".partial-{secrets.token_hex(4)}{path.suffix}")
