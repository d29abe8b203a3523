"""Project one entry to one named graph, using only that entry."""

from contextlib import suppress

import msgspec

from attestory.errors import AttestoryError
from attestory.graph import terms
from attestory.ledger.entry import FORMAT_VERSION, Entry
from attestory.ledger.entry_graph import (
    EntryGraph,
    Fields,
    format_datetime,
    format_integer,
    format_optional_string,
    format_string,
)
from attestory.ledger.merkle_tree import hash_leaf
from attestory.state.registry import ENTRY_TYPES

_decode_entry = msgspec.json.Decoder(Entry[Fields]).decode
_MALFORMED_ENTRY_ERRORS = (
    AttestoryError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


def build_graph_iri(seq: int, ledger: str) -> str:
    """Return the IRI of the graph of entry `seq`, which is also that of its Evidence node."""
    return f"{terms.get_base_iri(ledger)}entry:{seq}"


def project_entry(seq: int, line: bytes, ledger: str, *, enriched: bool = False) -> str:
    """Return the entry's graph as N-Quads. `ledger` is the hash of entry 0.

    Enrichment triples are omitted unless `enriched`. An entry of an unknown type or structure still
    gets its Evidence node.
    """
    graph = EntryGraph(seq, terms.get_base_iri(ledger), enriched)
    with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
        entry = _decode_entry(line)
        try:
            if entry.v == FORMAT_VERSION:
                _describe_entry(graph, entry)
        except _MALFORMED_ENTRY_ERRORS:
            graph.triples.clear()
        graph.add_triples(
            graph.iri,
            None,
            entryType=format_string(entry.type),
            recordedAt=format_datetime(entry.at),
            tenant=format_optional_string(entry.tenant),
        )
    leaf, source_class = f'"{hash_leaf(line).hex()}"', format_string(graph.source_class)
    graph.add_triples(
        graph.iri, "Evidence", seq=format_integer(seq), leafHash=leaf, sourceClass=source_class
    )
    quad_suffix = f" {graph.iri} .\n"
    return quad_suffix.join(graph.triples) + quad_suffix


def _describe_entry(graph: EntryGraph, entry: Entry[Fields]) -> None:
    body, graph.entry_type, graph.tenant = entry.body, entry.type, entry.tenant or ""
    if statement := body.get("statement"):
        body = statement["act"]
        graph.signer = graph.build_optional_iri("human", statement["signer"])
        graph.source_class = "AUTHORITATIVE"
        graph.add_triples(graph.iri, None, signedBy=graph.signer)
    if (entry_type := ENTRY_TYPES.get(entry.type)) and entry_type.rdf:
        entry_type.rdf(graph, body)


def to_ntriples(graph: str) -> str:
    """Convert the output of `project_entry` to N-Triples."""
    return graph.replace(graph[graph.rindex(" <") :], " .\n")


class TripleDeduplicator:
    """Removes each triple from every graph but the first that contains it.

    Duplicates would be counted twice in the union graph.
    """

    def __init__(self) -> None:
        self._first_graph_by_triple: dict[str, str] = {}
        self._markers = [
            f'#entryType> "{name}"'
            for name, entry_type in ENTRY_TYPES.items()
            if entry_type.repeats_triples
        ]

    def __call__(self, graph: str) -> str:
        if not any(marker in graph for marker in self._markers):
            return graph
        quads = (line[:-2].rpartition(" ") for line in graph.split("\n")[:-1])
        get_first_graph = self._first_graph_by_triple.setdefault
        return "".join(
            f"{triple} {name} .\n"
            for triple, _, name in quads
            if get_first_graph(triple, name) == name
        )
