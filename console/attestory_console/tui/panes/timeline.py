"""The Timeline pane: every entry up to the slider's time, oldest first."""

from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType

from attestory.errors import AttestoryError
from attestory.inputs import RevokeMandate
from attestory.results import Breakdown, Row
from attestory_console.render.details.receipt import (
    explain_entry,
    format_entry_title,
    get_belief_nodes,
)
from attestory_console.render.labels import (
    StatusLabel,
    build_notice,
    format_count,
    format_entry_line,
)
from attestory_console.render.layout import Document, TextPart
from attestory_console.tui.background import CoalescingReader
from attestory_console.tui.dialogs.document import DocumentDialog
from attestory_console.tui.panes.pane import FILTER_BINDING, Pane, RowDetail
from attestory_console.tui.session import Session
from attestory_console.tui.widgets.line_view import bind_key
from attestory_console.tui.widgets.paged_list import PagedList, PageRequest, RowPage
from attestory_console.tui.widgets.verdict_counts import VerdictCounts, describe_breakdown


class TimelinePane(Pane):
    TITLE = "Timeline"
    HELP_TEXT = (
        "Every entry up to the time on the slider, oldest first. On its last row the list "
        "follows new entries; anywhere else it is paused and counts them. On the slider, ◆ marks a "
        "change of policy or a withdrawal of authority."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        FILTER_BINDING,
        bind_key("n", "denial(1)", "next denial", "Go to the next denial", show=True),
        bind_key("N", "denial(-1)", "previous denial", "Go to the previous denial"),
        bind_key("b", "counts", "counts", "Count the matching verdicts by reason and agent"),
        bind_key("x", "revoke", "revoke", "Revoke this entry's mandate"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rows: PagedList[Row] = PagedList(
            lambda row: row.seq, self._render_row, can_follow=True
        )
        self._counts = VerdictCounts(classes="aside")
        self.footer_widgets = [self._counts]
        self._breakdown_reader = CoalescingReader(self, self._show_counts)
        self._new_entry_reader = CoalescingReader(self, self._show_follow_status)
        self._denial_reader = CoalescingReader(self, self._jump_to_entry)
        self._followed_size = self._new_entry_count = 0
        """The ledger's size when the list last followed, and how many matches came after."""
        self._needs_recount = True

    @property
    def histogram_filter(self) -> str:
        return self.filter

    def load_rows(self) -> None:
        filter_text, as_of = self.filter, self.session.as_of

        def read_page(request: PageRequest) -> RowPage[Row]:
            page = self.workspace.timeline(filter_text, as_of, *request)
            return RowPage(page.total, page.offset, page.rows)

        self.rows.is_following |= as_of != self._loaded_as_of
        self._needs_recount = True
        empty = build_notice(
            StatusLabel("○", "Before the first entry", "past"),
            "l steps forward; f returns to live.",
        )
        if not as_of:
            empty = build_notice(
                StatusLabel("✗", "No entry can be read", "bad"), "Press 3 for details."
            )
        self.rows.set_source(read_page, self.build_no_match_notice() if filter_text else empty)

    def check_filter(self, text: str) -> object:
        return self.workspace.timeline(text, self.session.as_of, limit=0)

    def set_filter(self, text: str) -> None:
        self.session.timeline_filter, self.rows.is_following = text, True
        super().set_filter(text)

    def _render_row(self, row: Row, width: int) -> list[Text]:
        return [format_entry_line(row, width, len(str(self.session.size)), self.session.time)]

    def handle_rows_changed(self) -> None:
        """Update the title, then request the slower counts and detail in the background."""
        session, rows, text = self.session, self.rows, self.filter
        entry_count_label = format_count(session.seq + 1, "entry", "entries")
        title = f"{rows.page.total:,} of {entry_count_label}" if text else entry_count_label
        rows.set_title(
            self.TITLE if rows.read_error else title, (f" / {text}" if text else "", "accent")
        )
        if rows.is_following:
            self._followed_size, self._new_entry_count = session.size, 0
        if self._needs_recount:
            self._needs_recount = False
            self._breakdown_reader.request_read(
                partial(self.workspace.breakdown, text, session.as_of)
            )
            if not rows.is_following and not session.as_of:
                self._new_entry_reader.request_read(
                    partial(self._count_new_entries, text, self._followed_size)
                )
        self._show_follow_status(self._new_entry_count)
        if rows.selected or not rows.page.total:
            self.load_detail(partial(self._read_detail, rows.selected, session.as_of))

    def _count_new_entries(self, text: str, followed_size: int) -> int:
        page = self.workspace.timeline(text, around=followed_size, limit=0)
        return page.total - page.offset

    def _show_follow_status(self, new_entry_count: int | AttestoryError) -> None:
        self._new_entry_count = (
            0 if isinstance(new_entry_count, AttestoryError) else new_entry_count
        )
        state: TextPart = (f"‖ paused, {self._new_entry_count:,} new · G follows", "warn.strong")
        if self.session.as_of or self.rows.read_error:
            state = ""
        elif self.rows.is_following:
            state = ("● following", "good")
        self.rows.set_subtitle(state)

    def _show_counts(self, breakdown: Breakdown | AttestoryError) -> None:
        self._counts.display = not isinstance(breakdown, AttestoryError)
        self._counts.set_breakdown(None if isinstance(breakdown, AttestoryError) else breakdown)

    def _read_detail(self, row: Row | None, as_of: str | None) -> RowDetail | None:
        if row is None:
            return None
        entry, disabled_reason = self.workspace.explain(f"@{row.seq}", as_of), None
        if entry.mandate is None:
            disabled_reason = "this entry has no mandate"
        elif not self.session.read_only_reason:
            try:
                self.workspace.rehearse(RevokeMandate(entry.mandate.id))
            except AttestoryError as error:
                disabled_reason = str(error)
        document = explain_entry(entry, trusted=self.session.trust == "verified")
        if entry.mandate and not (disabled_reason or self.session.read_only_reason):
            document.add_blank_line().add_paragraph(
                ("x", "accent.strong"), (f" revokes {entry.mandate.id}", "muted")
            )
        return RowDetail(
            format_entry_title(entry),
            document,
            row.seq,
            entry,
            disabled_reason,
            get_belief_nodes(entry),
        )

    def action_denial(self, direction: int) -> None:
        if row := self.rows.selected:
            denial_filter = f"{self.filter} verdict:deny"
            self._denial_reader.request_read(
                partial(self.workspace.step, row.seq, direction, denial_filter, self.session.as_of)
            )

    def _jump_to_entry(self, seq: int | AttestoryError | None) -> None:
        if isinstance(seq, int):
            self.rows.seek_row(seq)
        else:
            self.notify(str(seq or "No more denials in that direction."), severity="warning")

    async def action_counts(self) -> None:
        if breakdown := self._counts.breakdown:
            await self.app.push_screen(
                DocumentDialog(f"Counts {self.filter}", describe_breakdown(breakdown))
            )

    def get_disabled_reason(self, action: str) -> str | None:
        if action != "revoke":
            return None
        return self.session.read_only_reason or (
            self.current_detail.disabled_reason if self.current_detail else "select an entry"
        )

    async def action_revoke(self) -> None:
        mandate = (
            self.current_detail.entry.mandate
            if self.current_detail and self.current_detail.entry
            else None
        )
        if self.refuse_if_disabled("revoke") or mandate is None:
            return

        def sign_revocation(reason: str) -> str:
            return f"revoked, receipt #{self.workspace.revoke_mandate(mandate.id, reason).seq}"

        summary = Document().add_fields(
            ("agent", (mandate.agent_id, "bold")),
            ("actions", ", ".join(mandate.actions)),
            ("issued by", mandate.human_id),
        )
        summary.add_blank_line().add_paragraph(
            "Every later request under it is denied. This cannot be undone."
        )
        await self.open_signing_dialog("revoke", mandate.id, summary, sign_revocation, style="bad")
