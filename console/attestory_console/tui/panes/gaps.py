"""The Gaps pane: missing vocabulary terms, ranked by the number of independent scopes."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType

from attestory.inputs import DEFAULT_MIN_SCOPES, OWNER, Act, DeclineGap, MapGap
from attestory.results import Gap, GapDetail, GapRow, Promotion
from attestory_console.render.details.gap import (
    add_nearest_terms,
    describe_gap,
    describe_promotion,
    get_gap_label,
)
from attestory_console.render.labels import format_count
from attestory_console.render.layout import Document, build_line, justify_pair
from attestory_console.tui.dialogs.form import FormDialog
from attestory_console.tui.dialogs.refusal import RefusalDialog
from attestory_console.tui.panes.memory_pane import MemoryPane
from attestory_console.tui.panes.pane import FILTER_BINDING, RowDetail
from attestory_console.tui.session import Session
from attestory_console.tui.widgets.line_view import bind_key
from attestory_console.tui.widgets.paged_list import PagedList, PageRequest, RowPage

_PAST_PARTICIPLES = {"promote": "promoted", "map": "mapped", "decline": "declined"}


def _format_vocabulary_name(gap: Gap) -> str:
    return f"{gap.schema}/{gap.vocabulary}"


class GapsPane(MemoryPane):
    TITLE = "Gaps"
    HELP_TEXT = (
        "Terms missing from the vocabulary, ranked by the number of independent scopes that "
        "report them. Held observations are shown, and only applied ones count. An owner "
        "promotes a gap to a new term, maps it to one that exists, or declines it."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("p", "promote", "promote", "Promote this gap to a new term", show=True),
        bind_key("m", "map", "map", "Map this gap to an existing term", show=True),
        bind_key("x", "decline", "decline", "Decline this gap", show=True),
        bind_key("w", "screen.vocabulary", "vocabulary", show=True),
        FILTER_BINDING,
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._row_ids: dict[Gap, int] = {}
        """A gap has no sequence number, so row ids are assigned in order of first appearance."""
        self.rows: PagedList[GapRow] = PagedList(
            lambda row: self._row_ids.setdefault(row.gap, len(self._row_ids)), self._render_row
        )
        self._loaded_gap: GapDetail | None = None
        """The gap last read for the detail view. Dialogs act on it."""

    def load_rows(self) -> None:
        filter_text, as_of = self.filter, self.session.as_of
        self.update_row_height()

        def read_page(request: PageRequest) -> RowPage[GapRow]:
            around = None if request.around is None else list(self._row_ids)[request.around]
            page = self.workspace.gaps(
                DEFAULT_MIN_SCOPES, as_of, filter_text, request.offset or 0, around, request.limit
            )
            return RowPage(page.total, page.offset, page.rows)

        hint = "A writer reports a gap in `unmapped_gap` when no vocabulary term applies."
        self.rows.set_source(read_page, self.build_memory_empty_notice("No gaps", hint))

    def read_badge(self) -> Text:
        total = self.workspace.gaps(as_of=self.session.as_of, limit=0).open
        return build_line((f"{total:,}" if total else "", "accent.strong"))

    def _render_row(self, row: GapRow, width: int) -> list[Text]:
        held = f", {row.held:,} held" if row.held else ""
        scope_label = build_line((f"{format_count(row.scopes, 'scope')}{held}", "muted"))
        name = build_line((row.slug, "bold" if row.state == "open" else "muted"))
        return [name, justify_pair(scope_label, get_gap_label(row).to_text(), width)]

    def handle_rows_changed(self) -> None:
        row, as_of = self.rows.selected, self.session.as_of
        self.set_list_title("Gaps")

        def read_detail() -> RowDetail | None:
            if row is None:
                return None
            gap = self._loaded_gap = self.workspace.gap(
                row.slug, _format_vocabulary_name(row.gap), as_of
            )
            entry = self.read_entry(gap.verdict.seq, as_of) if gap.verdict else None
            beliefs = [example.node for example in gap.examples]
            return RowDetail("Gap", describe_gap(gap), row.gap, entry, beliefs=beliefs)

        self.load_detail(read_detail)

    def get_disabled_reason(self, action: str) -> str | None:
        if action not in ("promote", "map", "decline") or (row := self.rows.selected) is None:
            return None
        is_decided = row.term or (action == "decline" and row.state == "declined")
        return self.get_write_refusal([OWNER]) or (f"it is {row.state}" if is_decided else None)

    def _get_target_gap(self, action: str) -> GapDetail | None:
        row, gap = self.rows.selected, self._loaded_gap
        if self.refuse_if_disabled(action):
            return None
        if row and gap and gap.row.gap == row.gap:
            return gap
        self.app.push_screen(RefusalDialog(action, "the gap's detail is still being read"))
        return None

    def _confirm_act(
        self, verb: str, slug: str, summary: Document, build_act: Callable[[str], Act]
    ) -> None:
        def sign_act(reason: str) -> str:
            seq = self.workspace.submit(build_act(reason)).seq
            return f"is {_PAST_PARTICIPLES[verb]}, receipt #{seq}"

        declines = verb == "decline"
        self.open_signing_dialog(
            verb,
            slug,
            summary,
            sign_act,
            style="bad" if declines else "good",
            requires_reason=declines,
        )

    async def action_promote(self) -> None:
        if (gap := self._get_target_gap("promote")) is None:
            return
        row = gap.row

        def preview_promotion(term: str, category: str, definition: str) -> Promotion:
            return self.workspace.promotion(
                row.slug,
                term,
                category or None,
                definition or None,
                _format_vocabulary_name(row.gap),
            )

        def confirm_promotion(promotion: Promotion) -> None:
            self._confirm_act(
                "promote", row.slug, describe_promotion(promotion), lambda _: promotion.act
            )

        help_text = Document().add_fields(
            ("nearest", ", ".join(candidate.term for candidate in gap.nearest)),
            ("categories", ", ".join(gap.categories)),
        )
        fields = {
            "New term": row.slug.replace("-", "_"),
            "Category": "",
            "Definition": "",
        }
        await self.app.push_screen(
            FormDialog(
                f"Promote {row.slug}", help_text, fields, preview_promotion, confirm_promotion
            )
        )

    async def action_map(self) -> None:
        if (gap := self._get_target_gap("map")) is None:
            return
        row = gap.row

        def preview_mapping(term: str) -> MapGap:
            self.workspace.rehearse(act := MapGap(row.gap, term))
            return act

        def confirm_mapping(act: MapGap) -> None:
            summary = Document().add_paragraph(
                f"{format_count(gap.waiting, 'belief')} will take the term ",
                (act.term, "accent.strong"),
                " in a new revision, and so will later items that name this gap.",
            )
            self._confirm_act("map", row.slug, summary, lambda _: act)

        help_text = add_nearest_terms(Document(), gap)
        fields = {"Existing term": gap.nearest[0].term if gap.nearest else ""}
        await self.app.push_screen(
            FormDialog(f"Map {row.slug}", help_text, fields, preview_mapping, confirm_mapping)
        )

    def action_decline(self) -> None:
        if gap := self._get_target_gap("decline"):
            summary = Document().add_paragraph(
                "It is removed from the gap list for writers. Its beliefs stay, with no term."
            )
            self._confirm_act("decline", gap.row.slug, summary, partial(DeclineGap, gap.row.gap))
