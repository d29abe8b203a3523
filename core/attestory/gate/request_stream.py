"""Split an input stream into request texts as it arrives. Only the gate parses them."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader

from attestory.errors import BadInput
from attestory.gate.request import MAX_REQUEST_BYTES
from attestory.parsing.input_files import open_input

_CHUNK_BYTES = 2**20
_MAX_BUFFERED_BYTES = 2 * MAX_REQUEST_BYTES
"""Up to this size, an oversized request is still sent, so that it gets a receipt."""
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')


def iter_request_batches(source: str) -> Iterator[list[str]]:
    """Yield the requests read so far, so that a caller waiting for a verdict is not blocked.

    A request is one line. A line that opens an object and ends in `{`, `[` or `,` starts a
    multi-line request, which ends when its brackets close or a line starts with `{"`.
    """
    pending_lines: list[str] = []
    depth = size = 0
    for lines in _iter_line_batches(source):
        requests = []
        for line in lines:
            if pending_lines and line.startswith('{"'):
                requests.append("\n".join(pending_lines))
                pending_lines = []
            if not (text := line.strip(" \t\ufeff\x1a")):
                continue
            if not pending_lines:
                if text[-1] not in "{[," or text[0] not in "{[":
                    requests.append(text)
                    continue
                depth = size = 0
            pending_lines.append(text)
            depth, size = depth + _count_open_brackets(text), size + len(text)
            if depth <= 0:
                requests.append("\n".join(pending_lines))
                pending_lines = []
        yield requests
        _check_size(source, size if pending_lines else 0)
    if pending_lines:
        yield ["\n".join(pending_lines)]


def _count_open_brackets(line: str) -> int:
    unquoted = _JSON_STRING.sub("", line)
    return unquoted.count("{") + unquoted.count("[") - unquoted.count("}") - unquoted.count("]")


def _check_size(source: str, size: int) -> None:
    if size > _MAX_BUFFERED_BYTES:
        raise BadInput(f"{source}: a request may have at most {MAX_REQUEST_BYTES // 2**20} MiB")


def _iter_line_batches(source: str) -> Iterator[list[str]]:
    pending, line_count = bytearray(), 0
    for chunk in _iter_chunks(source):
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if not end:
            pending += chunk
            _check_size(source, len(pending))
            continue
        complete, pending = pending + chunk[:end], bytearray(chunk[end:])
        try:
            text = complete.decode()
        except UnicodeDecodeError as error:
            line_number = line_count + complete.count(b"\n", 0, error.start) + 1
            raise BadInput(f"{source}: line {line_number} is not UTF-8; save it as UTF-8") from None
        line_count += complete.count(b"\n")
        yield text.replace("\r", "\n").split("\n")


def _iter_chunks(source: str) -> Iterator[bytes]:
    with open_input(source) as file:
        _enlarge_pipe_buffer(file)
        with suppress(OSError):  # otherwise a pause in the input would read as its end
            os.set_blocking(file.fileno(), True)
        while chunk := file.read1(_CHUNK_BYTES):
            yield chunk
    yield b"\n"


def _enlarge_pipe_buffer(pipe: BufferedReader) -> None:
    """Enlarge the pipe: each read is one commit, and the default buffer is a few hundred lines."""
    with suppress(OSError, AttributeError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _CHUNK_BYTES)
