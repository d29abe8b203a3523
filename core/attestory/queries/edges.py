"""Present memory as a graph: a belief that refers to nodes is an edge with supporting quotes."""

from collections import defaultdict
from typing import NamedTuple

import msgspec
from msgspec import Struct

from attestory.ledger.trust import TrustState
from attestory.memory.batch import parse_flag, to_text
from attestory.memory.kinds import EVIDENCE, RELATION
from attestory.memory.state import MemoryState, Node, Revision, SourceClass
from attestory.queries.context import ReadContext
from attestory.queries.revisions import get_integrity

_MAX_CONFLICTING_CLAIMS = 5
_REFERRERS_PER_QUOTE = 40
"""How many of a belief's referrers are scanned for each quote requested."""


class Quote(Struct, frozen=True, omit_defaults=True):
    """Where an item came from, as its writer recorded it."""

    quote: str
    document: str = ""
    sha256: str = ""
    span: tuple[int, int] | None = None
    model: str = ""
    prompt_version: str = ""
    schema_version: str = ""


class Entity(Struct, frozen=True):
    id: str
    name: str
    tenant: str
    type: str
    description: str
    aliases: list[str]
    quotes: list[Quote]


class Rival(Struct, frozen=True):
    """A claim that contradicts an edge."""

    id: str
    claim: str
    detector: str


class Edge(Struct, frozen=True):
    id: str
    tenant: str
    subject: str
    predicate: str
    object: str
    """A name, or a value. Empty for a claim about one thing."""
    denied: bool
    statement: str
    ends: list[str]
    """The ids of the nodes that it joins."""
    quotes: list[Quote]
    source: str
    source_class: SourceClass
    writer: str
    seq: int
    integrity: TrustState
    contradictions: list[Rival]


class Triple(NamedTuple):
    subject: str
    predicate: str
    object: str
    denied: bool


def get_endpoints(state: MemoryState, belief: Revision) -> list[Node]:
    """Return the nodes that `belief` refers to, subject first, whatever the schema's order."""
    references = state.iter_references(belief.node, belief.content.fields)
    return [
        state.resolve_alias(endpoint)
        for _, endpoint in sorted(references, key=lambda ref: ref[0] != "subject")
    ]


def get_triple(state: MemoryState, belief: Revision) -> Triple:
    """Return `belief` as a triple, with aliases resolved to their current names."""
    content, fields = belief.content, belief.content.fields
    names = [endpoint.key for endpoint in get_endpoints(state, belief)]
    if belief.node.kind != RELATION or not names:
        return Triple(", ".join(names), belief.node.kind, "", False)
    predicate = to_text(fields.get("predicate")) or (content.gap.slug if content.gap else "")
    object_name = names[1] if names[1:] else to_text(fields.get("value"))
    return Triple(names[0], predicate, object_name, parse_flag(fields.get("denied")) is True)


def collect_quotes(state: MemoryState, belief: Revision, max_quotes: int | None) -> list[Quote]:
    """Return up to `max_quotes` quotes: the belief's own first, then those of its evidence."""
    referrers = state.referrers.get(belief.node, ())[
        : max_quotes and max_quotes * _REFERRERS_PER_QUOTE
    ]
    evidence = filter(None, (state.get_belief(node) for node in referrers if node.kind == EVIDENCE))
    quotes: dict[tuple[str, str], Quote] = {}
    for source in (belief, *(item for item in evidence if state.refers_to(item, belief.node))):
        fields = source.content.fields
        try:
            quote = msgspec.convert(fields, Quote)
        except msgspec.ValidationError:
            quote = Quote(to_text(fields.get("quote")))
        if quote.quote:
            quotes.setdefault((quote.document, quote.quote), quote)
    return list(quotes.values())[:max_quotes]


def build_edges(
    context: ReadContext, beliefs: list[Revision], max_quotes: int | None
) -> list[Edge]:
    """Build an edge for each belief. Relations that an alias makes equal merge, with all quotes."""
    state = context.state
    edges_by_key: dict[object, Edge] = {}
    for belief in beliefs:
        node, content, triple = belief.node, belief.content, get_triple(state, belief)
        conflicting_claims = [
            Rival(contradiction.nodes[side].id, contradiction.claims[side], contradiction.detector)
            for contradiction in state.list_contradictions(node)
            if contradiction.resolution is None
            for side in [contradiction.get_other_index(node)]
        ]
        edge = Edge(
            node.id,
            node.tenant,
            *triple,
            statement=state.get_claim_text(node, content).strip() or node.key,
            ends=[endpoint.id for endpoint in get_endpoints(state, belief)],
            quotes=collect_quotes(state, belief, max_quotes),
            source=content.source,
            source_class=content.source_class,
            writer=content.writer.name,
            seq=belief.seq,
            integrity=get_integrity(context, belief.seq)[0],
            contradictions=conflicting_claims[-_MAX_CONFLICTING_CLAIMS:],
        )
        first = edges_by_key.setdefault((node[:2], triple) if node.kind == RELATION else node, edge)
        if first is not edge:
            first.quotes.extend([quote for quote in edge.quotes if quote not in first.quotes])
            first.contradictions.extend(edge.contradictions)
    return list(edges_by_key.values())


def build_entities(context: ReadContext, nodes: list[Node], max_quotes: int | None) -> list[Entity]:
    state, aliases = context.state, defaultdict(list)
    for alias in state.aliases.values():
        aliases[alias.target].append(alias.node.key)
    return [
        Entity(
            belief.node.id,
            belief.node.key,
            belief.node.tenant,
            to_text(belief.content.fields.get("type")) or belief.node.kind,
            to_text(belief.content.fields.get("description")),
            aliases.get(belief.node, []),
            [] if max_quotes == 0 else collect_quotes(state, belief, max_quotes),
        )
        for belief in filter(None, map(state.get_belief, nodes))
    ]
