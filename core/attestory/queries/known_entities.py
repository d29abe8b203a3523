"""Look up existing entities and relations, so an extractor adds evidence instead of duplicates."""

from collections.abc import Sequence
from functools import cache

from msgspec import Struct

from attestory.memory.batch import to_text
from attestory.memory.entries import Proposal
from attestory.memory.kinds import ENTITY, RELATION
from attestory.memory.state import Node
from attestory.memory.tokenizer import get_content_words, get_initials, split_words
from attestory.queries.context import ReadContext
from attestory.queries.edges import Triple, get_triple
from attestory.queries.name_index import get_name_index

MAX_BLOCK_SIZE = 30
"""A word that more names share is not used to select duplicate candidates."""


class Known(Struct, frozen=True):
    """A node that has a current belief or a pending hold."""

    key: str
    type: str = ""
    description: str = ""
    document: str = ""
    quote: str = ""


class Familiar(Struct, frozen=True):
    nodes: dict[str, Known]
    """Keyed by the requested id. An alias resolves to its target."""
    relations: list[Known | None]
    """For each triple, the equivalent belief, whatever its key."""
    blocks: dict[str, list[Known]]
    """For each name, the entities that share a rare word or initials with it."""


def find_known_entities(
    context: ReadContext,
    tenant: str,
    names: Sequence[str],
    triples: Sequence[Triple],
    ids: Sequence[str],
) -> Familiar:
    context.check_tenant_access(tenant)
    state, index = context.state, get_name_index(context, (tenant, "", ENTITY))
    relations_by_node: dict[Node, dict[Triple, Node]] = {}

    def resolve_node(kind: str, key: str) -> Node:
        return state.resolve_alias(Node(tenant, "", kind, key))

    def get_known(node: Node | None) -> Known | None:
        if node is None:
            return None
        proposals = map(
            Proposal.from_hold, state.iter_pending_holds(state.node_holds.get(node, ()))
        )
        if (record := state.get_belief(node) or next(proposals, None)) is None:
            return None
        field_names = Known.__struct_fields__[1:]
        return Known(node.key, *(to_text(record.content.fields.get(name)) for name in field_names))

    @cache
    def count_referrers(node: Node) -> int:
        return len(state.referrers.get(node, ()))

    def find_relation(triple: Triple) -> Node | None:
        subject, object_node = (
            resolve_node(ENTITY, triple.subject),
            resolve_node(ENTITY, triple.object),
        )
        endpoints = [subject, object_node] if state.get_belief(object_node) else [subject]
        endpoint = min(endpoints, key=count_referrers)
        if endpoint not in relations_by_node:
            relations = [
                candidate
                for candidate in state.referrers.get(endpoint, ())
                if candidate.kind == RELATION
            ]
            beliefs = filter(None, map(state.get_belief, relations))
            relations_by_node[endpoint] = {
                get_triple(state, belief): belief.node for belief in beliefs
            }
        return relations_by_node[endpoint].get(
            triple._replace(subject=subject.key, object=object_node.key)
        )

    def list_candidates(name: str) -> list[Known]:
        blocks = [index.by_word.get(word, []) for word in sorted(get_content_words(name))]
        blocks += [index.by_full_name.get((form,), []) for form in sorted(get_initials(name))]
        blocks += [index.by_initials.get("".join(split_words(name)), [])]
        members = dict.fromkeys(
            candidate for nodes in blocks if len(nodes) <= MAX_BLOCK_SIZE for candidate in nodes
        )
        return list(filter(None, map(get_known, members)))

    known_by_id = {name: get_known(resolve_node(*name.partition(":")[::2])) for name in ids}
    return Familiar(
        {name: record for name, record in known_by_id.items() if record},
        [get_known(find_relation(triple)) for triple in triples],
        {name: list_candidates(name) for name in names if not known_by_id.get(f"{ENTITY}:{name}")},
    )
