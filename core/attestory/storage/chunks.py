"""Group lines into chunks that a store can load in one statement each."""

from collections.abc import Iterable, Iterator

from attestory.ledger.entry import Line
from attestory.storage.duckdb_log import CHUNK_BYTES, CHUNK_SIZE


def iter_chunks(lines: Iterable[Line]) -> Iterator[list[Line]]:
    chunk: list[Line] = []
    byte_count = 0
    for line in lines:
        chunk.append(line)
        byte_count += len(line[1])
        if len(chunk) == CHUNK_SIZE or byte_count > CHUNK_BYTES // 2:
            yield chunk
            chunk, byte_count = [], 0
    if chunk:
        yield chunk
