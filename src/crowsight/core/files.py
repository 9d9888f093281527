"""Outputs that appear whole or not at all."""

import errno
import os
import secrets
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crowsight.core.errors import CrowsightError
from crowsight.core.progress import log

SCRATCH = ".partial-"
"""How the name of an unfinished output starts."""
_CONTENTS = ".crowsight-files"
"""Lists the files of an output folder, so that replacing it spares whatever else has been put there."""


def check_free(path: Path, overwrite: bool, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse an output that exists, unless asked, and one that would replace an input, even when asked."""
    target = path.resolve()
    for source in (Path.cwd(), *inputs):
        if source is not None and source.resolve().is_relative_to(target):
            raise CrowsightError(f"Writing {path} would replace {source}, which is in use. Choose another output.")
    taken = any(not entry.name.startswith(SCRATCH) for entry in path.iterdir()) if path.is_dir() else path.exists()
    if taken and not overwrite:
        raise CrowsightError(f"{path} already exists. Choose another name, or pass --overwrite to replace it.")


def check_report(report: str | Path | None, overwrite: bool, inputs: Iterable[object]) -> None:
    """`check_free` for an HTML page, if one is wanted. Its suffix keeps it from replacing labels or results."""
    if report:
        if Path(report).suffix.lower() not in (".html", ".htm") or Path(report).is_dir():
            raise CrowsightError(f"The report {report} must be a file whose name ends in .html.")
        check_free(Path(report), overwrite, [Path(each) for each in inputs if isinstance(each, str | Path)])


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix; it replaces `path` once the block ends well."""
    if path.is_dir():
        raise CrowsightError(f"{path} is a folder, but this output is a file. Choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{SCRATCH}{secrets.token_hex(4)}{path.suffix}")
    try:
        with _blaming(path, scratch):
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty scratch folder. Once the block ends well, it replaces an earlier output, and no other files."""
    if path.is_file():
        raise CrowsightError(f"{path} is a file, but this output is a folder. Choose another name.")
    target = path.resolve()
    is_fixed = os.path.ismount(target)  # such as a container's volume, which cannot be renamed
    work = (target if is_fixed else target.parent) / f"{SCRATCH}{zlib.crc32(os.fsencode(target.name)):08x}"
    scratch = work / "new"
    with _blaming(path, work), claim(work.with_suffix(".lock"), f"Another command is writing {path}. Wait for it."):
        try:
            shutil.rmtree(work, ignore_errors=True)  # what a killed command left
            scratch.mkdir(parents=True)
            yield scratch
            written, earlier = _files_in(scratch), _earlier_output(target)
            (scratch / _CONTENTS).write_bytes(b"\0".join(map(os.fsencode, sorted(written))))
            if (others := _files_in(target) - earlier - written) or is_fixed:
                _check_apart(path, written, others)
                _move_files(scratch, target, written, earlier - written)
            else:
                with suppress(FileNotFoundError):
                    target.rename(work / "old")
                scratch.rename(target)
        finally:
            shutil.rmtree(work, ignore_errors=True)


@contextmanager
def claim(lock_file: Path, refusal: str) -> Iterator[None]:
    """Hold a lock, or raise `refusal` if another command does. The system lets go of it however the process ends."""
    from filelock import FileLock, Timeout  # slow to import

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise CrowsightError(refusal) from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it by itself.
                lock_file.unlink()


def write_file(path: Path, content: str | bytes) -> None:
    with atomic_file(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def _blaming(path: Path, scratch: Path) -> Iterator[None]:
    """A failed write names the output. Left alone, it would name the scratch copy, a source, or nothing."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or scratch.name in str(error.filename):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def _files_in(folder: Path) -> set[str]:
    """The relative names of all but folders; a link counts as a file."""
    names = set()
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(SCRATCH)]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        inside = Path(parent).relative_to(folder).as_posix()
        names |= {f"{inside}/{name}".removeprefix("./") for name in files + links if not name.startswith(SCRATCH)}
    return names - {_CONTENTS}


def _earlier_output(folder: Path) -> set[str]:
    listing = folder / _CONTENTS
    return set(os.fsdecode(listing.read_bytes()).split("\0")) & _files_in(folder) if listing.is_file() else set()


def _check_apart(path: Path, written: set[str], others: set[str]) -> None:
    """Other files may stay, unless they are in the way, or would be read as images or labels of the output."""
    kinds = {(name.parent, name.suffix) for name in map(Path, written) if name.parent.name}
    folders = {above for parent, _ in kinds for above in (parent, *parent.parents)}
    if clash := [name for name in map(Path, sorted(others)) if name in folders or (name.parent, name.suffix) in kinds]:
        raise CrowsightError(
            f"{path} holds files that Crowsight did not write and that would mix with this output, such as "
            f"{clash[0]}. Nothing was changed. Choose another folder, or empty this one."
        )
    if others:
        log.info("Kept %d other file(s) in %s, such as %s.", len(others), path, min(others))


def _move_files(scratch: Path, target: Path, written: set[str], stale: set[str]) -> None:
    for name in stale:
        (target / name).unlink()
        with suppress(OSError):  # Only folders that are now empty go.
            os.removedirs((target / name).parent)
    for name in (*written, _CONTENTS):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).replace(target / name)
