"""Validate RDF against `ontology/shapes.ttl` with pySHACL."""

import logging
import threading
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from msgspec import Struct
lazy import pyoxigraph
lazy import pyshacl
lazy from rdflib import SH, Graph
lazy from rdflib.exceptions import ParserError

from attestory.errors import BadInput, NotFound
from attestory.graph import terms
from attestory.graph.projection import project_entry, to_ntriples
from attestory.ledger.entry_graph import GOV, TRIPLE_PATTERN
from attestory.queries.context import ReadContext

_MAX_REPORTED_VIOLATIONS = 5
_shapes_lock = threading.Lock()  # pySHACL mutates the shapes graph


class Violation(Struct, frozen=True, order=True):
    node: str
    path: str
    constraint: str
    value: str
    message: str


class Validation(Struct, frozen=True):
    conforms: bool
    triples: int
    violations: list[Violation]


@cache
def _load_shapes() -> Graph:

    # It logs a traceback for each ill-typed literal, which the shapes report in one line.
    logging.getLogger("rdflib.term").setLevel(logging.ERROR)
    return Graph().parse(data=(files("attestory.ontology") / "shapes.ttl").read_text("utf-8"))


def _parse_ntriples(triples: str) -> Graph:

    try:
        return Graph().parse(data=triples, format="nt")
    except ParserError as error:
        unsupported = "a triple term, a text direction or a space in an IRI"
        raise BadInput(f"the validator cannot read {unsupported}: {str(error)[:200]}") from None


def validate_graphs(parts: Iterable[str]) -> Validation:
    """Validate each N-Triples text in `parts` separately. No shape spans two entries' graphs."""

    triple_count, violations = 0, set()
    for part in parts:
        with _shapes_lock:
            shapes, data = _load_shapes(), _parse_ntriples(part)
            report = pyshacl.validate(data, shacl_graph=shapes, inplace=True)[1]
        triple_count += len(data)
        for result in report.objects(None, SH.result):
            get_value = dict(report.predicate_objects(result)).get
            constraint = str(get_value(SH.sourceConstraintComponent)).removeprefix(str(SH))
            violations.add(
                Violation(
                    node=str(get_value(SH.focusNode)),
                    path=str(get_value(SH.resultPath, "")),
                    constraint=constraint.removesuffix("ConstraintComponent"),
                    value=str(get_value(SH.value, "")),
                    message=str(get_value(SH.resultMessage, "")),
                )
            )
    return Validation(not violations, triple_count, sorted(violations))


def check_enrichment(context: ReadContext, tenant: str, triples: str) -> None:
    """Raise BadInput unless `triples` conform together with the entries that they refer to.

    This stops enrichment from restating a verdict. `context` must be limited to `tenant`.
    """
    ledger, entry_triples = context.head.state.first_entry, []
    subjects, values = _parse_enrichment(triples, ledger)
    described = {terms.parse_iri_seq(term[1:-1], ledger): term[1:-1] for term in subjects}
    referenced = {terms.parse_iri_seq(term[1:-1], ledger) for term in values} | described.keys()
    for seq in sorted(seq for seq in referenced if seq is not None):
        try:
            entry_triples.append(to_ntriples(project_entry(seq, context.get_line(seq), ledger)))
        except NotFound:
            if seq in described:
                raise BadInput(
                    f"it describes {terms.compact_iri(described[seq], ledger)}, and the tenant "
                    f"{tenant} has no entry {seq}; give that entry's tenant"
                ) from None
    if violations := validate_graphs([f"{''.join(entry_triples)}{triples}\n"]).violations:
        summary = "; ".join(
            f"{terms.compact_iri(violation.node, ledger)} "
            f"{terms.compact_iri(violation.path, ledger)}: {violation.message}"
            for violation in violations[:_MAX_REPORTED_VIOLATIONS]
        )
        raise BadInput(f"it does not pass the shapes ({len(violations):,} violations): {summary}")


def _parse_enrichment(triples: str, ledger: str) -> tuple[set[str], set[str]]:
    """Return the subjects and objects.

    Raise BadInput for a line that enrichment may not contain.
    """

    subjects, values = set(), set()
    for line in triples.split("\n"):
        if not (match := TRIPLE_PATTERN.fullmatch(line)):
            raise BadInput(f"not a plain triple of IRIs and a value: {line[:200]}")
        subject, predicate, value = match.groups()
        if subject.startswith(f"<{terms.get_base_iri(ledger)}entry:"):
            raise BadInput(f"enrichment may point to an entry, but not describe one: {subject}")
        if predicate == f"<{GOV}sourceClass>" and value != '"PROPOSED"':
            raise BadInput(f"enrichment is always PROPOSED, and this claims to be {value[:40]}")
        subjects.add(subject)
        values.add(value)
    try:
        quads = pyoxigraph.parse(triples, pyoxigraph.RdfFormat.N_TRIPLES)
        if "\n".join(f"{quad} ." for quad in quads) != triples:
            raise SyntaxError("escape only what N-Triples must")
    except SyntaxError as error:
        raise BadInput(f"not canonical N-Triples: {error}") from None
    return subjects, values
