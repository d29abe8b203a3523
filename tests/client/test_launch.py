"""Workspace lock ownership after a fork, or with standard input closed."""

import multiprocessing
import subprocess
import sys

import pytest

from attestory.client.discovery import stop_server
from attestory.storage.workspace_lock import WorkspaceLock

OPEN = "import os, sys, attestory as a; os.close(0); a.Workspace.open(sys.argv[1]).status()"


def is_locked(directory):
    if lock := WorkspaceLock.try_acquire(directory):
        lock.close()
    return lock is None


def test_server_started_without_stdin_holds_lock(bank):
    bank.owner.close()
    try:
        subprocess.run([sys.executable, "-c", OPEN, bank.directory], check=True)
        assert is_locked(bank.directory)
    finally:
        stop_server(bank.directory)


@pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning")
def test_fork_does_not_retain_embedded_server_lock(bank):
    context = multiprocessing.get_context("fork")
    started, never_set = context.Event(), context.Event()
    worker = context.Process(target=lambda: started.set() or never_set.wait())
    worker.start()
    try:
        assert started.wait(30)
        assert is_locked(bank.directory)
        bank.owner.close()
        assert not is_locked(bank.directory)
    finally:
        worker.kill()
