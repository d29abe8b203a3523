"""Select the entries in one reader's graph, and project them to N-Quads."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from attestory.errors import Invalidated
from attestory.graph.projection import project_entry
from attestory.queries.context import ReadContext
from attestory.queries.timeline import Selection

BATCH_SIZE = 512


class _TenantHeader(msgspec.Struct):
    tenant: str | None


_decode_tenant_header = msgspec.json.Decoder(_TenantHeader).decode


class GraphScope:
    def __init__(
        self,
        context: ReadContext,
        filter: str = "",
        enriched: bool = False,
        context_filter: str = "",
    ) -> None:
        """`context_filter` selects entries to include in addition to those of `filter`."""
        head = context.engine.get_verified_snapshot()
        if not head.is_intact:
            message = "the ledger fails verification, so it has no graph; see `attestory verify`"
            problem = head.get_write_error()
            raise problem if problem and head.trust != "invalidated" else Invalidated(message)
        context.moment = replace(context.moment, trust=head.trust)  # it may have been `checking`
        self.context, self.enriched = context, enriched
        self.ledger, self.tree, self.size = head.state.first_entry, head.tree, head.size
        self.seqs: Sequence[int] = range(context.size)
        self.cache_key: tuple[Any, ...] = (self.ledger, context.reader.tenants, enriched)
        """If two scopes have equal keys, the entries of one are a prefix of the other's."""
        if filter.strip() or context.reader.tenants is not None:
            selection = Selection(context, filter)
            self.seqs = selection.seqs[selection.low : selection.high]
            self.cache_key += (
                selection.filter.terms,
                selection.low,
                context.engine.views.generation,
            )
            if context_filter:
                extra = Selection(context, context_filter)
                self.seqs = sorted({*self.seqs, *extra.get_slice(0, len(extra))})
                self.cache_key += (context_filter, selection.high)

    def project_graphs(self, start: int) -> list[str]:
        """Return N-Quads for a batch of entries from `seqs[start]`, using only verified lines."""
        seqs, reader = self.seqs[start : start + BATCH_SIZE], self.context.reader
        lines = self.context.engine.read_lines(seqs)
        return [
            project_entry(seq, lines[seq], self.ledger, enriched=self.enriched)
            for seq in seqs
            # The views selected these entries, but only the entry's own tenant is trusted.
            if reader.tenants is None or reader.can_access(_decode_tenant_header(lines[seq]).tenant)
        ]
