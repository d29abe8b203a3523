"""The Contradictions pane: pairs of conflicting claims, to supersede or dismiss."""

from functools import partial
from typing import ClassVar, Literal

from rich.text import Text
from textual.binding import BindingType

from attestory.errors import BadInput, Conflict
from attestory.inputs import CURATOR_ROLES, WRITER_ROLES
from attestory.results import Belief, ContradictionRow, ItemResult
from attestory.timestamps import format_display_time
from attestory_console.render.details.belief import add_findings
from attestory_console.render.details.contradiction import describe_contradiction
from attestory_console.render.details.quotes import add_quote
from attestory_console.render.layout import Document, build_line, justify_pair
from attestory_console.tui.dialogs.form import FormDialog
from attestory_console.tui.dialogs.palette import Choice, prompt_choice
from attestory_console.tui.panes.memory_pane import MemoryPane
from attestory_console.tui.panes.pane import FILTER_BINDING, RowDetail
from attestory_console.tui.session import Session
from attestory_console.tui.widgets.line_view import bind_key
from attestory_console.tui.widgets.paged_list import PagedList, PageRequest, RowPage


class ContradictionsPane(MemoryPane):
    TITLE = "Contradictions"
    HELP_TEXT = (
        "Pairs of beliefs that disagree, newest first. Memory keeps both, and prefers neither. "
        "A pair is resolved when either claim is superseded, or when you mark it as no conflict. "
        "It remains in the ledger."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("s", "supersede", "supersede", "Supersede one claim, through the gate", show=True),
        bind_key("x", "dismiss", "mark no conflict", "Mark this pair as no conflict", show=True),
        bind_key(
            "a", "toggle_resolved", "show resolved", "Show or hide the resolved pairs", show=True
        ),
        FILTER_BINDING,
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rows: PagedList[ContradictionRow] = PagedList(lambda row: row.id, self._render_row)
        self._includes_resolved = False
        self._person_workspace = self.workspace.acting_as(key=self.workspace.key)
        """Writes with the person's key, even if an agent token is set."""

    def load_rows(self) -> None:
        filter_text, as_of = self.filter, self.session.as_of
        state: Literal["all", "active"] = "all" if self._includes_resolved else "active"
        self.update_row_height()

        def read_page(request: PageRequest) -> RowPage[ContradictionRow]:
            page = self.workspace.contradictions(
                state, filter_text, as_of, request.offset or 0, request.around, request.limit
            )
            return RowPage(page.total, page.offset, page.rows)

        hint = "Claims that agents write with `attestory ingest` are compared when applied."
        self.rows.set_source(read_page, self.build_memory_empty_notice("No claims disagree", hint))

    def read_badge(self) -> Text:
        total = self.workspace.contradictions(as_of=self.session.as_of, limit=0).total
        return build_line((f"{total:,}" if total else "", "warn.strong"))

    def _render_row(self, row: ContradictionRow, width: int) -> list[Text]:
        label = ("✓ resolved", "good") if row.resolution else ("≠", "warn.strong")
        first, second = (
            build_line((name, "muted" if row.resolution else "bold")) for name in row.nodes
        )
        return [justify_pair(first, build_line(label), width), second]

    def handle_rows_changed(self) -> None:
        row, as_of = self.rows.selected, self.session.as_of
        self.set_list_title("All" if self._includes_resolved else "Active")

        def read_detail() -> RowDetail | None:
            if row is None:
                return None
            title = build_line(
                f"Contradiction {row.id}", (f" {format_display_time(row.at)}", "muted")
            )
            beliefs = [side.belief.node for side in row.sides]
            entry = self.read_entry(row.id, as_of)
            return RowDetail(title, describe_contradiction(row), row.id, entry, beliefs=beliefs)

        self.load_detail(read_detail)

    def get_disabled_reason(self, action: str) -> str | None:
        if action not in ("supersede", "dismiss") or (row := self.rows.selected) is None:
            return None
        roles = CURATOR_ROLES if action == "dismiss" else WRITER_ROLES
        return self.get_write_refusal(roles) or ("it is resolved" if row.resolution else None)

    def action_toggle_resolved(self) -> None:
        self._includes_resolved = not self._includes_resolved
        self.reload_rows()

    async def action_dismiss(self) -> None:
        if self.refuse_if_disabled("dismiss") or (row := self.rows.selected) is None:
            return

        def sign_dismissal(reason: str) -> str:
            return f"is no conflict, receipt #{self.workspace.dismiss(row.id, reason).seq}"

        summary, name = Document(), f"contradiction {row.id}"
        for side in row.sides:
            add_quote(summary, side.claim, untruncated=True)
        summary.add_blank_line().add_paragraph(
            "Both stay. The pair is not raised again until a claim changes."
        )
        await self.open_signing_dialog("dismiss", name, summary, sign_dismissal, style="good")

    def action_supersede(self) -> None:
        if not self.refuse_if_disabled("supersede") and (row := self.rows.selected):
            claims = [
                Choice(
                    f"{side.belief.id}: {side.claim}",
                    partial(self._open_supersede_form, side.belief),
                )
                for side in row.sides
            ]
            prompt_choice(self.app, "Supersede which claim?", claims)

    def _open_supersede_form(self, belief: Belief) -> None:
        def preview_claim(claim: str, source: str) -> tuple[Belief, str, str, ItemResult]:
            if not (claim and source):
                raise BadInput("the new claim and its source are both required")
            node = belief.node
            old = self.workspace.belief(belief.id, tenant=node.tenant, scope=node.scope).belief
            if old is None or old.claim != belief.claim:
                raise Conflict(f"{belief.id} changed after it was displayed")
            if claim == old.claim:
                raise BadInput("the new claim equals the current claim")
            [item] = self._person_workspace.restate(old, claim, source).items
            _check_not_blocked(item)
            return old, claim, source, item

        fields = {"New claim": belief.claim, "Source": ""}
        help_text = add_quote(Document().add_paragraph(("Current claim:", "muted")), belief.claim)
        form = FormDialog(
            f"Supersede {belief.id}",
            help_text,
            fields,
            preview_claim,
            lambda values: self._confirm_revision(*values),
        )
        self.app.push_screen(form)

    def _confirm_revision(self, old: Belief, claim: str, source: str, planned: ItemResult) -> None:
        def sign_revision(_: str) -> str:
            plan = self._person_workspace.restate(old, claim, source, apply=True)
            [item] = plan.items
            _check_not_blocked(item)
            outcome = f"waits in hold {item.hold}" if item.hold else "is superseded"
            return f"{outcome}, receipt #{plan.seq}"

        summary = Document().add_columns(
            add_quote(Document().add_heading("old"), old.claim, "bad", untruncated=True),
            add_quote(Document().add_heading("new"), claim, "good", untruncated=True),
        )
        summary.add_fields(("source", source))
        effect = f"It becomes revision {old.revision + 1}. The old one stays in its history."
        summary.add_blank_line().add_paragraph(
            "It will wait for an approver." if planned.action == "held" else effect
        )
        add_findings(summary, planned.findings)
        self.open_signing_dialog(
            "supersede", old.id, summary, sign_revision, style="good", requires_reason=False
        )


def _check_not_blocked(item: ItemResult) -> None:
    if item.action == "blocked":
        raise Conflict(f"the gate blocks it: {'; '.join(f.message for f in item.findings)}")
