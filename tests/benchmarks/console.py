"""Measure keypress-to-output latency of the real console command on a pseudo-terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time
from pathlib import Path

from attestory import Workspace
from tests.benchmarks.harness import ATTESTORY, compute_percentile

KEYPRESS_COUNT = 100
TIMEOUT_SECONDS = 120
_IDLE_SECONDS = 0.1
_ESCAPES = re.compile(rb"\x1b\[[0-9;?]*[a-zA-Z]")
_PAGE_UP = "\x1b[5~"


class Terminal:
    def __init__(self, *arguments):
        self._master_fd, slave_fd = pty.openpty()
        fcntl.ioctl(slave_fd, termios.TIOCSWINSZ, struct.pack("4H", 36, 120, 0, 0))
        environment = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES")}
        self._process = subprocess.Popen(
            [ATTESTORY, *map(str, arguments)],
            stdin=slave_fd,
            stdout=slave_fd,
            stderr=slave_fd,
            env=environment | {"TERM": "xterm-256color", "COLORTERM": "truecolor"},
            start_new_session=True,
        )
        os.close(slave_fd)
        self._output = b""

    def _read_output(self, seconds):
        if ready := select.select([self._master_fd], [], [], seconds)[0]:
            self._output += os.read(self._master_fd, 2**20)
        return bool(ready)

    def search_output(self, pattern):
        return re.search(pattern, _ESCAPES.sub(b"", self._output).decode(errors="replace"))

    def wait_for(self, pattern):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (match := self.search_output(pattern)):
            assert time.monotonic() < deadline, f"{pattern} did not appear before the timeout"
            self._read_output(1)
        return match

    def time_keypress(self, keys, pattern):
        """Wait for output to stop, send `keys`, and return the seconds until `pattern` appears."""
        while self._read_output(_IDLE_SECONDS):
            pass
        self._output, start = b"", time.perf_counter()
        os.write(self._master_fd, keys.encode())
        self.wait_for(pattern)
        return time.perf_counter() - start

    def close(self):
        self._process.kill()
        self._process.wait()
        os.close(self._master_fd)


def _make_cursor_pattern(seq):
    return rf"▸ +{seq} "


def measure_console(directory: Path, key: Path) -> dict[str, float]:
    """Return console latencies in seconds. "first rows" includes startup.

    The workspace must have a running server and an open hold.
    """
    with Workspace.open(directory, key=key) as workspace:
        workspace.verify()
        last_seq = workspace.status().size - 1
    start = time.perf_counter()
    terminal = Terminal("-w", directory, "--key", key)
    try:
        terminal.wait_for("▸ ")
        first_rows = time.perf_counter() - start
        terminal.time_keypress("2", _make_cursor_pattern(last_seq))
        steps = [
            terminal.time_keypress("h", _make_cursor_pattern(last_seq - n))
            for n in range(1, KEYPRESS_COUNT + 1)
        ]
        terminal.time_keypress("f", _make_cursor_pattern(last_seq))
        return {
            "first rows": first_rows,
            "slider step p95": compute_percentile(steps, 0.95),
            "page p95": compute_percentile(_measure_paging(terminal, last_seq), 0.95),
            "key while verifying p95": compute_percentile(
                _measure_keys_while_verifying(terminal), 0.95
            ),
        }
    finally:
        terminal.close()


def _measure_paging(terminal, last_seq):
    terminal.time_keypress(_PAGE_UP, r"▸ +\d+ ")
    page_size = last_seq - int(terminal.search_output(r"▸ +(\d+) ")[1])
    page_seqs = range(last_seq - 2 * page_size, 0, -page_size)[:KEYPRESS_COUNT]
    return [terminal.time_keypress(_PAGE_UP, _make_cursor_pattern(seq)) for seq in page_seqs]


def _measure_keys_while_verifying(terminal):
    """Each `v` starts a verification unless one is running, so the server is never idle."""
    terminal.time_keypress("g", _make_cursor_pattern(0))
    return [
        terminal.time_keypress("vj", _make_cursor_pattern(seq))
        for seq in range(1, KEYPRESS_COUNT // 2)
    ]
