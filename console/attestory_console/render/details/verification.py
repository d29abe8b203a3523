"""Render the result of `attestory verify`, for a ledger or a bundle, with the next steps."""

from collections.abc import Iterator

from attestory.results import Report
from attestory_console.render.details.report import add_fault_values, format_fault_range
from attestory_console.render.escaping import escape_text
from attestory_console.render.layout import Document, PrintedDocument
from attestory_console.render.states import format_state_label
lazy from attestory.results import PROVES, BundleReport

_MAX_BUNDLE_FAULTS, _MAX_STRAYS_LENGTH = 20, 200


def _describe_aspects(report: Report | BundleReport, location: str, *names: str) -> Document:
    verdict = format_state_label(report.state, report.state.upper())
    document = PrintedDocument().add_paragraph(
        verdict, f" {report.entries:,} entries in {location}"
    )
    aspects = {name: getattr(report, name) for name in names}
    return document.add_grid(
        (name, format_state_label(result.state), result.summary) for name, result in aspects.items()
    )


def describe_report(report: Report, location: str, *, is_export: bool) -> Document:
    document = _describe_aspects(report, location, "integrity", "completeness", "views")
    for fault in report.faults:
        document.add_heading(f"damage to {format_fault_range(fault)} ({fault.aspect})")
        add_fault_values(document.add_paragraph(fault.problem), fault)
    if steps := list(_iter_next_steps(report, is_export=is_export)):
        document.add_heading("what to do next").add_grid(("-", step) for step in steps)
    return document


def _iter_next_steps(report: Report, *, is_export: bool) -> Iterator[str]:
    if report.ledger_state == "invalidated":
        if last_good_size := report.last_good_checkpoint:
            yield f"The last checkpoint before the damage covers #0 to #{last_good_size - 1}."
        if is_export:
            yield "Keep this export as evidence, and ask for a fresh one."
        elif report.only_by_given:
            yield (
                "Only the evidence you supplied shows this. The gate keeps running: it has no "
                "proof signed by the ledger's current key. If you trust it, stop the agents."
            )
            yield "Run `attestory recover --checkpoint FILE --from COPY`."
        else:
            yield "Nothing is permitted or written now. Run `attestory recover --from COPY`."
        if report.entries:
            yield "Compare the damaged entries (`attestory explain @SEQ`) with an earlier export."
    elif report.views.state == "invalidated":
        yield "The log is valid, and no verdict depends on views. Run `attestory rebuild`."
    if report.state != "invalidated" and not report.anchored:
        if report.completeness.state == "verified":
            yield "Keep checkpoints off this machine, with `attestory anchor add`."
        elif any(result.relation == "lost" for result in report.comparisons):
            yield "See who accepted the loss, and why, with `attestory log type:ledger.recover`."
        else:
            yield "Give --checkpoint FILE, with one that you saved or obtained independently."
            if not is_export:
                yield "To write to this copy, have an owner run `attestory adopt`."


def describe_bundle_report(report: BundleReport, location: str) -> Document:
    document = _describe_aspects(report, f"the bundle {location}", "integrity", "origin", "report")
    faults = report.faults[1:_MAX_BUNDLE_FAULTS]
    document.add_grid((format_fault_range(fault), fault.problem) for fault in faults if fault.seq)
    if report.strays:
        strays = escape_text(", ".join(report.strays), limit=_MAX_STRAYS_LENGTH)
        document.add_paragraph("Not part of the bundle, and not checked: ", strays)
    if report.state == "verified":
        claims = (PROVES, *report.does_not_prove)
        return document.add_heading("what this proves").add_grid(("-", claim) for claim in claims)
    document.add_heading("what to do next")
    if report.state == "invalidated":
        return document.add_paragraph(
            "Rely on nothing in this bundle. Keep it as evidence, and ask for a fresh one."
        )
    return document.add_paragraph(
        "Give --log-key FILE or --checkpoint FILE, obtained separately from the bundle. A "
        "checkpoint of another size needs a bundle made with `bundle --checkpoint FILE`."
    ).add_paragraph(report.does_not_prove[0])
