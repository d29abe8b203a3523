"""Render the open ledger's evidence and anchors, and one fault with its recovery steps."""

from datetime import datetime

from attestory.errors import AttestoryError
from attestory.results import Dependents, Fault, Report, Status
from attestory.timestamps import format_display_time, format_duration, get_system_time
from attestory_console.render.details.receipt import add_entry_list
from attestory_console.render.labels import format_count
from attestory_console.render.layout import Document, build_line

_OK_PREFIX, _UNKNOWN_PREFIX, _ERROR_PREFIX = ("✓ ", "good"), ("? ", "warn"), ("✗ ", "bad")
_RELATION_LABELS = {
    "equal": (_OK_PREFIX, "matches"),
    "grown": (_OK_PREFIX, "extends"),
    "truncated": (_ERROR_PREFIX, "is a truncated copy of"),
    "forked": (_ERROR_PREFIX, "forked from"),
    "replaced": (_ERROR_PREFIX, "is not the ledger of"),
    "unknown": (_UNKNOWN_PREFIX, "cannot be compared with"),
    "lost": (_UNKNOWN_PREFIX, "lacks, with an owner's signed acceptance, entries in"),
    "unreached": (_UNKNOWN_PREFIX, "could not reach"),
}
_ANCHOR_STATE_PREFIXES = {
    "current": _OK_PREFIX,
    "behind": _OK_PREFIX,
    "unreached": _UNKNOWN_PREFIX,
    "contradicted": _ERROR_PREFIX,
}
_RECOVERY_STEPS = (
    "Find your newest backup, or an anchor that keeps entries.",
    "Run `attestory recover --from COPY`. It keeps the damaged files as evidence.",
    "Find out who could write to these files.",
)


def format_fault_range(fault: Fault) -> str:
    return f"#{fault.seq}" + (f"–#{fault.through}" if fault.through != fault.seq else "")


def add_fault_values(document: Document, fault: Fault) -> Document:
    return document.add_fields(("expected", fault.expected), ("actual", fault.found))


def describe_ledger(
    report: Report, status: Status | None, unanchored_count: int, checked_at: datetime | None
) -> Document:
    """`checked_at` is when `report` was made, or None if it is the server's start-up report."""
    document = Document()
    if status and status.policy_warnings:
        document.add_heading("policy")
        for warning in status.policy_warnings:
            document.add_prefixed(
                ("! ", "bad.strong" if warning.is_dead_rule else "warn"), warning.message
            )
    _add_evidence(document, report)
    unanchored_label = format_count(unanchored_count, "entry", "entries")
    unanchored_warning = (
        f"No checkpoint from outside this machine covers {unanchored_label}. "
        "Someone who controls this machine could rewrite them unnoticed."
    )
    document.add_heading("anchoring")
    _add_anchors(document, status)
    document.add_paragraph(
        unanchored_warning
        if unanchored_count
        else "A checkpoint kept elsewhere covers every entry."
    )
    document.add_heading("what you can do").add_key_table(
        ("v", "Check every entry again, from disk."),
        ("p", "Publish to the anchors now (`attestory anchor add` adds one)."),
        ("o", "Load a checkpoint that you kept, to rule out truncation."),
        ("y", "Copy the latest checkpoint, to keep somewhere else."),
        ("e", "Export the ledger, to check without the console."),
    )
    if status:
        signing_note = "" if status.cannot_write else "; it has signed every entry since"
        checked = f"when it was opened{signing_note}"
        if checked_at:
            entry_count = format_count(report.entries, "entry", "entries")
            checked = f"at {format_display_time(checked_at)}, {entry_count}"
        document.add_heading("this ledger").add_fields(
            ("entries", f"{status.size:,}"),
            ("checked", checked),
            ("ledger", status.ledger),
            ("key", status.log_key),
            ("read-only", status.cannot_write),
        )
    return document


def _add_anchors(document: Document, status: Status | None) -> None:
    for anchor in status.anchors if status else ():
        symbol, style = _ANCHOR_STATE_PREFIXES[anchor.state]
        coverage = f"to #{anchor.reach - 1}" if anchor.reach else "holds nothing of this ledger"
        age = f", seen {format_duration(get_system_time() - anchor.at)} ago" if anchor.at else ""
        location = ", on this machine" if anchor.same_machine else ""
        document.add_prefixed(
            (symbol, style),
            f"{anchor.name}: {coverage}{age}",
            (f" ({anchor.kind}{location})", "muted"),
        )
        if anchor.error:
            error_prefix = "unreachable: " if anchor.state == "unreached" else ""
            document.add_prefixed("  ", (error_prefix + anchor.error, style))


def _add_evidence(document: Document, report: Report) -> None:
    document.add_heading("evidence")
    if not report.comparisons:
        document.add_paragraph(
            ("? No external checkpoint confirms this copy. Press o to load one.", "warn")
        )
    for comparison in report.comparisons:
        prefix, relation_label = _RELATION_LABELS[comparison.relation]
        location = ", kept on this machine" if comparison.same_machine else ""
        note = f" ({format_count(comparison.size, 'entry', 'entries')}{location})"
        if comparison.detail:
            note = f" ({comparison.detail})"
        document.add_prefixed(prefix, f"It {relation_label} {comparison.source}", (note, "muted"))


def describe_fault(
    fault: Fault, report: Report, dependents: Dependents | AttestoryError
) -> Document:
    checkpoint_size = report.last_good_checkpoint
    document = Document().add_paragraph((fault.problem, "bad.strong"))
    add_fault_values(document, fault).add_fields(
        (
            "last good checkpoint",
            f"covers #0–#{checkpoint_size - 1}" if checkpoint_size else "none before the damage",
        )
    )
    document.add_heading("what depends on it")
    if fault.aspect == "views":
        document.add_paragraph(
            "No verdict: nothing is decided from a view. Reads now use fresh ones."
        )
        return document.add_heading("what to do next").add_paragraph(
            "Run `attestory rebuild`, then press v."
        )
    if isinstance(dependents, AttestoryError):
        document.add_paragraph((f"Could not list dependents: {dependents}", "warn"))
    elif not report.entries:
        document.add_paragraph(("Unknown, since no entry can be read.", "warn"))
    else:
        dependency_label = (
            "may be affected" if dependents.everything else "with the same mandate, hold or record"
        )
        verdict_count = format_count(dependents.verdicts, "later verdict")
        verdicts = f"{verdict_count} ({dependents.permits:,} permitted)"
        document.add_paragraph(
            f"{verdicts} {dependency_label}." if dependents.verdicts else "No later verdict."
        )
    document.add_heading("what to do next")
    for number, step in enumerate(_RECOVERY_STEPS, 1):
        document.add_prefixed(build_line((f"{number} ", "accent.strong")), step)
    if not isinstance(dependents, AttestoryError):
        add_entry_list(document, "first dependent entries", dependents.first)
    _add_evidence(document, report)
    return document
