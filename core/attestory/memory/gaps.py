"""Signed acts that resolve a vocabulary gap: promote it to a term, map it to one, or decline it."""

from collections.abc import Iterator
from datetime import date, datetime
from typing import Any

from msgspec.structs import replace

from attestory.authority.names import check_names
from attestory.authority.state import Person
from attestory.authority.statement import Act
from attestory.errors import Conflict, NotFound
from attestory.ledger.entry import Entry, PendingEntry
from attestory.memory import apply, contradictions
from attestory.memory.acts import activate_schema
from attestory.memory.findings import Finding, Verdict
from attestory.memory.schema import SchemaFiles
from attestory.memory.state import ActiveSchema, Gap, GapVerdict, MemoryState, Revision
from attestory.memory.vocabulary import Term, Vocabulary, parse_vocabulary
from attestory.parsing.input_files import format_suggestion
from attestory.review.votes import check_reason
lazy from attestory.memory.vocabulary_editor import insert_term


def list_unmapped_beliefs(state: MemoryState, gap: Gap) -> list[Revision]:
    beliefs = map(state.get_belief, state.gap_nodes.get(gap, ()))
    return [b for b in beliefs if b and b.content.gap == gap and _list_unmapped_fields(state, b)]


def _list_unmapped_fields(state: MemoryState, belief: Revision) -> list[str]:
    """Return the fields of `belief` that have no term. The gap applies to the first."""
    gap, fields = belief.content.gap, state.get_kind(belief.node.kind).vocab_fields
    unmapped_fields = [name for name in fields if name not in belief.content.fields]
    return (
        unmapped_fields
        if unmapped_fields and gap and fields[unmapped_fields[0]] == gap.vocabulary
        else []
    )


def get_gap_vocabulary(state: MemoryState, gap: Gap) -> tuple[ActiveSchema, Vocabulary]:
    active_schema = state.schemas.get(gap.schema)
    if active_schema is None or gap.vocabulary not in active_schema.schema.vocabularies:
        raise NotFound(f"the schema {gap.schema} has no vocabulary {gap.vocabulary}")
    return active_schema, active_schema.schema.vocabularies[gap.vocabulary]


class _GapAct(Act, frozen=True):
    gap: Gap

    def get_subject(self) -> str:
        return f"the schema {self.gap.schema}"

    def check_preconditions(self, state: MemoryState, signer: Person) -> None:
        get_gap_vocabulary(state, self.gap)
        if self.gap not in state.gap_nodes and self.gap not in state.gap_holds:
            raise NotFound(f"no item has named the gap {self.gap.slug}")
        if (earlier := state.gap_verdicts.get(self.gap)) and earlier.term:
            raise Conflict(
                f"{earlier.by} already made the gap {self.gap.slug} the term {earlier.term}"
            )

    def _record_verdict(self, state: MemoryState, verdict: GapVerdict) -> None:
        state.gap_verdicts.set(self.gap, verdict.seq, verdict)


class _TermAssignment(_GapAct, frozen=True):
    term: str

    def build_follow_up_entries(
        self, state: MemoryState, seq: int, now: datetime
    ) -> Iterator[PendingEntry]:
        """Yield a revision with the term for each unmapped belief, preserving its provenance."""
        unmapped_beliefs = list_unmapped_beliefs(state, self.gap)
        for belief in unmapped_beliefs:
            field, *other_fields = _list_unmapped_fields(state, belief)
            fields = belief.content.fields | {field: self.term}
            content = replace(belief.content, fields=fields, unmapped=bool(other_fields))
            message = f"the gap {self.gap.slug} is now the term {self.term}"
            note = Finding("gap_resolved", belief.node.id, Verdict.ALLOW, message)
            yield apply.draft_revision(state, belief.node, "supersede", content, seq, (note,))
        yield from contradictions.draft_contradictions(
            state, [belief.node for belief in unmapped_beliefs]
        )


