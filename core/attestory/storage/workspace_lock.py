"""An `flock` on the workspace directory, so that only one process has the workspace open."""

import fcntl
import os
import time
from pathlib import Path
from typing import Self

from attestory.errors import Unavailable

LOCK_TIMEOUT_SECONDS = 120.0


class WorkspaceLock:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    @classmethod
    def try_acquire(cls, directory: Path) -> Self | None:
        """Acquire the lock on `directory`, or return None if it is already held."""
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return cls(descriptor)

    @classmethod
    def acquire_blocking(cls, directory: Path) -> Self:
        """Acquire the lock on `directory`. Raises Unavailable after LOCK_TIMEOUT_SECONDS."""
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        while (lock := cls.try_acquire(directory)) is None:
            time.sleep(get_retry_delay(directory, deadline))
        return lock

    def close(self) -> None:
        """Close the descriptor. A child process that inherited it still holds the lock."""
        os.close(self.descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def get_retry_delay(directory: Path, deadline: float) -> float:
    """Return the seconds to sleep, or raise Unavailable if the monotonic `deadline` has passed."""
    if time.monotonic() > deadline:
        raise Unavailable(
            f"another process has held the lock on {directory} "
            f"for {LOCK_TIMEOUT_SECONDS:.0f} seconds"
        )
    return 0.01
