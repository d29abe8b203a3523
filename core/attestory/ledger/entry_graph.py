"""Accumulate the RDF triples of one entry, and format its IRIs and values as N-Triples terms."""

import re
from collections.abc import Callable
from functools import lru_cache
from json.encoder import encode_basestring
from typing import Any
from urllib.parse import quote

GOV = "urn:attestory:governance#"
XSD = "http://www.w3.org/2001/XMLSchema#"
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RDF_TYPE = f"<{RDF}type>"
TRUE_LITERAL = f'"true"^^<{XSD}boolean>'
_IRI = r'<[^\x00-\x20<>"{}|^`\\]+>'
TRIPLE_PATTERN = re.compile(
    rf'({_IRI}) ({_IRI}) ({_IRI}|"(?:[^"\\\n\r]++|\\.)*+"(?:\^\^{_IRI}|@[a-zA-Z0-9-]+)?) \.'
)
"""Matches one enrichment triple. It rejects graph names, blank nodes and nested triples."""


type Fields = dict[str, Any]
type RdfMapping = Callable[[EntryGraph, Fields], None]
"""Adds the nodes for the JSON fields of an entry's body or act."""


class EntryGraph:
    def __init__(self, seq: int, base: str, includes_enrichment: bool) -> None:
        self.seq, self.base_iri, self.includes_enrichment = seq, base, includes_enrichment
        self.iri = f"<{base}entry:{seq}>"
        self.triples: list[str] = []
        self.source_class = "DERIVED"
        self.entry_type = self.tenant = ""
        self.signer: str | None = None

    def add_triples(
        self, node: str | None, kind: str | None, /, **values: str | list[str] | None
    ) -> None:
        """Add `values` as properties of `node`. Pass `kind` only if this entry creates it."""
        triples = self.triples
        if kind:
            triples.append(f"{node} {RDF_TYPE} <{GOV}{kind}>")
        for name, value in values.items():
            if type(value) is str:
                triples.append(f"{node} <{GOV}{name}> {value}")
            elif value:
                triples += [f"{node} <{GOV}{name}> {item}" for item in dict.fromkeys(value)]

    def build_optional_iri(self, kind: str, name: str | None) -> str | None:
        return None if name is None else self.build_iri(kind, name)

    def build_iri(self, kind: str, *parts: str) -> str:
        return f"<{self.base_iri}{kind}:{escape_iri_parts(*parts)}>"

    def build_seq_iri(self, kind: str, seq: int | None) -> str | None:
        return None if seq is None else f"<{self.base_iri}{kind}:{seq:d}>"

    def build_local_iri(self, kind: str) -> str:
        """Build an IRI from this entry's position, so a permit and its replay never merge."""
        return f"<{self.base_iri}{kind}:{self.seq}>"

    def build_belief_iri(self, kind: str, key: str, scope: str = "") -> str:
        return self.build_iri("belief", self.tenant, kind, key, *([scope] if scope else []))


@lru_cache(maxsize=4096)
def escape_iri_parts(*parts: str) -> str:
    """Percent-encode `parts` and join them with colons, so that no two ids collide."""
    return ":".join(quote(part, safe="", errors="surrogatepass") for part in parts)


def format_string(value: str) -> str:
    """Format a string literal. Every JSON escape is also a valid N-Triples escape."""
    return encode_basestring(value)


def format_integer(value: int) -> str:
    return f'"{value:d}"^^<{XSD}integer>'


def format_optional_string(value: str | None) -> str | None:
    return None if value is None else format_string(value)


def format_optional_integer(value: int | None) -> str | None:
    return None if value is None else format_integer(value)


def format_datetime(value: str) -> str:
    return f"{format_string(value)}^^<{XSD}dateTime>"
