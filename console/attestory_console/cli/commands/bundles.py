"""The `bundle` command: write an evidence bundle."""

import shlex
from typing import Annotated

from typer import Option

from attestory.errors import BadInput
from attestory.inputs import join_arguments
from attestory.results import REPORT_FILE
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, read_command


@read_command
def bundle(
    session: Session,
    words: options.FilterWords = None,
    directory_name: Annotated[
        str | None,
        Option("-o", "--out", metavar="DIR", help="A new directory. Default: a timestamped name."),
    ] = None,
) -> None:
    """Write the matching entries, the authority entries they depend on, proofs and a report.

    Anyone can check it offline with `attestory verify`. If they hold an earlier checkpoint, give
    it here as --checkpoint, and the bundle will prove that it extends theirs.
    """
    if directory_name in ("", "-"):
        raise BadInput("a bundle is several files; --out must name a new directory")
    now = session.wait_for_verification().now
    directory_name = directory_name or f"attestory-bundle-{now:%Y%m%d-%H%M%S}"
    if session.checkpoint_report and session.checkpoint_report.ledger_state == "invalidated":
        return
    with output.show_progress("Bundling"):
        result = session.workspace.bundle(
            directory_name,
            join_arguments(words or []),
            as_of=session.as_of,
            extends=session.evidence,
        )
    counts = (
        f"{result.matches:,} matching and {result.entries - result.matches:,} supporting entries"
    )
    session.print_result(
        {"folder": directory_name, "matches": result.matches, "entries": result.entries},
        f"Bundled {counts}. Read {result.folder / REPORT_FILE}.",
    )
    if not session.json:
        output.print_line(
            "Check it against a copy of log.vkey obtained through a separate channel:"
        )
        output.print_line(f"  attestory verify {shlex.quote(directory_name)} --log-key FILE")
