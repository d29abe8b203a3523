"""Actions that verify the ledger from any pane, against the user's checkpoint if one is loaded."""

import asyncio
from functools import partial
from pathlib import Path

from textual import work

from attestory.errors import AttestoryError
from attestory.inputs import Evidence
from attestory.results import Report
from attestory_console.render.labels import TRUST_LABELS, format_count
from attestory_console.render.layout import Document
from attestory_console.tui.background import call_in_thread
from attestory_console.tui.dialogs.prompt import PromptDialog
from attestory_console.tui.panes.pane import Pane
lazy from attestory.inputs import read_evidence

_PROGRESS_INTERVAL_SECONDS = 0.4


@work
async def verify_ledger(pane: Pane) -> None:
    session = pane.session
    if session.verified_entry_count is not None:
        return
    session.verified_entry_count = 0
    session.on_progress()
    evidence = session.evidence
    verification = asyncio.ensure_future(
        call_in_thread(partial(session.workspace.verify, evidence))
    )
    while not (await asyncio.wait([verification], timeout=_PROGRESS_INTERVAL_SECONDS))[0]:
        status = await call_in_thread(session.workspace.status)
        if not isinstance(status, AttestoryError):
            session.verified_entry_count = status.checked
            session.on_progress()
    session.verified_entry_count, report = None, verification.result()
    if evidence != session.evidence:
        verify_ledger(pane)
        return
    if isinstance(report, AttestoryError):
        pane.notify(f"Could not verify: {report}", severity="warning")
    else:
        session.local_report, session.local_report_time = report, session.now
        _notify_result(pane, report)
    session.on_change()


def _notify_result(pane: Pane, report: Report) -> None:
    label = TRUST_LABELS[report.state]
    message = (
        f"{label.symbol} {label.name}: checked {format_count(report.entries, 'entry', 'entries')}."
    )
    if report.state == "verified":
        pane.notify(message)
    else:
        pane.notify(
            f"{message} Press 3 for details.", severity="error" if report.faults else "warning"
        )


def load_checkpoint(pane: Pane) -> None:
    def read_checkpoint(path: str) -> tuple[Evidence, ...]:
        return (read_evidence(Path(path).expanduser().absolute()),) if path else ()

    def verify_with_evidence(evidence: tuple[Evidence, ...]) -> None:
        pane.session.evidence = evidence
        verify_ledger(pane)

    help_text = Document().add_paragraph(
        "The path of a checkpoint that you kept, as `attestory checkpoint` prints it. "
        "The ledger is checked against it. An empty path unloads the current one."
    )
    pane.app.push_screen(
        PromptDialog(
            "Load a checkpoint", help_text, read_checkpoint, verify_with_evidence, verb="verify"
        )
    )
