"""Rollback detection when a machine snapshot restores the old pin with the workspace."""

import shutil
import threading
from queue import SimpleQueue

import pytest

from attestory.anchors import sync
from attestory.engine import anchor_check
from attestory.errors import Invalidated
from attestory.paths import get_key_store_directory


def roll_back_machine(bank, tmp_path):
    """Restore a snapshot that lacks an anchored revocation, and leave `bank` closed."""
    bank.owner.add_anchor(str(tmp_path / "share"))
    snapshot_paths = {
        bank.directory: tmp_path / "workspace",
        get_key_store_directory(bank.directory): tmp_path / "state",
    }
    bank.close()
    for live, snapshot in snapshot_paths.items():
        shutil.copytree(live, snapshot)
    bank.open()
    bank.as_person("h-alex").revoke_mandate("mandate-101")
    bank.close()
    for live, snapshot in snapshot_paths.items():
        shutil.rmtree(live)
        shutil.copytree(snapshot, live)


def test_first_request_after_rollback_is_not_permitted(bank, tmp_path):
    roll_back_machine(bank, tmp_path)
    bank.open()
    with pytest.raises(Invalidated, match="truncated: the anchor"):
        bank.request_refund()


class AnchorCheckBlocker:
    """Block each anchor check before it acquires the anchor's lock."""

    def __init__(self, monkeypatch):
        self._blocked_checks, self._original_lock = SimpleQueue(), sync.lock_file
        self._is_released = False
        monkeypatch.setattr(sync, "lock_file", self._block_then_lock)
        monkeypatch.setattr(anchor_check, "TIMEOUT_SECONDS", 0.01)

    def _block_then_lock(self, file):
        resume_event = threading.Event()
        self._blocked_checks.put((resume_event, threading.current_thread()))
        if not self._is_released:
            resume_event.wait()
        return self._original_lock(file)

    def intercept_startup_check(self):
        """Return a function that completes the startup check before the scheduled one."""
        checks = [self._blocked_checks.get(), self._blocked_checks.get()]
        (resume_event, thread), scheduled = sorted(
            checks, key=lambda check: check[1].name == "anchor"
        )
        self._blocked_checks.put(scheduled)
        return lambda: (resume_event.set(), thread.join())

    def release_all(self):
        """Unblock all remaining checks."""
        self._is_released = True
        while not self._blocked_checks.empty():
            resume_event, thread = self._blocked_checks.get()
            resume_event.set()
            thread.join()


def test_slow_anchor_blocks_writes_only_after_it_responds(bank, tmp_path, monkeypatch):
    roll_back_machine(bank, tmp_path)
    blocker = AnchorCheckBlocker(monkeypatch)
    bank.open()
    finish_startup_check = blocker.intercept_startup_check()
    try:
        assert bank.request_refund(amount_cents=1).permitted
        finish_startup_check()
        with pytest.raises(Invalidated, match=r"forked: .* the anchor"):
            bank.request_refund(amount_cents=1)
    finally:
        blocker.release_all()


def test_delayed_anchor_check_accepts_later_publications(bank, tmp_path, monkeypatch):
    bank.owner.add_anchor(str(tmp_path / "share"))
    bank.close()
    blocker = AnchorCheckBlocker(monkeypatch)
    bank.open()
    finish_startup_check = blocker.intercept_startup_check()
    blocker.release_all()
    bank.owner.rotate()
    bank.owner.publish_anchors()
    finish_startup_check()
    assert [(anchor.state, anchor.reach) for anchor in bank.owner.anchors()] == [("current", 10)]
