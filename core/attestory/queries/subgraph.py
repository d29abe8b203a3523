"""Collect the edges within a few hops of the nodes that a question mentions.

The traversal limits the number of edges at every node.
"""

from math import ceil

from msgspec import Struct

from attestory.errors import BadInput
from attestory.memory.kinds import CLAIM, ENTITY, EVIDENCE, RELATION
from attestory.memory.state import Node, Revision
from attestory.memory.tokenizer import get_content_words, strip_suffix
from attestory.queries.beliefs import check_memory_tenant
from attestory.queries.context import Moment, ReadContext
from attestory.queries.edges import Edge, Entity, build_edges, build_entities, get_endpoints
from attestory.queries.name_index import find_mentioned_nodes

MAX_QUESTION_LENGTH = 4000
MAX_HOPS = 6
MAX_SEEDS = 12
MAX_EDGES = 150
MAX_QUOTES = 3
_MAX_EDGES_PER_SEED, _MAX_EDGES_PER_NODE = 60, 15
_CANDIDATES_PER_EDGE = 15
"""How many of a node's newest edges are ranked for each edge that may be returned."""


class Subgraph(Struct, frozen=True):
    moment: Moment
    seeds: list[str]
    entities: list[Entity]
    edges: list[Edge]
    """Ordered by distance from the seeds."""
    cut_at: list[str]
    """Nodes that have, or may have, more edges than were returned."""


def build_subgraph(context: ReadContext, question: str, hops: int, tenant: str | None) -> Subgraph:
    if not question.strip() or len(question) > MAX_QUESTION_LENGTH:
        raise BadInput(f"question must have 1 to {MAX_QUESTION_LENGTH:,} characters")
    if not 1 <= hops <= MAX_HOPS:
        raise BadInput(f"hops must be from 1 to {MAX_HOPS}, not {hops}")
    check_memory_tenant(context, tenant)
    mentioned = find_mentioned_nodes(context, question, tenant)
    seeds, truncated = mentioned[:MAX_SEEDS], mentioned[MAX_SEEDS:]
    query_stems = [strip_suffix(word) for word in get_content_words(question)][:24]
    selected: dict[Node, Revision] = {}
    visited, frontier = dict.fromkeys(seeds), seeds
    for hop in range(hops):
        # Visit low-degree nodes first, so their unused quota goes to high-degree nodes.
        ordered = sorted(frontier, key=lambda node: len(context.state.referrers.get(node, ())))
        frontier = []
        for index, node in enumerate(ordered):
            quota = ceil((MAX_EDGES - len(selected)) / (len(ordered) - index))
            max_edges = min(quota, _MAX_EDGES_PER_NODE if hop else _MAX_EDGES_PER_SEED)
            beliefs, is_truncated = _select_edges(context, node, max_edges, query_stems, selected)
            truncated += [node] * is_truncated
            for belief in beliefs:
                selected[belief.node] = belief
                unvisited = [
                    end for end in get_endpoints(context.state, belief) if end not in visited
                ]
                visited.update(dict.fromkeys(unvisited))
                frontier += unvisited
    return Subgraph(
        context.moment,
        [seed.id for seed in seeds],
        build_entities(context, list(visited), 0),
        build_edges(context, list(selected.values()), MAX_QUOTES),
        [node.id for node in truncated],
    )


def _select_edges(
    context: ReadContext,
    node: Node,
    max_edges: int,
    query_stems: list[str],
    selected: dict[Node, Revision],
) -> tuple[list[Revision], bool]:
    """Return up to `max_edges` edges of `node`, and whether it may have more.

    Edges that contain `query_stems` rank first.
    """
    state = context.state
    candidates: list[Revision] = []
    scanned_count = 0
    for referrer in reversed(state.referrers.get(node, ())):
        if referrer.kind == EVIDENCE or referrer in selected:
            continue
        if (scanned_count := scanned_count + 1) > max_edges * _CANDIDATES_PER_EDGE:
            break
        if (belief := state.get_belief(referrer)) and not belief.content.has_ended(
            context.moment.time
        ):
            candidates.append(belief)
    if len(candidates) > max_edges:
        candidates.sort(key=lambda belief: -sum(word in belief.text for word in query_stems))
    beliefs = [belief for belief in candidates[:max_edges] if state.refers_to(belief, node)]
    return beliefs, len(candidates) > max_edges or scanned_count > max_edges * _CANDIDATES_PER_EDGE


def build_tenant_graph(context: ReadContext, tenant: str) -> Subgraph:
    """Return every entity, relation and claim of `tenant`, with all their quotes."""
    check_memory_tenant(context, tenant)
    state = context.state

    def list_nodes(kind: str) -> list[Node]:
        return (
            state.partitions.get((tenant, "", kind), [])
            if context.reader.can_access(tenant)
            else []
        )

    beliefs = list(filter(None, map(state.get_belief, list_nodes(RELATION) + list_nodes(CLAIM))))
    nodes = build_entities(context, list_nodes(ENTITY), None)
    return Subgraph(context.moment, [], nodes, build_edges(context, beliefs, None), [])
