"""The dialog that signs exactly the statements it lists, once every line has been displayed."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import ClassVar, NamedTuple

from textual import work
from textual.binding import BindingType
from textual.widget import Widget
from textual.widgets import Input

from attestory.errors import AttestoryError, KeyLocked
from attestory.inputs import Key
from attestory_console.render.labels import format_count
from attestory_console.render.layout import Document, format_key_hint
from attestory_console.tui.background import call_in_thread
from attestory_console.tui.dialogs.dialog import DialogText
from attestory_console.tui.dialogs.submit import CONFIRM_KEY, SubmitDialog
from attestory_console.tui.session import Session
from attestory_console.tui.widgets.line_view import bind_key

_RESERVED_LINE_COUNT = 8
"""The header, the borders, a margin, two lines of the message and the keys."""
_RESULT_LINE_COUNT = 2
"""How many more lines the message may take once it lists results."""
_INPUT_LINE_COUNT = 3


class PendingStatement(NamedTuple):
    name: str
    sign: Callable[[str], str]
    """Called with the reason, outside the UI thread. Returns a description of the result."""


class Preview(NamedTuple):
    document: Document
    warnings: tuple[str, ...] = ()
    """What `document` adds to the first summary that must be seen before signing."""


class SigningResult(NamedTuple):
    name: str
    written: bool
    message: str


def describe_results(results: Iterable[SigningResult]) -> Document:
    document = Document()
    for name, written, message in results:
        prefix = ("✓ ", "good.strong") if written else ("✗ ", "bad.strong")
        document.add_prefixed(prefix, (f"{name}: ", "bold"), message)
    return document


def _unlock_private_key(signer: Key, passphrase: str) -> None:
    """Unlock `signer` without prompting on the terminal, which the console is using."""
    try:
        signer.unlock(passphrase)
    except KeyLocked:
        if passphrase:
            raise
        Key(signer.path).unlock()  # raises unless ssh-agent holds it
        signer.unlock()


class SigningDialog(SubmitDialog):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        bind_key("pagedown,down", "scroll_summary(1)"),
        bind_key("pageup,up", "scroll_summary(-1)"),
    ]

    def __init__(
        self,
        session: Session,
        verb: str,
        subject: str,
        summary: Document,
        statements: Sequence[PendingStatement],
        on_result: Callable[[SigningResult], None],
        *,
        style: str,
        requires_reason: bool = True,
        read_preview: Callable[[], Preview] | None = None,
    ) -> None:
        """Unless `requires_reason` is set, the preview takes the space of the reason input.

        `read_preview` is blocking. Its result replaces `summary` on opening, and is checked again
        before signing.
        """
        super().__init__(f"{verb.capitalize()} {subject}", writes=True, classes=style)
        self._session, self._verb, self._on_result = session, verb, on_result
        self._pending_statements = list(statements)
        self._summary = DialogText(summary, classes="body")
        self._read_preview, self._preview = read_preview, Preview(summary)
        self._preview_lock, self._has_preview = asyncio.Lock(), False
        self._reason, self._passphrase = Input(), Input(password=True)
        self._reason.border_title = "Reason (signed and stored in the ledger)"
        self._passphrase.border_title = "Key passphrase (once per session)"
        self._passphrase.display, self._reason.display = False, requires_reason

    def compose_body(self) -> Iterable[Widget]:
        return self._summary, self._reason, self._passphrase, self._message_view

    def on_mount(self) -> None:
        self.show_key_hints(
            format_key_hint(CONFIRM_KEY, f"sign and {self._verb}"),
            format_key_hint("down", "scroll", key_display="↑ ↓"),
        )
        self.set_focus(self._reason if self._reason.display else None)
        self._fit_summary()
        self._open_preview()

    def on_resize(self) -> None:
        self._fit_summary()

    def _fit_summary(self, extra_line_count: int = 0) -> None:
        input_count = self._reason.display + self._passphrase.display
        reserved = _RESERVED_LINE_COUNT + _INPUT_LINE_COUNT * input_count + extra_line_count
        self._summary.styles.max_height = max(self.app.size.height - reserved, 1)

    @work
    async def _open_preview(self) -> None:
        await self._refresh_preview()
        await self._summary.wait_for_refresh()
        if self._summary.count_unseen_lines():
            self._report_unseen_lines()

    async def _refresh_preview(self) -> None:
        """Keep the document, and the reader's position in it, unless its warnings have changed."""
        if self._read_preview is None:
            return
        async with self._preview_lock:
            preview = await call_in_thread(self._read_preview)
            if isinstance(preview, AttestoryError):
                warning = f"The effect could not be previewed: {preview}"
                document = (
                    Document()
                    .add_paragraph((warning, "warn.strong"))
                    .add_document(self._preview.document)
                )
                preview = Preview(document, (warning,))
            if not self._has_preview or preview.warnings != self._preview.warnings:
                self._preview, self._has_preview = preview, True
                self._summary.set_document(preview.document, preview)

    async def _confirm_all_seen(self) -> bool:
        """Return False, after showing more, while part of the summary has not been on screen."""
        seen_warnings = self._preview.warnings
        await self._refresh_preview()
        await self._summary.wait_for_refresh()
        if self._preview.warnings != seen_warnings:
            self.show_message(
                f"Nothing is signed: read the preview, then press {CONFIRM_KEY} again.", "warn"
            )
            return False
        if not self._summary.count_unseen_lines():
            return True
        self._summary.show_unseen_lines()
        self._report_unseen_lines()
        return False

    def _report_unseen_lines(self) -> None:
        if line_count := self._summary.count_unseen_lines():
            remaining = format_count(line_count, "more line")
            self.show_message(
                f"{remaining} to read before signing: press ↓ or {CONFIRM_KEY}.", "warn"
            )
        else:
            self.show_message(f"End of the summary. {CONFIRM_KEY} signs.")

    def on_input_submitted(self) -> None:
        self.show_message(f"Nothing is signed until you press {CONFIRM_KEY}.", "warn")

    def action_scroll_summary(self, pages: int) -> None:
        had_unseen_lines = self._summary.count_unseen_lines()
        self._summary.action_page(pages)
        if had_unseen_lines:
            self._report_unseen_lines()

    async def submit_input(self) -> None:
        reason = self._reason.value.strip()
        if read_only_reason := self._session.read_only_reason:
            self.show_message(f"Cannot {self._verb}: {read_only_reason}.", "warn")
        elif self._reason.display and not reason:
            self.show_message("Give a reason first.", "warn")
        elif await self._confirm_all_seen() and await self._unlock_key():
            self.show_message("Signing…")
            results = [
                await self._sign_statement(statement, reason)
                for statement in list(self._pending_statements)
            ]
            self._show_results(results)
            if not self._pending_statements:
                self.close_after_submit()
            else:
                self.show_key_hints(format_key_hint(CONFIRM_KEY, "try again"), escape_label="close")

    def _show_results(self, results: list[SigningResult]) -> None:
        """Failures come first, since only a few lines fit."""
        document = Document()
        if len(results) > 1:
            signed_count = sum(result.written for result in results)
            document.add_paragraph((f"Signed {signed_count:,} of {len(results):,}.", "bold"))
        self._fit_summary(_RESULT_LINE_COUNT)
        ordered = sorted(results, key=lambda result: result.written)
        self._message_view.set_document(document.add_document(describe_results(ordered)))

    async def _sign_statement(self, statement: PendingStatement, reason: str) -> SigningResult:
        response = await call_in_thread(partial(statement.sign, reason))
        result = SigningResult(
            statement.name, not isinstance(response, AttestoryError), str(response)
        )
        if result.written:
            self._pending_statements.remove(statement)
        self._on_result(result)
        return result

    async def _unlock_key(self) -> bool:
        signer = self._session.workspace.key
        if not isinstance(signer, Key):
            return True
        passphrase, self._passphrase.value = self._passphrase.value, ""
        error: object = await call_in_thread(partial(_unlock_private_key, signer, passphrase))
        if not isinstance(error, AttestoryError):
            self._passphrase.display = False
            return True
        is_locked = isinstance(error, KeyLocked)
        self.show_message(
            "Your key is locked." if is_locked and not passphrase else str(error), "warn"
        )
        if is_locked:
            self._passphrase.display = True
            self._fit_summary()
            self.set_focus(self._passphrase)
        return False
