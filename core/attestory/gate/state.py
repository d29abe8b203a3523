"""The action gate's state: used request ids and spent budgets."""

from array import array

from msgspec import Struct

from attestory.authority.history import History, SeqIndex
from attestory.authority.mandates import Mandate
from attestory.review.holds import ReviewState

RecordKey = tuple[str, str, str]
"""A tenant, a record's type and its key."""


class MandateUsage(Struct, gc=False):
    """The amount and the uses that permits took from one mandate, less those released."""

    cents: int = 0
    uses: int = 0

    def compute_remaining(self, mandate: Mandate) -> tuple[int | None, int | None]:
        """Return the cents and the uses left in `mandate`, each None if it sets no such limit."""
        max_cents, max_uses = mandate.max_total_cents, mandate.max_uses
        return (
            None if max_cents is None else max_cents - self.cents,
            None if max_uses is None else max_uses - self.uses,
        )


class RecordTotal(Struct, gc=False):
    """The amount permitted against one record."""

    currency: str | None
    """The currency of the first amount."""
    cents: int = 0
    other_currency_cents: int = 0
    """The part of `cents` that was in another currency."""

    def has_currency(self, currency: str | None) -> bool:
        expected = self.currency
        return currency == expected or (currency or "").upper() == (expected or "").upper()


class EntryLinks:
    """Maps an entry's `seq` to a later entry's, in 8 bytes per entry where a dict takes 100."""

    _PAGE_SIZE = 1024

    def __init__(self) -> None:
        self._pages: dict[int, array[int]] = {}

    def get(self, seq: int) -> int | None:
        page = self._pages.get(seq // self._PAGE_SIZE)
        return (page[seq % self._PAGE_SIZE] or None) if page else None

    def set(self, seq: int, later_seq: int) -> None:
        page_index, offset = divmod(seq, self._PAGE_SIZE)
        if page_index not in self._pages:
            self._pages[page_index] = array("q", [0]) * self._PAGE_SIZE
        self._pages[page_index][offset] = later_seq


class GateState(ReviewState):
    def __init__(self) -> None:
        super().__init__()
        self.permits = SeqIndex[str, str]()
        """For each agent, the request ids that its permits used."""
        self.releases = History[int, int]()
        """For each released permit, the entry that released it."""
        # The rest is unversioned, to save memory, so a snapshot lacks it. Reads use the views.
        self.latest_outcomes = EntryLinks()
        """For each permit, its latest outcome."""
        self.usage: dict[str, MandateUsage] = {}
        self.totals: dict[RecordKey, RecordTotal] = {}
        self.request_holds: dict[tuple[str, str], int] = {}
        """For an agent and a request id not yet permitted, the last hold on it."""

    def link_outcome(self, agent_id: str, request_id: str, seq: int) -> None:
        if (permit := self.permits.find_seq(agent_id, request_id)) is not None:
            self.latest_outcomes.set(permit, seq)

    def record_usage(
        self,
        mandate_id: str,
        record: RecordKey | None,
        cents: int,
        uses: int,
        currency: str | None,
    ) -> None:
        usage = self.usage.get(mandate_id) or self.usage.setdefault(mandate_id, MandateUsage())
        usage.uses += uses
        usage.cents += cents
        if cents and record:
            self.add_to_total(record, cents, currency)

    def add_to_total(self, record: RecordKey, cents: int, currency: str | None) -> None:
        total = self.totals.get(record)
        if total is None or not total.cents:
            total = self.totals[record] = RecordTotal(currency)
        total.cents += cents
        if not total.has_currency(currency):
            total.other_currency_cents = max(total.other_currency_cents + cents, 0)
