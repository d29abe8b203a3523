"""The `checkpoint`, `prove`, `export`, `rebuild`, `rotate` and `clock` commands."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from attestory.errors import BadInput, Invalidated
from attestory.results import Checkpoint
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, command, parse_entry_number, read_command

clock = Typer()


@read_command
def checkpoint(session: Session) -> None:
    """Print the latest signed checkpoint. Store it elsewhere to detect truncation of the ledger.

    With --as-of, print the last stored checkpoint at that time. One is stored about every 1,024
    entries.
    """
    session.wait_for_verification()
    note = session.workspace.checkpoint(session.as_of)
    if session.json:
        signed = Checkpoint.parse_unchecked(note)
        parts = {"origin": signed.origin, "size": signed.size, "root": signed.root}
        return output.print_json_lines([parts | {"checkpoint": note}])
    return output.write_bytes(note.encode())


@command
def prove(session: Session, entry: Annotated[str, Argument(metavar="SEQ")]) -> None:
    """Print a c2sp.org/tlog-proof@v1 file: one entry, and proof that the ledger holds it.

    Anyone can check it with `attestory verify FILE --log-key log.vkey`.
    """
    seq = parse_entry_number(entry)
    session.wait_for_verification()
    proof = session.workspace.prove(seq)
    if session.json:
        output.print_json_lines([{"seq": seq, "proof": proof}])
    else:
        output.write_bytes(proof.encode())
    session.report_trust_state()


@command
def export(session: Session, directory_name: options.Directory) -> int:
    """Write entries.jsonl, checkpoint and log.vkey to a new directory."""
    if directory_name == "-":
        raise BadInput("an export is several files; name a new directory")
    with output.show_progress("Exporting", session.wait_for_verification().size) as advance:
        entries = session.workspace.export(Path(directory_name), advance)
    verify_command = f"attestory verify {shlex.quote(directory_name)} --checkpoint FILE"
    message = f"Exported {entries:,} entries. Check them with `{verify_command}`."
    session.print_result({"folder": directory_name, "entries": entries}, message)
    return Invalidated.exit_code if session.report_trust_state() == "invalidated" else 0


@command
def rebuild(session: Session) -> int:
    """Drop the views and rebuild them from the log. The log is not modified."""
    session.wait_for_verification()
    with output.show_progress("Rebuilding the views"):
        entries = session.workspace.rebuild()
    session.print_result({"entries": entries}, f"Rebuilt the views from {entries:,} entries.")
    return Invalidated.exit_code if session.report_trust_state() == "invalidated" else 0


@command
def rotate(session: Session) -> None:
    """Replace the ledger's signing key without pausing writes, and destroy the old key.

    To change your own key, use `attestory key rotate`.
    """
    entry, status = session.workspace.rotate(), session.workspace.status()
    result = {"seq": entry.seq, "type": entry.type, "log_key": status.log_key}
    session.print_result(
        result, output.format_seq(entry.seq), entry.summary, "with", status.log_key
    )
    for anchor in status.anchors:
        if anchor.kind == "witness":
            output.print_note(
                f"The witness {anchor.name} cannot cosign until it is given this key."
            )


@clock.command()
@command
def correct(session: Session, reason: options.Reason) -> None:
    """Attest, as an owner, that the clock is correct and the ledger's time ran ahead.

    Until then, every request is denied with CLOCK_BEHIND.
    """
    session.print_recorded(session.workspace.correct_clock(reason))
