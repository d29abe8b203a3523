"""Namespaces and IRIs of the graph."""

import re

from attestory.ledger.entry_graph import GOV, RDF, XSD

NAMESPACES = {
    "gov": GOV,
    "prov": "http://www.w3.org/ns/prov#",
    "rdf": RDF,
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "xsd": XSD,
}
_NUMBERED_KINDS = (
    "entry",
    "action",
    "decision",
    "hold",
    "vote",
    "outcome",
    "change",
    "contradiction",
)
_NAMED_KINDS = (
    "human",
    "agent",
    "mandate",
    "policy",
    "risk",
    "control",
    "record",
    "belief",
    "revision",
)
_POSITION_PATTERN = re.compile(rf"(?:{'|'.join(_NUMBERED_KINDS)}):(0|[1-9][0-9]{{0,14}})")


def get_base_iri(ledger: str) -> str:
    """Return the IRI prefix of `ledger`. It is unique, so several ledgers can share one store."""
    return f"urn:attestory:{ledger[:16]}:"


def get_prefixes(ledger: str) -> dict[str, str]:
    """Return the prefixes that a query may use without declaring them."""
    return NAMESPACES | {
        kind: f"{get_base_iri(ledger)}{kind}:" for kind in (*_NUMBERED_KINDS, *_NAMED_KINDS)
    }


def parse_iri_seq(iri: str, ledger: str) -> int | None:
    """Return the entry position in a numbered node's `iri`, or None for any other IRI."""
    base_iri = get_base_iri(ledger)
    match = iri.startswith(base_iri) and _POSITION_PATTERN.fullmatch(iri, len(base_iri))
    return int(match[1]) if match else None


def compact_iri(value: str, ledger: str) -> str:
    """Return the IRI `value` as a prefixed name, as a query would write it."""
    for name, namespace in NAMESPACES.items():
        if value.startswith(namespace):
            return f"{name}:{value.removeprefix(namespace)}"
    return value.removeprefix(get_base_iri(ledger))
