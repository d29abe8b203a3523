"""`decide` reading from a non-blocking pipe."""

import os
from concurrent.futures import ThreadPoolExecutor

from attestory.gate import request_stream


def test_empty_nonblocking_pipe_is_not_eof(monkeypatch):
    read_fd, write_fd = os.pipe()
    os.set_blocking(read_fd, False)
    with open(read_fd) as stdin, ThreadPoolExecutor() as pool:  # noqa: PTH123
        monkeypatch.setattr("sys.stdin", stdin)
        request_batches = request_stream.iter_request_batches("-")
        os.write(write_fd, b"{}\n")
        assert next(request_batches) == ["{}"]
        next_batch = pool.submit(next, request_batches)
        is_blocking = os.get_blocking(read_fd)
        os.write(write_fd, b"[]\n")
        os.close(write_fd)
        assert (is_blocking, next_batch.result()) == (True, ["[]"])
