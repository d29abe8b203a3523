"""Newline-delimited JSON-RPC streams, and the MCP server subprocess."""

import json
import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from attestory.errors import BadInput
from attestory.integrations.gate_client import JsonObject

_GRACE_PERIOD_SECONDS = 2
# Terminates the process group $1 when its standard input closes. The kernel closes it however the
# wrapper ends, so this also covers SIGKILL, which no handler in the wrapper could.
_WATCHDOG_SCRIPT = f"""
read -r _
kill -s TERM -- "-$1" || exit
attempts={_GRACE_PERIOD_SECONDS * 20}
while [ $((attempts -= 1)) -ge 0 ]; do
  command -p sleep 0.05
  kill -s 0 -- "-$1" || exit
done
kill -s KILL -- "-$1"
"""


class MessageStream:
    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader, self._writer, self._lock = reader, writer, threading.Lock()

    def __iter__(self) -> Iterator[tuple[bytes, Any]]:
        """Yield each line with its JSON value, or None if it is invalid.

        JavaScript can emit a lone surrogate, which `json` accepts and `msgspec` rejects.
        """
        for line in filter(bytes.strip, self._reader):
            try:
                message = json.loads(line)
            except ValueError, RecursionError:
                message = None
            yield line, message

    def send(self, message: JsonObject | bytes) -> None:
        """Write `message`, ignoring errors: a peer's exit is detected at the end of its output."""
        line = message if isinstance(message, bytes) else f"{json.dumps(message)}\n".encode()
        with self._lock, suppress(OSError, ValueError):
            self._writer.write(line)
            self._writer.flush()


class ServerProcess(MessageStream):
    def __init__(self, command: list[str]) -> None:
        """Start `command` without the `ATTESTORY_*` variables, so it cannot act as the agent."""
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("ATTESTORY_")
        }
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise BadInput(f"cannot start {command[0]}: {error.strerror}") from None
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG_SCRIPT, "attestory-watchdog", str(self._process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        super().__init__(self._process.stdout, self._process.stdin)

    def stop_process(self) -> int:
        """Close the server's input, then send SIGTERM and SIGKILL to its whole process group."""
        threading.Thread(target=self._close_input, daemon=True).start()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_PERIOD_SECONDS)
        assert self._watchdog.stdin
        self._watchdog.stdin.close()
        exit_code = self._process.wait()
        self._watchdog.wait()
        return exit_code

    def _close_input(self) -> None:
        with self._lock, suppress(OSError):
            self._writer.close()
