"""Dialogs that write an export or an evidence bundle and show the command to verify it."""

import asyncio
import shlex
from pathlib import Path

from attestory.errors import BadInput
from attestory.results import REPORT_FILE, Bundled
from attestory_console.render.labels import format_count
from attestory_console.render.layout import Document
from attestory_console.tui.dialogs.document import DocumentDialog
from attestory_console.tui.dialogs.prompt import PromptDialog
from attestory_console.tui.panes.pane import Pane


def _parse_output_directory(input_text: str) -> Path:
    if not input_text:
        raise BadInput("enter the path of a new output directory")
    return Path(input_text).expanduser().absolute()


def _build_result_dialog(
    title: str, summary: str, instructions: str, output_directory: Path, options: str
) -> DocumentDialog:
    command = f"attestory verify {shlex.quote(str(output_directory))} {options}"
    document = (
        Document()
        .add_paragraph(("✓ ", "good"), summary)
        .add_blank_line()
        .add_paragraph(instructions)
    )
    return DocumentDialog(
        title, document.add_blank_line().add_paragraph((command, "accent")), command
    )


def open_export_dialog(pane: Pane) -> None:
    session, loop = pane.session, asyncio.get_running_loop()

    def report_progress(written_count: int) -> None:
        loop.call_soon_threadsafe(
            prompt.show_message, f"Wrote {written_count:,} of {session.size:,} entries…"
        )

    def write_export(input_text: str) -> tuple[Path, int]:
        output_directory = _parse_output_directory(input_text)
        return output_directory, session.workspace.export(output_directory, report_progress)

    def show_result(written: tuple[Path, int]) -> None:
        output_directory, entry_count = written
        summary = f"Wrote {format_count(entry_count, 'entry', 'entries')}."
        instructions = "To check it without the console, against a checkpoint kept elsewhere:"
        pane.app.push_screen(
            _build_result_dialog(
                "Exported", summary, instructions, output_directory, "--checkpoint YOUR_CHECKPOINT"
            )
        )

    help_text = Document().add_paragraph(
        "A new directory for the entire current ledger, ignoring the filter and the slider: "
        "its entries, its checkpoint and its public key."
    )
    default_name = f"attestory-export-{session.now:%Y%m%d-%H%M%S}"
    prompt = PromptDialog(
        "Export",
        help_text,
        write_export,
        show_result,
        value=default_name,
        verb="export",
        writes=True,
    )
    pane.app.push_screen(prompt)


def open_bundle_dialog(pane: Pane) -> None:
    session, filter_text = pane.session, pane.session.timeline_filter
    as_of, evidence = session.as_of, session.evidence

    def write_bundle(input_text: str) -> Bundled:
        return session.workspace.bundle(
            _parse_output_directory(input_text), filter_text, as_of=as_of, extends=evidence
        )

    def show_result(result: Bundled) -> None:
        matching = format_count(result.matches, "matching entry", "matching entries")
        summary = (
            f"Wrote {matching} and {result.entries - result.matches:,} in support. "
            f"{REPORT_FILE} is the report."
        )
        instructions = (
            "It proves these entries, and not that none were left out. To check it without the "
            "console, against a copy of the ledger's key obtained independently:"
        )
        pane.app.push_screen(
            _build_result_dialog(
                "Bundled", summary, instructions, result.folder, "--log-key YOUR_LOG_VKEY"
            )
        )

    help_text = Document().add_paragraph(
        "A new directory for the timeline's entries, the authority that they depend on, their "
        "proofs and a report."
    )
    as_of_label = f"entry #{session.seq}" if as_of else "now"
    help_text.add_blank_line().add_grid(
        [("filter", filter_text or "none: every entry"), ("as of", as_of_label)]
    )
    default_name = f"attestory-bundle-{session.now:%Y%m%d-%H%M%S}"
    pane.app.push_screen(
        PromptDialog(
            "Bundle",
            help_text,
            write_bundle,
            show_result,
            value=default_name,
            verb="write",
            writes=True,
        )
    )
