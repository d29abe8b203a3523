"""Memory operations. `valid_at` selects when a belief was true, and `as_of` when it was known."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

from msgspec.structs import replace

from attestory.authority.names import check_names
from attestory.authority.statement import SUBMIT_TIMEOUT, Envelope, SignedStatement
from attestory.errors import BadInput, Unauthenticated
from attestory.ledger.entry import DEFAULT_TENANT, PendingEntry
from attestory.memory.acts import ProposeItems
from attestory.memory.apply import apply_plan
from attestory.memory.batch import compute_batch_digest, mask_batch, parse_items
from attestory.memory.checks.packs import run_packs
from attestory.memory.entries import Ingested
from attestory.memory.findings import Finding
from attestory.memory.holds import HoldResolver
from attestory.memory.planned_item import PlannedItem
from attestory.memory.planner import plan_items, start_run
from attestory.memory.schema import SchemaFiles
from attestory.memory.state import Alias, Gap, MemoryState, Writer
from attestory.operations.access import Access, CallContext
from attestory.operations.registry import operation
from attestory.operations.statements import (
    append_statement,
    find_duplicate_seq,
    require_signer,
    verify_envelope,
)
from attestory.queries import belief_search, beliefs, contradictions, gaps, proposals, revisions
from attestory.queries.belief_search import Recalled
from attestory.queries.beliefs import BeliefDetail
from attestory.queries.contradictions import Contradictions
from attestory.queries.gaps import DEFAULT_MIN_SCOPES, GapDetail, Gaps, Promotion
from attestory.queries.proposals import Plan
from attestory.queries.schema_impact import Breakage, list_breakages
from attestory.queries.timeline import MAX_PAGE_SIZE
lazy from attestory.engine import writer as writing


@operation("ingest", Access.WRITER)
def ingest_batch(
    call: CallContext,
    batch: dict[str, Any],
    apply: bool = False,
    tenant: str | None = None,
    signed: Envelope | None = None,
    findings: tuple[Finding, ...] = (),
) -> Plan:
    """Plan the items in `batch`. With `apply`, also write them, in one commit.

    An agent needs only its credential. To apply, a person sends a `signed` statement of the batch's
    digest. `findings` from the caller can only make the gate stricter.
    """
    masked = mask_batch(batch)
    items, sha256 = parse_items(masked), compute_batch_digest(batch if signed else masked)
    check_names("tenant", tenant)
    statement = verify_envelope(call, signed) if signed else None
    if apply and not statement and not call.is_agent:
        raise BadInput("a person applies an ingest by signing it")

    def run_job(writer: writing.Writer) -> Plan:
        state = writer.state
        proposer, default_tenant = _identify_proposer(call, state, statement)
        run = start_run(state, tenant or default_tenant, proposer, masked)
        expected_act = ProposeItems.from_batch(run.tenant, masked, len(items), sha256)
        if statement and statement.parsed.act != expected_act:
            raise BadInput("the statement does not match this ingest")
        planned = plan_items(state, run, items, writer.now, run_packs, findings)
        if not apply:
            return proposals.build_plan_result(state, planned)
        if statement is None:
            if existing_seq := _find_retried_ingest(writer, proposer.name, sha256, planned):
                return proposals.build_plan_result(state, planned, existing_seq)
            seq = writer.add_entry(
                run.tenant, Ingested(proposer.name, expected_act.source, len(items), sha256)
            )
        elif existing_seq := find_duplicate_seq(writer, statement):
            return proposals.build_plan_result(state, planned, existing_seq)
        else:
            seq = append_statement(writer, statement)
        writer.add_entries(_iter_ingest_entries(state, planned, seq, writer.now))
        contradiction_count = sum(
            state.contradictions.get(at) is not None for at in range(seq, state.size)
        )
        return proposals.build_plan_result(state, planned, seq, contradiction_count)

    return call.engine.submit_write(run_job).result()


def _find_retried_ingest(
    writer: writing.Writer, agent_id: str, sha256: str, planned: list[PlannedItem]
) -> int | None:
    """Return the entry of the agent's recent ingest of this batch, if `planned` adds nothing."""
    seq, time = writer.state.ingests.get((agent_id, sha256), (None, writer.now))
    if seq is None or writer.now - time > SUBMIT_TIMEOUT:
        return None
    unblocked = [item for item in planned if item.action != "blocked"]
    return None if next(apply_plan(writer.state, unblocked, seq), None) else seq


def _identify_proposer(
    call: CallContext, state: MemoryState, statement: SignedStatement | None
) -> tuple[Writer, str]:
    """Return the proposer and their default tenant.

    A statement's key identifies the proposer; its signer name is not used.
    """
    if statement:
        if (signer := state.find_person_by_key(statement.parsed.key)) is None:
            raise Unauthenticated("this ledger does not know the key that signed this")
        return Writer(signer.name), DEFAULT_TENANT
    if call.is_agent:
        agent = call.require_agent(state)
        return Writer(agent.id, is_agent=True), agent.tenant
    return Writer(require_signer(call).name), DEFAULT_TENANT


