"""Run a graph in a child process that can be killed and cannot open files or sockets.

The child's code is in `worker`.
"""

import os
import signal
import subprocess
import sys
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from attestory.errors import BadInput, Unavailable

MEMORY_LIMIT_BYTES = min(4 * 2**30, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 3)
"""The memory limit of one child process, for its graph and a query together."""
DEFAULT_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS = 30.0, 600.0
MAX_QUERY_LENGTH = 2**20

_IDLE_SECONDS = 180


class Query(NamedTuple):
    text: str
    seconds: float = DEFAULT_TIMEOUT_SECONDS
    plain: bool = False
    """Return integers as numbers and nodes by their ids. Otherwise every cell is text."""
    table_media: str | None = None
    """The media type for SELECT and ASK results. If None, the reply is JSON rows."""
    graph_media: str | None = None
    default_graphs: tuple[str, ...] = ()
    named_graphs: tuple[str, ...] = ()

    def check_limits(self) -> None:
        if not self.text.strip() or len(self.text) > MAX_QUERY_LENGTH:
            raise BadInput(f"give a query, of at most {MAX_QUERY_LENGTH:,} characters")
        if not 0.001 <= self.seconds <= MAX_TIMEOUT_SECONDS:
            raise BadInput(f"the timeout must be from 0.001 to {MAX_TIMEOUT_SECONDS:g} seconds")


class Reply(NamedTuple):
    media_type: str
    """Empty for JSON rows, which `Answer.from_json_lines` parses."""
    content: bytes


def _kill_process(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    with suppress(OSError), child:  # closes its pipes, and waits
        pass


class Sandbox:
    """A handle to one worker process. It is not thread-safe."""

    def __init__(self) -> None:
        script = Path(__file__).with_name("worker.py")
        self._child = child = subprocess.Popen(
            [sys.executable, "-P", script, str(MEMORY_LIMIT_BYTES), str(_IDLE_SECONDS)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert child.stdin and child.stdout
        self._stdin, self._stdout = child.stdin, child.stdout
        self._last_used_at = time.monotonic()
        self.close = weakref.finalize(self, _kill_process, child)

    @property
    def is_usable(self) -> bool:
        """False once the child has exited, or is close to its idle timeout."""
        return (
            self._child.poll() is None and time.monotonic() - self._last_used_at < _IDLE_SECONDS / 2
        )

    def load_quads(self, nquads: bytes) -> None:
        """Send `nquads` without waiting, so the next entries are projected while these load."""
        self._send_request(nquads, do="load")

    def drop_graphs(self, graphs: Iterable[str]) -> None:
        self._send_request(" ".join(graphs).encode(), do="drop")

    def run_query(self, query: Query, prefixes: dict[str, str]) -> Reply:
        options = query._asdict()
        text = options.pop("text").encode(errors="replace")
        return self._call_worker("the query", text, do="query", prefixes=prefixes, **options)

    def convert_to_ntriples(self, content: bytes, extension: str) -> str:
        """Convert RDF `content` to N-Triples, dropping graph names."""
        reply = self._call_worker(
            "the RDF", content, do="convert", extension=extension, seconds=120
        )
        return reply.content.decode()

    def _send_request(self, content: bytes, **request: Any) -> None:
        with self._translate_worker_exit("the graph", 0):
            self._stdin.write(msgspec.json.encode(request | {"length": len(content)}) + b"\n")
            self._stdin.write(content)
            self._stdin.flush()
        self._last_used_at = time.monotonic()

    def _call_worker(self, subject: str, content: bytes, **request: Any) -> Reply:
        self._send_request(content, **request)
        with self._translate_worker_exit(subject, request["seconds"]):
            header = msgspec.json.decode(self._stdout.readline())
            content = self._stdout.read(header["length"])
            if len(content) != header["length"]:
                raise BrokenPipeError
        self._last_used_at = time.monotonic()
        if problem := header["problem"]:
            problem = problem.partition(", ['")[0]  # what follows is the grammar's character sets
            raise BadInput(f"cannot use {subject}: {problem[:300]}")
        return Reply(header["media"], content)

    @contextmanager
    def _translate_worker_exit(self, subject: str, timeout_seconds: float) -> Iterator[None]:
        try:
            yield
        except OSError, msgspec.DecodeError:
            exit_code = self._child.wait()
            self.close()
            if exit_code == -signal.SIGALRM and timeout_seconds:
                raise Unavailable(
                    f"{subject} was stopped at its limit of {timeout_seconds:g} s"
                ) from None
            if exit_code in (-signal.SIGSEGV, -signal.SIGBUS):
                raise BadInput(f"{subject} is nested too deeply") from None
            if exit_code == -signal.SIGABRT:
                message = f"{subject} needs over {MEMORY_LIMIT_BYTES // 2**20:,} MB of memory"
                raise BadInput(f"{message}; narrow it, or give a filter") from None
            raise Unavailable(f"the process for {subject} exited with code {exit_code}") from None
        except BaseException:
            self.close()  # an unread reply would be mistaken for the next query's reply
            raise
