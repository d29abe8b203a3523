"""Operations that read the entities, relations and claims extracted from documents."""

from attestory.ledger.entry import DEFAULT_TENANT
from attestory.operations.access import Access, CallContext
from attestory.operations.registry import operation
from attestory.queries import known_entities, subgraph
from attestory.queries.edges import Triple
from attestory.queries.known_entities import Familiar
from attestory.queries.subgraph import Subgraph


def _resolve_tenant(call: CallContext, tenant: str | None) -> str:
    """Return `tenant` if set, else the calling agent's tenant, else the default tenant."""
    agent = call.find_agent(call.engine.snapshot.state)
    return tenant or (agent.tenant if agent else DEFAULT_TENANT)


@operation("subgraph", Access.MEMORY)
def get_subgraph(
    call: CallContext,
    question: str,
    hops: int = 2,
    as_of: str | None = None,
    tenant: str | None = None,
) -> Subgraph:
    """Return the edges within `hops` of the entities in `question`.

    Each edge has its quotes, trust state and contradictions.
    """
    return subgraph.build_subgraph(call.create_memory_read_context(as_of), question, hops, tenant)


@operation("whole_graph", Access.MEMORY)
def get_full_graph(
    call: CallContext, as_of: str | None = None, tenant: str | None = None
) -> Subgraph:
    """Return every entity, relation and claim of `tenant`, with all their quotes."""
    return subgraph.build_tenant_graph(
        call.create_memory_read_context(as_of), _resolve_tenant(call, tenant)
    )


@operation("familiar", Access.MEMORY)
def find_known_entities(
    call: CallContext,
    names: tuple[str, ...] = (),
    triples: tuple[Triple, ...] = (),
    ids: tuple[str, ...] = (),
    tenant: str | None = None,
) -> Familiar:
    """Return which of `names`, `triples` and `ids` are stored or held, and similar names."""
    return known_entities.find_known_entities(
        call.create_memory_read_context(), _resolve_tenant(call, tenant), names, triples, ids
    )
