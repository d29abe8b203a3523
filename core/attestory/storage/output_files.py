"""Write output under a staging name, so that an interrupted command can be run again."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from attestory.errors import BadInput, Conflict
from attestory.paths import fsync_path

_STAGING_SUFFIX = ".partial"


def check_output_directory(directory: Path, file_names: Sequence[str]) -> None:
    """Raise unless `directory` is absent, empty, or left by an interrupted `stage_directory`."""
    if not directory.exists():
        return
    if directory.is_dir():
        staging_name = file_names[0] + _STAGING_SUFFIX
        existing_names = {path.name for path in directory.iterdir()} - {"lost+found"}
        if not existing_names or (
            staging_name in existing_names and existing_names <= {staging_name, *file_names}
        ):
            return
    raise BadInput(f"{directory} is not an empty directory; choose a new one")


@contextmanager
def stage_directory(directory: Path, file_names: Sequence[str]) -> Iterator[Path]:
    """Yield a staging directory, and move its files into `directory` if the block succeeds.

    `file_names` lists every file that the block may write. The first identifies the output as
    complete, and is moved last. Staging is inside `directory`, which may be a mount point.
    """
    check_output_directory(directory, file_names)
    directory.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        _lock_output(descriptor, directory)
        check_output_directory(directory, file_names)
        staging = directory / (file_names[0] + _STAGING_SUFFIX)
        _clear_staging(staging)
        try:
            yield staging
        except BaseException:
            if not any((directory / name).exists() for name in file_names):
                shutil.rmtree(staging)
            raise
        for name in file_names:
            (directory / name).unlink(missing_ok=True)
        for name in reversed(file_names):
            if (staging / name).exists():
                fsync_path(staging / name)
                (staging / name).rename(directory / name)
        staging.rmdir()
        fsync_path(directory)
    finally:
        os.close(descriptor)


def _clear_staging(staging: Path) -> None:
    if staging.is_symlink() or staging.is_file():
        staging.unlink()
    staging.mkdir(exist_ok=True)
    for path in staging.iterdir():
        (shutil.rmtree if path.is_dir() else os.unlink)(path)


@contextmanager
def stage_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a stream to a staging file, and rename that to `path` if the block succeeds."""
    staging = path.with_name(path.name + _STAGING_SUFFIX)
    descriptor = os.open(staging, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    with os.fdopen(descriptor, "wb") as stream:
        _lock_output(descriptor, path)
        try:
            stream.truncate()
            yield stream
            stream.flush()
            os.fsync(descriptor)
        except BaseException:
            staging.unlink()
            raise
        staging.rename(path)


def _lock_output(descriptor: int, path: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Conflict(f"another process is writing {path}") from None
    except OSError:  # NFS cannot lock a directory, and backups must still work there
        return
