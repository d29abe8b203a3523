"""The Queue pane: open holds, soonest expiry first."""

from datetime import timedelta
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType

from attestory.errors import AttestoryError
from attestory.inputs import get_hold_summary
from attestory.results import HoldRow
from attestory.timestamps import format_display_time, format_duration
from attestory_console.render.details.hold import describe_hold
from attestory_console.render.details.receipt import get_belief_nodes
from attestory_console.render.escaping import format_list
from attestory_console.render.labels import (
    StatusLabel,
    build_notice,
    format_count,
    format_excerpt,
    shorten_agent_id,
)
from attestory_console.render.layout import Document, build_line, justify_pair
from attestory_console.tui.background import CoalescingReader
from attestory_console.tui.dialogs.palette import Choice, prompt_choice
from attestory_console.tui.dialogs.signing import SigningResult, describe_results
from attestory_console.tui.dialogs.vote import build_alias_dialog, build_vote_dialog
from attestory_console.tui.panes.pane import FILTER_BINDING, Pane, RowDetail
from attestory_console.tui.session import Session
from attestory_console.tui.widgets.document_view import DocumentView
from attestory_console.tui.widgets.line_view import bind_key
from attestory_console.tui.widgets.paged_list import PagedList, PageRequest, RowPage

_URGENT_THRESHOLD = timedelta(minutes=15)


