"""Operations on the RDF graph: named questions, SPARQL, export and enrichment."""

from msgspec import Struct
from msgspec.structs import replace

from attestory.authority.enrichment import Enrich
from attestory.authority.statement import Envelope
from attestory.errors import BadInput
from attestory.graph import questions
from attestory.graph.answer import Answer
from attestory.graph.questions import Question
from attestory.operations import statements
from attestory.operations.access import Access, CallContext
from attestory.operations.registry import operation
from attestory.operations.statements import Recorded
from attestory.queries.context import Moment, ReadContext
lazy from attestory.graph import store_pool
lazy from attestory.graph.sandbox import Query
lazy from attestory.graph.scope import BATCH_SIZE, GraphScope
lazy from attestory.graph.shacl import check_enrichment


class Graphs(Struct, frozen=True):
    moment: Moment
    ledger: str
    total: int
    next: int
    """The offset of the next page, or `total`."""
    graphs: list[str]
    """Each is one entry's N-Quads."""


def _create_page_context(
    call: CallContext, as_of: str | None, moment: Moment | None
) -> ReadContext:
    """Read later pages at the first page's `moment`, so that new entries do not shift them."""
    if moment is None:
        return call.create_read_context(as_of)
    if moment.seq < 0 or moment.time.tzinfo is None:
        raise BadInput("moment: give the one that came with the first page")
    context = call.create_read_context(f"@{moment.seq}")
    context.moment = replace(moment, trust=context.moment.trust)
    return context


@operation("questions", Access.PERSON)
def list_questions(call: CallContext) -> list[Question]:
    """List the named audit questions and their parameters."""
    return list(questions.load_questions().values())


@operation("question", Access.READER)
def answer_question(
    call: CallContext,
    name: str,
    parameters: dict[str, str | int] | None = None,
    as_of: str | None = None,
    filter: str = "",
    offset: int = 0,
    limit: int = 1000,
    moment: Moment | None = None,
) -> Answer:
    """Return a page of the answer to the question `name`.

    For later pages, send the first page's `moment`.
    """
    context = _create_page_context(call, as_of, moment)
    return questions.answer_question(context, name, parameters or {}, filter, offset, limit)


@operation("sparql", Access.READER)
def run_sparql(
    call: CallContext,
    query: str,
    filter: str = "",
    as_of: str | None = None,
    enriched: bool = False,
    seconds: float = 30,
) -> Answer:
    """Run the SPARQL `query` on the entries that match `filter`, with a timeout of `seconds`."""

    scope = GraphScope(call.create_read_context(as_of), filter, enriched)
    reply = store_pool.run_sparql(scope, Query(query, seconds))
    return Answer.from_json_lines(scope.context.moment, scope.ledger, reply.content)


@operation("graphs", Access.READER)
def list_graphs(
    call: CallContext,
    filter: str = "",
    as_of: str | None = None,
    enriched: bool = False,
    offset: int = 0,
    moment: Moment | None = None,
) -> Graphs:
    """Return a page of N-Quads for entries matching `filter`.

    For later pages, send the first page's `moment`.
    """

    scope, offset = (
        GraphScope(_create_page_context(call, as_of, moment), filter, enriched),
        max(offset, 0),
    )
    total = len(scope.seqs)
    end = min(offset + BATCH_SIZE, total)
    return Graphs(scope.context.moment, scope.ledger, total, end, scope.project_graphs(offset))


@operation("enrich", Access.SIGNATURE)
def enrich_graph(call: CallContext, envelope: Envelope) -> Recorded:
    """Log the external triples in `envelope` as PROPOSED, if they pass SHACL validation."""

    signed, state = statements.verify_envelope(call, envelope), call.engine.snapshot.state
    act, signer = signed.parsed.act, state.find_person_by_key(signed.parsed.key)
    if not isinstance(act, Enrich) or signer is None:
        raise BadInput(f"this takes a {Enrich.TYPE} statement")
    act.authorize_signer(state, signer)
    act.check_preconditions(state, signer)
    context = ReadContext(call.engine, replace(signer, tenants=(act.tenant,)))
    check_enrichment(context, act.tenant, act.triples)
    return statements.commit_statement(call, signed)