def _iter_ingest_entries(
    state: MemoryState, planned: list[PlannedItem], seq: int, now: datetime
) -> Iterator[PendingEntry]:
    yield from apply_plan(state, planned, seq)
    written = (item.node for item in planned if item.action not in ("held", "blocked", "unchanged"))
    awaited = [node for node in written if node in state.waiting_holds or node in state.node_holds]
    yield from HoldResolver(state, now, run_packs).resolve_dependents(*awaited)


@operation("belief", Access.MEMORY)
def get_belief(
    call: CallContext,
    id: str,
    as_of: str | None = None,
    valid_at: str | None = None,
    tenant: str | None = None,
    scope: str | None = None,
) -> BeliefDetail:
    """Return the belief, history, competing claims and trust state of a node.

    `id` has the form `kind:key`.
    """
    context = call.create_memory_read_context(as_of)
    node = beliefs.resolve_node(context, id, tenant, scope)
    return beliefs.get_belief_detail(context, node, revisions.parse_valid_time(context, valid_at))


@operation("recall", Access.MEMORY)
def recall_beliefs(
    call: CallContext,
    text: str = "",
    kind: str | None = None,
    fields: dict[str, str] | None = None,
    as_of: str | None = None,
    valid_at: str | None = None,
    tenant: str | None = None,
    scope: str | None = None,
    offset: int = 0,
    limit: int = 50,
) -> Recalled:
    """Return the beliefs that match every word of `text` and every value in `fields`.

    The newest is first.
    """
    context = call.create_memory_read_context(as_of)
    valid_time = revisions.parse_valid_time(context, valid_at)
    matches = belief_search.search_beliefs(
        context, text, kind, fields or {}, valid_time, tenant, scope
    )
    page = matches[max(offset, 0) :][: max(0, min(limit, MAX_PAGE_SIZE))]
    return Recalled(
        context.moment,
        len(matches),
        [revisions.build_belief(context, revision) for revision in page],
    )


@operation("contradictions", Access.MEMORY)
def list_contradictions(
    call: CallContext,
    state: Literal["active", "resolved", "all"] = "active",
    text: str = "",
    as_of: str | None = None,
    offset: int = 0,
    around: int | None = None,
    limit: int = 100,
) -> Contradictions:
    """Return a page of the pairs of conflicting claims that are in `state`."""
    context = call.create_memory_read_context(as_of)
    return contradictions.list_contradictions(
        context, state, text, offset, around, min(limit, MAX_PAGE_SIZE)
    )


@operation("aliases", Access.MEMORY)
def list_aliases(call: CallContext, as_of: str | None = None) -> list[Alias]:
    """List the names that an approver recorded as aliases of other nodes."""
    context = call.create_memory_read_context(as_of)
    return [a for a in context.state.aliases.values() if context.reader.can_access(a.node.tenant)]


@operation("gaps", Access.MEMORY)
def list_gaps(
    call: CallContext,
    floor: int = DEFAULT_MIN_SCOPES,
    as_of: str | None = None,
    text: str = "",
    offset: int = 0,
    around: Gap | None = None,
    limit: int | None = None,
) -> Gaps:
    """Return ranked gaps: all, or up to `limit`.

    A gap in `floor` independent scopes is promotable.
    """
    return gaps.list_gaps(
        call.create_memory_read_context(as_of), floor, text, offset, around, limit
    )


@operation("known_gaps", Access.MEMORY)
def list_open_gaps(call: CallContext, as_of: str | None = None) -> Gaps:
    """List the open gaps, so that a writer can reuse an existing slug."""
    ranked = gaps.list_gaps(call.create_memory_read_context(as_of), DEFAULT_MIN_SCOPES)
    return replace(ranked, rows=ranked.rows[: ranked.open], total=ranked.open)


@operation("gap", Access.MEMORY)
def get_gap(
    call: CallContext, slug: str, vocabulary: str | None = None, as_of: str | None = None
) -> GapDetail:
    """Return the gap `slug`, with examples and the most similar existing terms."""
    return gaps.get_gap_detail(call.create_memory_read_context(as_of), slug, vocabulary)


@operation("promotion", Access.MEMORY)
def preview_promotion(
    call: CallContext,
    slug: str,
    term: str,
    category: str | None = None,
    definition: str | None = None,
    vocabulary: str | None = None,
) -> Promotion:
    """Preview the promotion of the gap `slug` to `term`, without writing anything."""
    context = call.create_memory_read_context()
    detail = gaps.get_gap_detail(context, slug, vocabulary)
    return gaps.preview_promotion(context, detail, term, category, definition)


@operation("schemas", Access.MEMORY)
def list_schemas(call: CallContext, as_of: str | None = None) -> list[SchemaFiles]:
    """List the active schemas, with their vocabularies and the text of their files."""
    return [
        schema.files for schema in call.create_memory_read_context(as_of).state.schemas.values()
    ]


@operation("breakages", Access.MEMORY)
def list_schema_violations(call: CallContext, files: SchemaFiles) -> list[Breakage]:
    """List the beliefs that would violate the schema in `files`."""
    files.validate_text()
    return list_breakages(call.create_memory_read_context(), files.schema)
