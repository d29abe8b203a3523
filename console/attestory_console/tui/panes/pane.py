"""The base class of panes: a list and the selected row's detail, as of the session's time."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container, Vertical
from textual.message import Message
from textual.widget import Widget

from attestory.errors import AttestoryError, NotAllowed
from attestory.inputs import FIELDS
from attestory.results import Explanation, Node
from attestory_console.render.labels import StatusLabel, build_notice, describe_failure
from attestory_console.render.layout import Document, TextPart
from attestory_console.tui.background import CoalescingReader
from attestory_console.tui.dialogs.prompt import PromptDialog
from attestory_console.tui.dialogs.refusal import RefusalDialog
from attestory_console.tui.dialogs.signing import PendingStatement, SigningDialog, SigningResult
from attestory_console.tui.session import Session
from attestory_console.tui.widgets.document_view import DocumentView
from attestory_console.tui.widgets.line_view import TALL_SCREEN_HEIGHT, bind_key
from attestory_console.tui.widgets.paged_list import PagedList

FILTER_BINDING = bind_key("slash", "filter", "filter", "Filter the list", show=True)


class RowDetail(NamedTuple):
    title: TextPart
    document: Document
    subject: object = None
    entry: Explanation | None = None
    """The entry that the `r`, `y` and `c` keys act on."""
    disabled_reason: str | None = None
    """Why the pane's write action is disabled for this row."""
    beliefs: Sequence[Node] = ()
    """The beliefs whose history the `i` key can show."""


