"""Render a belief's revision and provenance, gate findings, and an action's citations."""

from collections.abc import Sequence

from attestory.inputs import DEFAULT_TENANT
from attestory.results import Belief, Cited, Finding, MemoryVerdict, Node
from attestory.timestamps import format_display_time
from attestory_console.render.details.quotes import add_quote, add_quoted_fields
from attestory_console.render.labels import TRUST_LABELS, format_agent_id
from attestory_console.render.layout import Document, build_line

_FINDING_PREFIXES = {
    MemoryVerdict.ALLOW: ("· ", "muted"),
    MemoryVerdict.REQUIRE_APPROVAL: ("◆ ", "warn.strong"),
}


def get_nondefault_tenant(node: Node) -> str | None:
    return None if node.tenant == DEFAULT_TENANT else node.tenant


def add_provenance(document: Document, belief: Belief) -> Document:
    format_time = format_display_time if document.is_printed else "{:%F}".format
    end_label = f" until {format_time(belief.valid_until)}" if belief.valid_until else ""
    return document.add_fields(
        (
            "by",
            format_agent_id(document, belief.writer) if belief.writer_is_agent else belief.writer,
        ),
        (
            "tenant",
            belief.node.tenant if document.is_printed else get_nondefault_tenant(belief.node),
        ),
        ("scope", belief.scope),
        ("at", format_display_time(belief.at)),
        ("valid", f"from {format_time(belief.valid_from)}{end_label}"),
        ("class", belief.source_class),
        ("entry", build_line(f"#{belief.seq} ", TRUST_LABELS[belief.integrity].to_text())),
        ("gap", belief.gap),
        ("submitted term", belief.term_given),
        ("protected", belief.protected_by),
        ("approved in", f"hold {belief.hold}" if document.is_printed and belief.hold else None),
    )


def add_revision(document: Document, belief: Belief, *, untruncated: bool = False) -> Document:
    add_quoted_fields(document, belief.fields, untruncated=untruncated)
    return add_provenance(
        add_quoted_fields(document, {"source": belief.source}, untruncated=untruncated), belief
    )


def add_findings(document: Document, gate_findings: Sequence[Finding]) -> None:
    if gate_findings:
        document.add_heading("gate findings")
    for finding in gate_findings:
        prefix = _FINDING_PREFIXES.get(finding.verdict, ("✗ ", "bad.strong"))
        document.add_prefixed(prefix, (f"{finding.check} ", "bold"), finding.message)


def add_citations(document: Document, cited: Sequence[Cited]) -> None:
    if cited:
        document.add_heading("beliefs cited", (" not used in the verdict", "muted"))
    for citation in cited:
        revision_label = (
            (f" revision {citation.revision}", "muted")
            if citation.revision
            else (" no such belief then", "bad")
        )
        since = (
            f"  ◆ since {' and '.join(citation.since)}" if citation.since else "",
            "warn.strong",
        )
        already = (f"  ◆ already {citation.already}" if citation.already else "", "warn.strong")
        document.add_paragraph((citation.id, "bold"), revision_label, already, since)
        if citation.claim:
            add_quote(document, citation.claim)
