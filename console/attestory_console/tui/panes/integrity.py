"""The Integrity pane: the integrity, completeness and view checks, and each damaged range."""

from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container, Horizontal, Vertical

from attestory.errors import AttestoryError
from attestory.results import Dependents, Explanation, Fault, Report
from attestory_console.render.details.report import (
    describe_fault,
    describe_ledger,
    format_fault_range,
)
from attestory_console.render.labels import (
    TRUST_LABELS,
    build_notice,
    describe_failure,
    format_count,
    get_error_label,
)
from attestory_console.render.layout import Document, build_line
from attestory_console.tui.background import call_in_thread
from attestory_console.tui.panes.pane import Pane, RowDetail
from attestory_console.tui.session import Session
from attestory_console.tui.widgets.document_view import DocumentView
from attestory_console.tui.widgets.line_view import bind_key
from attestory_console.tui.widgets.paged_list import PagedList, RowPage

_ASPECT_SUBTITLES = {
    "integrity": "entries unaltered?",
    "completeness": "all entries present?",
    "views": "tables match log?",
}
IndexedFault = tuple[int, Fault]


class Card(DocumentView, can_focus=False):
    """Shows the result of one of the three checks."""


class IntegrityPane(Pane):
    TITLE = "Integrity"
    HELP_TEXT = (
        "Three checks, reported separately. Integrity: stored entries match what was signed. "
        "Completeness: no truncation or fork, which only an external checkpoint can show. "
        "Views: the query tables match the log. UNVERIFIED means that a check could not be run, "
        "not that it failed. This pane ignores the slider."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("v", "screen.verify", "verify", show=True),
        bind_key("o", "screen.load_checkpoint", "load a checkpoint", show=True),
        bind_key("p", "publish", "publish", "Publish the latest checkpoint to the anchors"),
        bind_key("y", "copy_checkpoint", "copy the checkpoint", "Copy the latest checkpoint"),
        bind_key("n", "fault(1)", "next fault", "Go to the next damaged range"),
        bind_key("N", "fault(-1)", "previous fault", "Go to the previous damaged range"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rows: PagedList[IndexedFault] = PagedList(lambda row: row[0], self._render_row)
        self._cards = {aspect: Card() for aspect in _ASPECT_SUBTITLES}
        self._side = Vertical(self.rows, classes="side -unused")
        self.rows.display = False

    def compose(self) -> ComposeResult:
        yield Horizontal(*self._cards.values(), classes="cards")
        yield Container(self._side, self.detail, classes="split")

    @property
    def _report(self) -> Report | None:
        return None if self.session.status_error else self.session.report

    def read_badge(self) -> Text:
        faults = len(self._report.faults) if self._report else 0
        return build_line((f"✗ {faults:,}" if faults else "", "bad.strong"))

    def load_rows(self) -> None:
        report, status_error = self._report, self.session.status_error
        self.rows.row_height = 1 if self.screen.has_class("-narrow") else 3
        for aspect, card in self._cards.items():
            finding = getattr(report, aspect, None)
            label = (
                get_error_label(status_error)
                if status_error
                else TRUST_LABELS[finding.state if finding else "checking"]
            )
            document = (
                Document()
                .add_paragraph(label.to_text())
                .add_paragraph(finding.summary if finding else "")
            )
            card.set_classes(label.style)
            card.set_title((aspect.capitalize(), "bold"))
            card.set_subtitle((_ASPECT_SUBTITLES[aspect], "muted"))
            card.set_document(document)
        faults = list(enumerate(report.faults if report else ()))
        if self.rows.display != bool(faults):
            self.rows.display = bool(faults)
            self._side.set_class(not faults, "-unused")
            self.activate_pane()
        self.rows.set_source(lambda _: RowPage(len(faults), 0, faults), Document())

    def _render_row(self, row: IndexedFault, width: int) -> list[Text]:
        fault = row[1]
        range_label = build_line((f"✗ {format_fault_range(fault)} ", "bad.strong"))
        if self.rows.row_height == 1:
            return [build_line(range_label, fault.problem)]
        return [build_line(range_label, (fault.aspect, "muted")), build_line(fault.problem)]

    def handle_rows_changed(self) -> None:
        self.rows.set_title(format_count(self.rows.page.total, "damaged range"))
        self.load_detail(partial(self._read_detail, self.rows.selected, self._report))

    def _read_detail(self, row: IndexedFault | None, report: Report | None) -> RowDetail:
        if status_error := self.session.status_error:
            return RowDetail("", describe_failure(status_error))
        if report is None:
            return RowDetail(
                "",
                build_notice(
                    TRUST_LABELS["checking"], "Reads are available; writes wait for the result."
                ),
            )
        if row is None:
            session = self.session
            checked_at = session.local_report_time if session.local_report else None
            document = describe_ledger(report, session.status, session.unanchored_count, checked_at)
            return RowDetail("Current ledger", document)
        fault = row[1]
        dependents: Dependents | AttestoryError
        try:
            dependents = self.workspace.dependents(fault.seq, fault.through)
        except AttestoryError as error:
            dependents = error
        title = build_line(format_fault_range(fault), (f" {fault.aspect}", "muted"))
        return RowDetail(
            title, describe_fault(fault, report, dependents), fault, self._read_entry(fault.seq)
        )

    def _read_entry(self, seq: int) -> Explanation | None:
        """Return entry `seq`, or None if it cannot be read."""
        try:
            return self.workspace.explain(f"@{seq}")
        except AttestoryError:
            return None

    @work
    async def action_publish(self) -> None:
        if self.session.read_only:
            self.notify("The console was opened read-only.", severity="warning")
            return
        published = await call_in_thread(self.workspace.publish_anchors)
        if isinstance(published, AttestoryError):
            self.notify(f"Could not publish: {published}", severity="warning")
            return
        current = sum(anchor.state == "current" for anchor in published)
        message = f"{current} of {format_count(len(published), 'anchor')} now cover every entry."
        if not published:
            message = "There is no anchor; add one with `attestory anchor add`."
        self.notify(message, severity="information" if 0 < current == len(published) else "warning")
        await self.session.refresh_status()

    @work
    async def action_copy_checkpoint(self) -> None:
        note = await call_in_thread(self.workspace.checkpoint)
        if isinstance(note, AttestoryError):
            self.notify(str(note), severity="warning")
        else:
            self.app.copy_to_clipboard(note)
            self.notify("Copied the latest checkpoint. Keep it off this machine.")

    def action_fault(self, offset: int) -> None:
        self.rows.action_move(offset)
