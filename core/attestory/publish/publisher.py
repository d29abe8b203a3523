"""Publish new entries to a target, and store the list of each ledger's targets."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec import Struct

from attestory.client.pagination import prefetch_pages
from attestory.errors import AttestoryError, Invalidated, Unverified
from attestory.ledger.entry import Line
from attestory.ledger.evidence import LEDGER_ID_PREFIX_LENGTH
from attestory.ledger.merkle_tree import hash_leaf
from attestory.operations import ledger
from attestory.paths import get_config_directory, write_private_file
from attestory.publish.target import ProgressMark, Target, TargetAddress
from attestory.workspace import Workspace
lazy from attestory.publish.neo4j import Neo4jTarget
lazy from attestory.publish.parquet import ParquetTarget
lazy from attestory.publish.sparql import SparqlTarget

_MAX_BATCH_BYTES = 64 * 2**20


class TargetStatus(Struct, frozen=True):
    kind: str
    place: str
    published: int | None
    behind: int | None
    error: str | None = None


class Publisher:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._full_ledger_id = workspace.status().ledger
        # The id survives a recovery, so targets that hold discarded entries are still checked.
        self._ledger = self._full_ledger_id[:LEDGER_ID_PREFIX_LENGTH]

    def publish_entries(
        self, address: TargetAddress, progress: Callable[[int], None] | None = None
    ) -> TargetStatus:
        size = self._get_verified_size()
        with closing(self._open_target(address)) as target:
            published_size = self._get_published_size(target, address)
            for batch in prefetch_pages(
                self._iter_batches(published_size, size, target.BATCH_SIZE)
            ):
                published_size, last_line = batch[-1][0] + 1, batch[-1][1]
                target.write(batch, ProgressMark(published_size, hash_leaf(last_line).hex()))
                if progress:
                    progress(published_size)
        return TargetStatus(
            address.kind,
            address.place,
            published_size,
            self._workspace.status().size - published_size,
        )

    def get_status(self, address: TargetAddress) -> TargetStatus:
        try:
            with closing(self._open_target(address)) as target:
                published_size = self._get_published_size(target, address)
        except AttestoryError as error:
            return TargetStatus(address.kind, address.place, None, None, str(error))
        return TargetStatus(
            address.kind,
            address.place,
            published_size,
            self._workspace.status().size - published_size,
        )

    def _open_target(self, address: TargetAddress) -> Target:
        if address.kind == "sparql":
            return SparqlTarget(address, self._ledger)
        if address.kind == "neo4j":
            return Neo4jTarget(address, self._ledger, self._workspace)

        return ParquetTarget(Path(address.place), self._ledger)

    def _get_verified_size(self) -> int:
        status = self._workspace.checked_status()
        if status.trust != "verified" or status.ledger != self._full_ledger_id:
            error_type = Unverified if status.trust == "unverified" else Invalidated
            raise error_type(
                "only a verified ledger is published; run `attestory verify` for details"
            )
        return status.size

    def _get_published_size(self, target: Target, address: TargetAddress) -> int:
        mark = target.read_mark()
        if mark is None:
            return 0
        last_line = self._workspace.call(ledger.read_lines, mark.size - 1, mark.size).text
        if hash_leaf(last_line.encode().removesuffix(b"\n")).hex() != mark.leaf:
            raise Invalidated(
                f"{address.place} holds {mark.size:,} entries that this ledger does not extend; "
                "verify the ledger, and if it is valid, publish to an empty store"
            )
        return mark.size

    def _iter_batches(self, start: int, end: int, batch_size: int) -> Iterator[list[Line]]:
        batch: list[Line] = []
        batch_bytes = 0
        while start < end:
            reply = self._workspace.call(
                ledger.read_lines, start, min(end, start + batch_size - len(batch))
            )
            self._get_verified_size()  # after the read, so that it covers what was read
            lines = reply.text.encode().split(b"\n")[:-1]
            batch += zip(range(start, reply.next), lines, strict=True)
            start, batch_bytes = reply.next, batch_bytes + len(reply.text)
            if len(batch) >= batch_size or batch_bytes > _MAX_BATCH_BYTES or start == end:
                yield batch
                batch, batch_bytes = [], 0

    @property
    def _targets_path(self) -> Path:
        return get_config_directory() / "publish" / f"{self._ledger}.json"

    def list_targets(self) -> list[TargetAddress]:
        if not self._targets_path.exists():
            return []
        return msgspec.json.decode(self._targets_path.read_bytes(), type=list[TargetAddress])

    def save_target(self, address: TargetAddress) -> None:
        others = [saved for saved in self.list_targets() if saved.place != address.place]
        write_private_file(self._targets_path, msgspec.json.encode([*others, address]))

    def remove_target(self, location: str) -> bool:
        saved = self.list_targets()
        remaining = [address for address in saved if location not in (address.place, address.kind)]
        write_private_file(self._targets_path, msgspec.json.encode(remaining))
        return remaining != saved
