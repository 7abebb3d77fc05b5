"""Folders that are named after all that their content depends on, and that several processes can share."""

import fcntl
import functools
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .tools import CORPUS


def cached(label: str, inputs: object, fill: Callable[[Path], object]) -> Path:
    """The folder for these inputs, filled on first use. Whoever comes meanwhile waits for it."""
    folder = CORPUS / "cache" / f"{label}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"
    if not (folder / "complete").exists():
        with locked(folder):
            if not (folder / "complete").exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                (folder / "complete").touch()
    return folder


@contextmanager
def locked(path: Path) -> Iterator[None]:
    lock = CORPUS / "cache" / "locks" / path.name
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def digest(path: Path) -> str:
    return _digest(path, os.stat(path).st_mtime_ns)


@functools.cache
def _digest(path: Path, _modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