class Promote(_TermAssignment, frozen=True):
    """Promote a gap to a new term. It signs the complete new vocabulary text, as previewed."""

    TYPE = "gap.promote"

    replaces: str
    """The schema's fingerprint before the promotion."""
    vocabulary: Vocabulary
    text: str

    @classmethod
    def from_gap(
        cls,
        state: MemoryState,
        gap: Gap,
        name: str,
        category: str | None,
        definition: str,
        today: date,
    ) -> Promote:

        check_names("term", name)
        check_names("category", category)
        active_schema, old_vocabulary = get_gap_vocabulary(state, gap)
        if existing := old_vocabulary.find_term(name):
            raise Conflict(f"{existing} is a term already; to use it, map the gap to it")
        term = Term(definition, since=old_vocabulary.next_version, promoted_from_gap=gap.slug)
        old_text = active_schema.files.vocabulary_texts[gap.vocabulary]
        text = insert_term(old_text, old_vocabulary, name, term, category, today)
        return cls(
            gap, name, active_schema.fingerprint, parse_vocabulary(text, gap.vocabulary), text
        )

    def build_schema_files(self, state: MemoryState) -> SchemaFiles:
        files, name = get_gap_vocabulary(state, self.gap)[0].files, self.gap.vocabulary
        schema = replace(
            files.schema, vocabularies=files.schema.vocabularies | {name: self.vocabulary}
        )
        return replace(
            files, schema=schema, vocabulary_texts=files.vocabulary_texts | {name: self.text}
        )

    def check_preconditions(self, state: MemoryState, signer: Person) -> None:
        super().check_preconditions(state, signer)
        active_schema, old_vocabulary = get_gap_vocabulary(state, self.gap)
        if active_schema.fingerprint != self.replaces:
            raise Conflict("the schema changed after the preview; preview it again")
        if self.vocabulary.terms.keys() != {*old_vocabulary.terms, self.term}:
            raise Conflict("a promotion must add exactly one term")
        self.build_schema_files(state).validate_text()

    def apply_to_state(self, state: MemoryState, signer: Person, entry: Entry[Any]) -> None:
        activate_schema(state, entry.seq, self.build_schema_files(state))
        self._record_verdict(state, GapVerdict("promoted", self.term, signer.name, entry.seq))

    def format_summary(self) -> str:
        return (
            f"promoted the gap {self.gap.slug} to {self.term} (version {self.vocabulary.version})"
        )


class MapGap(_TermAssignment, frozen=True):
    TYPE = "gap.map"

    def check_preconditions(self, state: MemoryState, signer: Person) -> None:
        super().check_preconditions(state, signer)
        terms = get_gap_vocabulary(state, self.gap)[1].terms
        active = [name for name, term in terms.items() if term.status == "active"]
        if self.term not in active:
            raise NotFound(
                f"{self.term} is not an active term{format_suggestion(self.term, active)}"
            )

    def apply_to_state(self, state: MemoryState, signer: Person, entry: Entry[Any]) -> None:
        self._record_verdict(state, GapVerdict("mapped", self.term, signer.name, entry.seq))

    def format_summary(self) -> str:
        return f"mapped the gap {self.gap.slug} to {self.term}"


class DeclineGap(_GapAct, frozen=True):
    """Decline a gap. Its items are unchanged, and it is no longer listed for writers."""

    TYPE = "gap.decline"

    reason: str

    def check_preconditions(self, state: MemoryState, signer: Person) -> None:
        super().check_preconditions(state, signer)
        if earlier := state.gap_verdicts.get(self.gap):
            raise Conflict(f"{earlier.by} already declined the gap {self.gap.slug}")
        check_reason(self.reason)

    def apply_to_state(self, state: MemoryState, signer: Person, entry: Entry[Any]) -> None:
        self._record_verdict(state, GapVerdict("declined", None, signer.name, entry.seq))

    def format_summary(self) -> str:
        return f"declined the gap {self.gap.slug}: {self.reason}"
