"""Reading users' text files and writing files that survive a crash."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..errors import UserError

PathLike = str | os.PathLike[str]

MAX_LABEL_BYTES = 2**30  # Twice the instance labels of COCO's own training set.
_LOCK_FILE = ".lock"
_SAMPLE_BYTES = 2**16


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yields a temporary path that replaces `path` only once it is whole and on disk."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        with open(partial, "rb+") as file:
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path, wait: bool = False) -> Iterator[None]:
    """Makes the folder, and keeps other commands from writing it. A kill frees the lock too."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / _LOCK_FILE).acquire(blocking=wait)
    except Timeout as error:
        raise UserError(
            f"Another command is writing {folder}. Wait for it, or choose another folder."
        ) from error
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows keeps an open file.
                (folder / _LOCK_FILE).unlink()


@contextmanager
def new_folder(folder: Path) -> Iterator[None]:
    """As `locked`, for a folder that must be empty."""
    with locked(folder):
        if any(path.name != _LOCK_FILE for path in folder.iterdir()):
            raise UserError(f"{folder} is not empty; choose another folder.")
        yield


def folder_made_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Has `fill` write the folder unless it exists. It appears whole or not at all."""
    if folder.exists():
        return folder
    with locked(folder.parent, wait=True):
        for abandoned in folder.parent.glob(".partial????????/"):  # By a process that was killed.
            shutil.rmtree(abandoned, ignore_errors=True)
        if not folder.exists():  # Another process may have been faster.
            with tempfile.TemporaryDirectory(prefix=".partial", dir=folder.parent) as scratch:
                partial = Path(scratch, folder.name)
                partial.mkdir(mode=0o700)  # It may hold frames of patients.
                fill(partial)
                partial.rename(folder)
    return folder


def file_digest(path: PathLike) -> str:
    """SIZE-HASH, which tells a recording from others at the same small cost for any size."""
    size, digest = os.stat(path).st_size, hashlib.sha256()
    with open(path, "rb") as file:
        for start in sorted({0, size // 2, max(0, size - _SAMPLE_BYTES)}):
            file.seek(start)
            digest.update(file.read(_SAMPLE_BYTES))
    return f"{size}-{digest.hexdigest()[:12]}"


def cache_folder() -> Path:
    return Path(os.environ.get("SURGSCENE_CACHE") or Path.home() / ".cache" / "surgscene")


@contextmanager
def reading(path: PathLike, kind: str) -> Iterator[None]:
    """Turns whatever a malformed file makes its reader raise into a message that names it."""
    try:
        yield
    except FileNotFoundError as error:
        raise UserError(f"{path} does not exist.") from error
    except KeyError as error:
        raise UserError(f"{path} is not {kind}: it has no {error}.") from error
    except (
        OSError,
        ValueError,
        TypeError,
        IndexError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise UserError(f"{path} cannot be read as {kind}: {error}") from error


def read_labels(path: PathLike) -> bytes:
    """A whole label file, unless it is above the limit."""
    if (size := Path(path).stat().st_size) > MAX_LABEL_BYTES:
        raise UserError(
            f"{path} has {size:,} bytes; the limit for a label file is {MAX_LABEL_BYTES:,}. Split "
            "it."
        )
    return Path(path).read_bytes()


def read_json(path: PathLike) -> Any:
    with reading(path, "JSON"):
        return json.loads(read_labels(path))


def write_json(path: PathLike, content: Any) -> None:
    with atomic_write(path) as partial:
        partial.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n")


def check_format(path: PathLike, header: dict[str, Any], kind: str, version: int) -> None:
    """Refuses a stored file of another kind, or one that a later release wrote."""
    if header.get("format") != f"surgscene.{kind}":
        raise UserError(f"{path} is not a surgscene {kind} file.")
    if int(header["format_version"]) > version:
        raise UserError(
            f"{path} has format version {header['format_version']}, and this release reads up "
            f"to {version}. Upgrade surgscene."
        )


def format_header(kind: str, version: int) -> dict[str, Any]:
    return {"format": f"surgscene.{kind}", "format_version": version}