class QueuePane(Pane):
    TITLE = "Queue"
    HELP_TEXT = (
        "Actions and memory items that wait for a person, soonest expiry first. An approval lets "
        "the agent do exactly what it asked, once, or applies the item. A hold is STALE when the "
        "state it was evaluated against has changed. Nothing is decided until you give a reason "
        "and press ctrl+s."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("a", "approve", "approve", "Approve this hold, or those marked", show=True),
        bind_key("x", "reject", "reject", "Reject this hold, or those marked", show=True),
        bind_key("s", "alias", "alias", "Record this name as an alias of a similar node"),
        bind_key("space", "mark", "mark", "Mark this hold, to decide several together", show=True),
        FILTER_BINDING,
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rows: PagedList[HoldRow] = PagedList(
            lambda row: row.id, self._render_row, row_height=2
        )
        self._marked: dict[int, HoldRow] = {}
        """The marked rows by hold id, as they were displayed when marked."""
        self._mark_reader = CoalescingReader(self, self._drop_marks)
        self._results: dict[str, SigningResult] = {}
        self._receipts_view = DocumentView(classes="aside")
        self._receipts_view.can_focus = self._receipts_view.display = False
        self.footer_widgets = [self._receipts_view]

    def load_rows(self) -> None:
        filter_text, as_of = self.filter, self.session.as_of
        self._receipts_view.display = bool(self._results) and not as_of
        self.update_row_height()

        def read_page(request: PageRequest) -> RowPage[HoldRow]:
            queue = self.workspace.queue(
                filter_text, as_of, request.offset or 0, request.around, request.limit
            )
            return RowPage(queue.total, queue.offset, queue.holds)

        self.rows.set_source(
            read_page,
            self.build_empty_notice("Nothing was held then", self._build_no_holds_notice()),
        )
        if self._marked and not as_of:
            self._mark_reader.request_read(
                partial(self._find_outdated_marks, [*self._marked.values()])
            )

    def _find_outdated_marks(self, marked_rows: list[HoldRow]) -> list[HoldRow]:
        """Return the rows whose hold ended or changed since it was marked. Blocking."""
        return [
            row
            for row in marked_rows
            if (current := self.workspace.call(get_hold_summary, row.id)).state != "open"
            or current.binding != row.binding
        ]

    def _drop_marks(self, outdated_rows: list[HoldRow] | AttestoryError) -> None:
        if isinstance(outdated_rows, AttestoryError):
            return
        if ids := [row.id for row in outdated_rows if self._marked.get(row.id) is row]:
            self._marked = {id: row for id, row in self._marked.items() if id not in ids}
            hold_count = format_count(len(ids), "hold")
            message = f"Unmarked {hold_count} that ended or changed: {format_list(ids)}."
            self.notify(message, severity="warning")
            self.rows.action_move(0)

    @property
    def has_target(self) -> bool:
        return bool(self._get_target_rows())

    @property
    def quit_warning(self) -> str | None:
        marks = format_count(len(self._marked), "mark")
        return f"Quitting drops {marks} in the queue." if self._marked else None

    def _build_no_holds_notice(self) -> Document:
        if self.session.size <= 1:
            return build_notice(
                StatusLabel("○", "A new workspace", "accent"),
                "In a shell: `attestory policy set FILE`, then `agent add ID`, then "
                "`mandate issue FILE`. What the gate holds will appear here.",
                "`attestory demo` opens a full example.",
            )
        return build_notice(
            StatusLabel("✓", "No open holds", "good"), "New holds appear here at once."
        )

    def check_filter(self, text: str) -> object:
        return self.workspace.queue(text, self.session.as_of, limit=0)

    def read_badge(self) -> Text:
        total = self.workspace.queue(as_of=self.session.as_of, limit=0).total
        return build_line((f"{total:,}" if total else "", "warn.strong"))

    def handle_tick(self) -> None:
        self.rows.invalidate_lines()

    def _render_row(self, row: HoldRow, width: int) -> list[Text]:
        expiry_label = ("no expiry", "muted")
        if row.expires_at:
            remaining = row.expires_at - self.session.time
            expiry_text = (
                f"in {format_duration(remaining)}" if remaining > timedelta() else "expired"
            )
            expiry_label = (expiry_text, "bad.strong" if remaining < _URGENT_THRESHOLD else "warn")
        mark = build_line(("■ ", "accent.strong")) if row.id in self._marked else Text()
        votes = "" if row.approvals == "0 of 1" else row.approvals
        state = build_line((" STALE ", "bad.chip")) if row.stale else build_line((votes, "accent"))
        context = (
            f"#{row.id} {shorten_agent_id(row.agent_id or row.proposer)}, {', '.join(row.rules)}"
        )
        return [
            justify_pair(
                build_line(mark, (row.summary, "bold"), format_excerpt(row.gist)),
                build_line(expiry_label),
                width,
            ),
            justify_pair(build_line((context, "muted")), state, width),
        ]

    def handle_rows_changed(self) -> None:
        row, as_of = self.rows.selected, self.session.as_of
        self.set_list_title("Held")
        self.rows.set_subtitle(
            (f"■ {len(self._marked):,} marked" if self._marked else "", "accent")
        )

        def read_detail() -> RowDetail | None:
            if row is None:
                return None
            hold = self.workspace.hold(row.id, as_of)
            title = build_line(
                f"Hold {row.id}", (f" {row.subject}, {format_display_time(row.opened_at)}", "muted")
            )
            similar_nodes = [belief.node for belief in hold.memory.similar] if hold.memory else []
            beliefs = [*get_belief_nodes(hold.receipt), *similar_nodes]
            return RowDetail(title, describe_hold(hold), row.id, hold.receipt, beliefs=beliefs)

        self.load_detail(read_detail)

    def _get_target_rows(self) -> list[HoldRow]:
        row = self.rows.selected
        return list(self._marked.values()) or ([row] if row else [])

    def get_disabled_reason(self, action: str) -> str | None:
        if action == "alias":
            row = self.rows.selected
            no_match_reason = None if self._get_similar_node_ids() else "memory has no similar node"
            return (
                self.session.read_only_reason
                or no_match_reason
                or (row.cannot_approve if row else None)
            )
        if action not in ("approve", "reject"):
            return None
        reasons = (
            (f"hold {row.id}: " if self._marked else "") + reason
            for row in self._get_target_rows()
            if (reason := row.cannot_approve if action == "approve" else row.cannot_reject)
        )
        return self.session.read_only_reason or next(reasons, None)

    def _get_similar_node_ids(self) -> list[str]:
        """Return the ids of nodes similar to the selected hold's, once its detail is loaded."""
        row, detail = self.rows.selected, self.current_detail
        if row and detail and detail.subject == row.id and row.kind == "memory":
            return [node.id for node in detail.beliefs if node.id != row.subject]
        return []

    async def action_alias(self) -> None:
        if self.refuse_if_disabled("alias") or (row := self.rows.selected) is None:
            return

        def open_alias_dialog(target: str) -> None:
            self.app.push_screen(
                build_alias_dialog(self.session, row, target, partial(self._record_result, [row]))
            )

        prompt_choice(
            self.app,
            "An alias of which node?",
            [
                Choice(node_id, partial(open_alias_dialog, node_id))
                for node_id in self._get_similar_node_ids()
            ],
        )

    def action_mark(self) -> None:
        if row := self.rows.selected:
            if not self._marked.pop(row.id, None):
                self._marked[row.id] = row
            self.rows.action_move(1)

    def clear_marks_or_filter(self) -> None:
        if self._marked:
            self.notify(f"Cleared {format_count(len(self._marked), 'mark')}.")
            self._marked.clear()
            self.rows.action_move(0)
        else:
            super().clear_marks_or_filter()

    async def action_approve(self) -> None:
        await self._open_vote_dialog("approve")

    async def action_reject(self) -> None:
        await self._open_vote_dialog("reject")

    async def _open_vote_dialog(self, verb: str) -> None:
        if not self.refuse_if_disabled(verb) and (rows := self._get_target_rows()):
            await self.app.push_screen(
                build_vote_dialog(
                    self.session, verb, rows, partial(self._record_result, rows), self.filter
                )
            )

    def _record_result(self, rows: list[HoldRow], result: SigningResult) -> None:
        for row in rows:
            if result.written and result.name == f"hold {row.id}":
                self._marked.pop(row.id, None)
        self._results.pop(result.name, None)
        self._results[result.name] = result
        self._receipts_view.set_title("Your receipts")
        self._receipts_view.set_document(describe_results(reversed(self._results.values())), result)
        self.reload_rows()