class Pane(Widget):
    TITLE: ClassVar[str]
    HELP_TEXT: ClassVar[str]
    """The first paragraph of the pane's help page."""
    BINDINGS: ClassVar[list[BindingType]] = [bind_key("enter", "open"), bind_key("escape", "back")]

    class Changed(Message):
        """Posted when the header and the key hints may be out of date."""

    rows: PagedList[Any]
    footer_widgets: Sequence[Widget] = ()
    """Widgets displayed below the list."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.workspace = session, session.workspace
        self.filter = ""
        self.detail = DocumentView(classes="detail")
        self.current_detail: RowDetail | None = None
        self._detail_reader = CoalescingReader(self, self._show_detail)
        self._loaded_as_of: str | None = None

    def compose(self) -> ComposeResult:
        with Container(classes="split"):
            yield Vertical(self.rows, *self.footer_widgets, classes="side")
            yield self.detail

    # Methods for subclasses to override.

    def load_rows(self) -> None:
        """Read the rows. Called whenever the session changes while the pane is visible."""
        raise NotImplementedError

    def handle_rows_changed(self) -> None:
        """Set the list's title, and call `load_detail` for the selected row."""
        raise NotImplementedError

    def check_filter(self, text: str) -> object:
        """Raise if filter `text` is invalid. Blocking. Required with `FILTER_BINDING`."""
        raise NotImplementedError

    def build_filter_help(self) -> Document:
        help_text = Document().add_paragraph(
            ('agent:refund verdict:deny,hold since:30m amount:500.. "text"', "accent")
        )
        help_text.add_paragraph(
            ("Terms are ANDed, a comma is OR, and not: negates a term.", "muted")
        )
        return help_text.add_paragraph(
            (f"Fields: {', '.join(FIELDS)}, or any request field.", "muted")
        )

    def read_badge(self) -> Text:
        """Return the text shown beside the pane's title in the header. Blocking."""
        return Text()

    def get_disabled_reason(self, action: str) -> str | None:
        """Return why `action` is disabled, or None if it is enabled."""
        return None

    def handle_tick(self) -> None:
        """Called each second."""

    @property
    def histogram_filter(self) -> str | None:
        """The filter for the histogram, or None to have none."""
        return None

    @property
    def has_target(self) -> bool:
        """Whether its actions have a row to act on."""
        return self.rows.selected is not None

    @property
    def quit_warning(self) -> str | None:
        """A warning about state that quitting would discard, or None."""
        return None

    # Shared behaviour.

    @property
    def available_bindings(self) -> list[BindingType]:
        """The pane's key bindings, or none if the user may not read its rows."""
        return [] if isinstance(self.rows.read_error, NotAllowed) else self.BINDINGS

    def activate_pane(self) -> None:
        """Focus the pane, first clearing any rows that were read for another `as_of`."""
        if self._loaded_as_of != self.session.as_of:
            self.rows.clear_rows()
            self.rows.set_title(self.TITLE)
            self._show_detail(None)
        self.screen.set_focus(self.rows if self.rows.display else self.detail)

    def reload_rows(self) -> None:
        self.load_rows()
        self._loaded_as_of = self.session.as_of

    def load_detail(self, read: Callable[[], RowDetail | None]) -> None:
        self._detail_reader.request_read(read)

    def _show_detail(self, detail: RowDetail | AttestoryError | None) -> None:
        self.current_detail = detail if isinstance(detail, RowDetail) else None
        self.detail.set_title(self.current_detail.title if self.current_detail else "")
        if isinstance(detail, AttestoryError):
            self.detail.set_document(describe_failure(detail))
        else:
            self.detail.set_document(
                detail.document if detail else Document(), detail and detail.subject
            )
        self.post_message(self.Changed())

    def on_paged_list_changed(self) -> None:
        self.handle_rows_changed()
        self.post_message(self.Changed())

    def refuse_if_disabled(self, action: str) -> bool:
        """Return whether `action` is disabled.

        If so, show the reason in a dialog, which absorbs further typing.
        """
        reason = self.get_disabled_reason(action) or (
            None if self.has_target else "no row is selected"
        )
        if reason:
            self.app.push_screen(RefusalDialog(action, reason))
        return bool(reason)

    def open_signing_dialog(
        self,
        verb: str,
        subject: str,
        summary: Document,
        sign: Callable[[str], str],
        *,
        style: str,
        requires_reason: bool = True,
    ) -> Awaitable[None]:
        """Open the dialog for one statement. `sign` is as for `PendingStatement`."""
        return self.app.push_screen(
            SigningDialog(
                self.session,
                verb,
                subject,
                summary,
                [PendingStatement(subject, sign)],
                self._notify_signed,
                style=style,
                requires_reason=requires_reason,
            )
        )

    def _notify_signed(self, result: SigningResult) -> None:
        """Notify the user of a successful `result` and reload. Its dialog shows failures."""
        if result.written:
            self.notify(f"✓ {result.name} {result.message}")
            self.reload_rows()

    def update_row_height(self) -> None:
        """Separate two-line rows with a blank line if the screen is tall enough."""
        self.rows.row_height = 3 if self.app.size.height >= TALL_SCREEN_HEIGHT else 2

    def set_list_title(self, title: str) -> None:
        """Set the list's title to `title`, the row count and the filter."""
        total = "" if self.rows.read_error else f" {self.rows.page.total:,}"
        self.rows.set_title(title + total, (f" / {self.filter}" if self.filter else "", "accent"))

    def build_empty_notice(self, past_title: str, live_notice: Document) -> Document:
        """Return the notice for an empty list.

        Unless the filter or an invalidated ledger explains it, that is `past_title` for a past time
        and `live_notice` otherwise.
        """
        if self.filter:
            return self.build_no_match_notice()
        if self.session.trust == "invalidated":
            warning = "The ledger is invalidated, so some may be missing. Press 3 for details."
            return build_notice(StatusLabel("✗", "None found", "bad"), warning)
        return (
            build_notice(StatusLabel("○", past_title, "past"), "f returns to live.")
            if self.session.as_of
            else live_notice
        )

    def build_no_match_notice(self) -> Document:
        return build_notice(
            StatusLabel("∅", "Nothing matches", "warn"), self.filter, "esc clears the filter."
        )

    def set_filter(self, text: str) -> None:
        self.filter = text
        self.session.on_change()

    async def action_filter(self) -> None:
        def validate_filter(text: str) -> str:
            self.check_filter(text)
            return text

        await self.app.push_screen(
            PromptDialog(
                "Filter",
                self.build_filter_help(),
                validate_filter,
                self.set_filter,
                value=self.filter,
            )
        )

    def action_open(self) -> None:
        """Focus the detail view. On a narrow screen, also zoom it."""
        self.screen.set_focus(self.detail)
        self.set_zoom(self.screen.has_class("-narrow") or self.has_class("-zoomed"))

    def set_zoom(self, zoomed: bool) -> None:
        self.set_class(zoomed, "-zoomed")
        self.set_class(zoomed and self.screen.focused is self.detail, "-on-detail")

    def action_back(self) -> None:
        if self.has_class("-zoomed") or (self.screen.focused is self.detail and self.rows.display):
            self.set_zoom(False)
            self.activate_pane()
        else:
            self.clear_marks_or_filter()

    def clear_marks_or_filter(self) -> None:
        """Handle escape when there is nothing to close: clear the filter."""
        if self.filter:
            self.set_filter("")
