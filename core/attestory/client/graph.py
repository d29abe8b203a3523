"""Read the graph and question answers page by page, and log an RDF file."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from attestory.authority.enrichment import Enrich
from attestory.client.base import BaseClient, ProgressCallback
from attestory.client.pagination import prefetch_pages
from attestory.graph.answer import Answer
from attestory.graph.questions import MAX_ROWS
from attestory.operations import graph, ledger
from attestory.operations.statements import Recorded
from attestory.parsing.input_files import Source, prefix_errors
lazy from attestory.graph import files
lazy from attestory.graph.projection import TripleDeduplicator

_FIRST_PAGE_ROWS = 1000


def iter_question_pages(
    client: BaseClient,
    name: str,
    parameters: Mapping[str, str | int] | None,
    as_of: str | None,
    filter: str,
) -> Iterator[Answer]:
    fetch_page = partial(
        graph.answer_question.bind(client), name, dict(parameters or {}), filter=filter
    )

    def iter_pages() -> Iterator[Answer]:
        yield (page := fetch_page(as_of, limit=min(_FIRST_PAGE_ROWS, MAX_ROWS)))
        offset = 0
        while page.more:
            offset += len(page.rows)
            yield (page := fetch_page(offset=offset, limit=MAX_ROWS, moment=page.moment))

    return prefetch_pages(iter_pages())


def enrich_graph(client: BaseClient, file: Source, tenant: str, source: str | None) -> Recorded:
    ledger_id = client.call(ledger.get_status).ledger
    triples = files.skolemize_blank_nodes(
        files.read_triples(file, ledger_id), ledger_id
    ).removesuffix("\n")
    act = Enrich(tenant, source or Path(file).name, triples)
    with prefix_errors(file):
        client.rehearse(act)
        return client.call(graph.enrich_graph, client.sign(act))


def iter_graph_pages(
    client: BaseClient,
    page: graph.Graphs,
    filter: str,
    enriched: bool,
    progress: ProgressCallback | None,
) -> Iterator[list[str]]:

    deduplicate = TripleDeduplicator()
    while True:
        yield list(map(deduplicate, page.graphs))
        if progress:
            progress(page.next)
        if page.next >= page.total:
            return
        page = client.call(graph.list_graphs, filter, None, enriched, page.next, page.moment)
